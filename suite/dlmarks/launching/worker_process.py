"""Starting the worker on one job, in any runtime, and reading its answer."""

import fcntl
import json
import os
import signal
import threading
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dlmarks.catalog.paths import WORKER
from dlmarks.diagnosis import diagnose
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256
from dlmarks.processes import Exit, Output
from dlmarks.progress import format_duration
from dlmarks.results.records import Telemetry, Tuning
from dlmarks.runtimes.runtime import CACHE_FOLDER, DATA_FOLDER, Image, Launch, Runtime
from dlmarks.worker import messages
from dlmarks.worker.messages import Job

_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


class Answer(messages.Answer, total=False):
    """The worker's, with what the driver adds. A key that a record has a field for is stored."""

    # Where a failure is of a known kind.
    cause: str | None
    fix: str | None
    telemetry: Telemetry | None
    collective_settings: dict[str, str]
    hosts: list[str]
    had_cache: bool
    tuning: Tuning
    found_batch: int
    # The last lines of the output, where no run folder keeps it.
    log: str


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
    # It always has a status, and a reason unless that is `verified`.
    answer: Answer
    output: Output = field(default_factory=Output)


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
    data: Path | None = None,
    python: str | None = None,
    environment: Mapping[str, str] | None = None,
    work: Path | None = None,
    output: Output | None = None,
    who: str = "worker",
) -> Outcome:
    """With `network`, its collectives' settings, the job gets the host's network.

    The folder `cache` holds what the framework has compiled in earlier processes, and the
    job may read the folder `data`.
    """
    collectives = dict(network or {})
    if network is None and job.get("ranks", 1) != 1:
        collectives = users_collective_settings() | _LOOPBACK
    settings, output = {**collectives, **(environment or {})}, output or Output()
    job = {"gpu_uuid": gpu_uuid, **job} if gpu_uuid else job
    if cache:
        cache.mkdir(exist_ok=True)
        seen_as = CACHE_FOLDER if runtime.is_container else str(cache)
        settings = {**settings, "DLMARKS_COMPILE_CACHE": seen_as}
    if data:
        settings["DLMARKS_DATA_FOLDER"] = DATA_FOLDER if runtime.is_container else str(data)
    with runtime.home.scratch() as scratch:
        folder_in, folder_out = runtime.inside(scratch, "in"), runtime.inside(scratch, "out")
        command = [
            python or runtime.python(image),
            f"{folder_in}/worker.zip",
            folder_in,
            folder_out,
        ]
        launch = Launch(
            command,
            scratch,
            settings,
            gpu_uuid,
            work,
            timeout_s=timeout_s,
            stop=stop,
            host_network=network is not None,
            cache=cache,
            data=data,
        )
        launch = runtime.prepared(launch, image)
        worker.write_zip(scratch / "in" / "worker.zip")
        (scratch / "in" / "job.json").write_text(json.dumps(job), encoding="utf-8")
        with (scratch / "in" / "lifeline").open("w") as lifeline:
            # The worker ends itself when this lock goes.
            with suppress(OSError):
                fcntl.flock(lifeline, fcntl.LOCK_EX)
            ending = runtime.run(image, launch, output)
        answer = read_answer(scratch / "out" / "answer.json")
    if collectives:
        answer["collective_settings"] = collectives
    if "status" not in answer:
        phase = answer.get("phase", "starting")
        answer |= verdict_on_silence(ending, phase, timeout_s, output, who)
    if answer["status"] == "failed":
        answer |= diagnosis_of(answer["reason"] or "", output.text(), on_gpu=bool(gpu_uuid))
    return Outcome(answer, output)


def diagnosis_of(*texts: str, on_gpu: bool) -> Answer:
    fault = diagnose(*texts, on_gpu=on_gpu)
    return {"cause": fault.cause, "fix": fault.fix} if fault else {}


def failure_by(error: DlmarksError) -> Answer:
    return {"status": "failed", "reason": error.seen, "cause": error.cause, "fix": error.fix}


def unsupported(reason: str) -> Outcome:
    return Outcome({"status": "unsupported", "reason": reason})


def users_collective_settings() -> dict[str, str]:
    """A case gets no other variable of the caller's, but some nodes work only with these."""
    return {name: text for name, text in os.environ.items() if name.startswith(("GLOO_", "NCCL_"))}


def read_answer(path: Path) -> Answer:
    try:
        answer: Answer = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return answer if isinstance(answer, dict) else {}


def verdict_on_silence(
    ending: Exit, phase: str, limit_s: float, output: Output, who: str = "worker"
) -> Answer:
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
