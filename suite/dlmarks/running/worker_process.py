"""Starting the worker on one job, in any runtime, and reading its answer."""

import fcntl
import json
import os
import signal
import threading
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlmarks.catalog.paths import WORKER
from dlmarks.diagnosis import diagnose
from dlmarks.files import json_sha256
from dlmarks.processes import Exit, Output
from dlmarks.progress import format_duration
from dlmarks.runtimes.runtime import CACHE_FOLDER, Image, Launch, Runtime

Job = dict[str, Any]
Answer = dict[str, Any]

_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@dataclass(frozen=True)
class Worker:
    """The worker's source, read once, so that editing it cannot change a run half-way."""

    files: Mapping[str, str]

    @classmethod
    def shipped(cls) -> "Worker":
        files = {
            f"dlmarks_worker/{path.relative_to(WORKER)}": path.read_text(encoding="utf-8")
            for path in sorted(WORKER.rglob("*.py"))
        }
        return cls(files | {"__main__.py": "from dlmarks_worker.main import main\n\nmain()\n"})

    @property
    def hash(self) -> str:
        return json_sha256(self.files)

    def write_zip(self, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, source in self.files.items():
                archive.writestr(name, source)


@dataclass(frozen=True)
class Outcome:
    # What the worker sent; it always has a status, and a reason unless that is `verified`.
    # A failure of a known kind has a cause and a fix too.
    answer: dict[str, Any]
    output: Output


def run_job(
    runtime: Runtime,
    image: Image,
    worker: Worker,
    job: Job,
    *,
    timeout_s: float,
    gpu_uuid: str | None = None,
    stop: threading.Event | None = None,
    network: Mapping[str, str] | None = None,
    cache: Path | None = None,
) -> Outcome:
    """With `network`, its collectives' settings, the job gets the host's network.

    The folder `cache` holds what the framework has compiled in earlier processes.
    """
    collectives = dict(network or {})
    if network is None and job.get("ranks", 1) > 1:
        collectives = users_collective_settings() | _LOOPBACK
    settings = collectives
    job = {"gpu_uuid": gpu_uuid} | job if gpu_uuid else job
    if cache:
        cache.mkdir(exist_ok=True)
        seen_as = CACHE_FOLDER if runtime.is_container else str(cache)
        settings = {**settings, "DLMARKS_COMPILE_CACHE": seen_as}
    with runtime.home.scratch() as scratch:
        folder_in, folder_out = runtime.inside(scratch, "in"), runtime.inside(scratch, "out")
        command = [runtime.python(image), f"{folder_in}/worker.zip", folder_in, folder_out]
        launch = Launch(
            command,
            scratch,
            settings,
            gpu_uuid,
            timeout_s=timeout_s,
            stop=stop,
            host_network=network is not None,
            cache=cache,
        )
        launch = runtime.prepared(launch)
        worker.write_zip(scratch / "in" / "worker.zip")
        (scratch / "in" / "job.json").write_text(json.dumps(job), encoding="utf-8")
        output = Output()
        with (scratch / "in" / "lifeline").open("w") as lifeline:
            # The worker ends itself when this lock goes.
            with suppress(OSError):
                fcntl.flock(lifeline, fcntl.LOCK_EX)
            ending = runtime.run(image, launch, output)
        answer = read_answer(scratch / "out" / "answer.json")
    if collectives:
        answer["collective_settings"] = collectives
    if "status" not in answer:
        answer |= verdict_on_silence(ending, answer.get("phase", "starting"), timeout_s, output)
    if answer["status"] == "failed":
        fault = diagnose(answer["reason"], output.text(), on_gpu=bool(gpu_uuid))
        answer |= {"cause": fault.cause, "fix": fault.fix} if fault else {}
    return Outcome(answer, output)


def users_collective_settings() -> dict[str, str]:
    """A case gets no other variable of the caller's, but some nodes work only with these."""
    return {name: text for name, text in os.environ.items() if name.startswith(("GLOO_", "NCCL_"))}


def read_answer(path: Path) -> dict[str, Any]:
    try:
        answer = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return answer if isinstance(answer, dict) else {}


def verdict_on_silence(
    ending: Exit, phase: str, limit_s: float, output: Output, who: str = "worker"
) -> dict[str, str]:
    if ending.timed_out:
        reason = f"still {phase} after {format_duration(limit_s)}; --timeout allows more"
        return {"status": "timeout", "reason": reason}
    if ending.out_of_memory:
        reason = f"killed by the kernel while {phase}, for lack of memory"
        return {"status": "out-of-memory", "reason": reason}
    how = f"exited with status {ending.code}"
    with suppress(ValueError):
        how = f"was killed by {signal.Signals(ending.code - 128).name}"
    last_line = f": {output.last_lines()}" if output.last_lines() else ""
    return {"status": "failed", "reason": f"the {who} {how} while {phase}{last_line}"}
