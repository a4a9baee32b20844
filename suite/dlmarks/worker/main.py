"""Usage: python worker.zip IN OUT. Reads IN/job.json and writes OUT/answer.json."""

import importlib
import json
import os
import platform
import re
import sys
import traceback
from functools import partial
from pathlib import Path

from .channel import Channel
from .host import exit_with_driver, prepare_process
from .messages import Answer, Job, drop_times
from .models.folder import users_line
from .nvidia.identity import driver_complaint
from .other_load import watch_cores_of
from .rank_processes import needs_processes, run_ranks

_OUT_OF_MEMORY = re.compile(
    r"out[ _]?of[ _]?memory|MemoryError|RESOURCE_?EXHAUSTED|(can't|cannot|failed to) allocate"
    r"|_ALLOC_FAILED|ALLOCATION_FAILED|bad_alloc|cudaErrorMemoryAllocation"
    r"|Dst tensor is not initialized",
    re.IGNORECASE,
)
_LOST_PEER = re.compile(r"(closed|reset) by peer|Broken pipe|remote process exited|ncclRemoteError")


def main() -> None:
    folder_in, folder_out = map(Path, sys.argv[1:])
    job = json.loads((folder_in / "job.json").read_text(encoding="utf-8"))
    watch_cores_of(job)
    serve = partial(_serve, folder_in / "lifeline")
    if needs_processes(job):
        os._exit(run_ranks(job, folder_out, serve))
    serve(job, Channel(folder_out))


def _serve(lifeline: Path, job: Job, channel: Channel) -> None:
    exit_with_driver(lifeline)
    channel.send(phase="building the network", python=platform.python_version())
    try:
        prepare_process(job)
        _work(job, channel)
    except Exception as error:
        traceback.print_exc()
        if job.get("gpu_uuid"):
            print(driver_complaint(), file=sys.stderr)
        drop_times(channel.answer)
        if needs_processes(job):
            channel.send(lost_a_peer=bool(_LOST_PEER.search(str(error))))
        failure = _describe(error)
        channel.send(status=failure["status"], reason=f"{failure['reason']}{users_line(error)}")
    channel.send_peak_memory()
    sys.stdout.flush()
    sys.stderr.flush()
    # Frameworks can take seconds, or hang, while the interpreter shuts down.
    os._exit(0)


def _work(job: Job, channel: Channel) -> None:
    # Imported late: NumPy sizes its thread pool as it loads.
    importlib.import_module(".tasks." + job["task"], __package__).run(job, channel)


def _describe(error: Exception) -> Answer:
    kind = type(error).__name__
    if kind == "Unsupported":
        return {"status": "unsupported", "reason": _gist(str(error))}
    if kind in ("CaseError", "DriverError", "LibraryError"):
        return {"status": "failed", "reason": _gist(str(error))}
    out_of_memory = _OUT_OF_MEMORY.search(f"{kind} {error}")
    reason = f"{kind}: {_gist(str(error))}".rstrip(": ")
    return {"status": "out-of-memory" if out_of_memory else "failed", "reason": reason}


def _gist(message: str) -> str:
    """The first line, except that TensorFlow puts the cause last, before the node's name."""
    before_node, node, _ = message.partition("[[{{node")
    lines = before_node.strip().splitlines() or [""]
    return lines[-1 if node else 0].strip()[:300]
