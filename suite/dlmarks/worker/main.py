"""Usage: python worker.zip IN OUT. Reads IN/job.json and writes OUT/answer.json."""

import json
import os
import platform
import re
import resource
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any, Dict

from .channel import Channel
from .cuda_driver import CudaDriver
from .host import exit_with_driver, prepare_process
from .identity import confirm_gpu, confirm_gpus, driver_complaint
from .inventory import take_inventory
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
    serve = partial(_serve, folder_in / "lifeline")
    if needs_processes(job):
        os._exit(run_ranks(job, folder_out, serve))
    serve(job, Channel(folder_out))


def _serve(lifeline: Path, job: Dict[str, Any], channel: Channel) -> None:
    exit_with_driver(lifeline)
    channel.send(phase="building the network", python=platform.python_version())
    try:
        prepare_process(job)
        _work(job, channel)
    except Exception as error:
        traceback.print_exc()
        if job.get("gpu_uuid"):
            print(driver_complaint(), file=sys.stderr)
        channel.withdraw("step", "forward", "local_step")
        if needs_processes(job):
            channel.send(lost_a_peer=bool(_LOST_PEER.search(str(error))))
        channel.send(**_describe(error))
    _send_peak_memory(channel)
    sys.stdout.flush()
    sys.stderr.flush()
    # Frameworks can take seconds, or hang, while the interpreter shuts down.
    os._exit(0)


def _work(job: Dict[str, Any], channel: Channel) -> None:
    if job["task"] == "inventory":
        channel.send(status="verified", inventory=take_inventory(job["patterns"]))
    elif job["task"] == "rehearse":
        from .rehearsal import rehearse

        rehearse(job, channel)
    elif job["task"] == "kernel":
        CudaDriver().run_kernel()
        channel.send(status="verified", confirmed_uuid=confirm_gpu(job["gpu_uuid"]))
    elif job["task"] == "transfer":
        from .transfer import measure_transfer

        measure_transfer(job, channel)
        if job.get("gpu_uuid") and channel.has("step"):
            channel.send(confirmed_uuid=confirm_gpu(job["gpu_uuid"]))
    else:
        _work_with_framework(job, channel)


def _work_with_framework(job: Dict[str, Any], channel: Channel) -> None:
    # Imported late: NumPy sizes its thread pool as it loads.
    from .adapter import create_adapter
    from .case import measure_case
    from .event_timing import compare_with_events
    from .verification import compute_reference

    adapter = create_adapter(job)
    channel.send(layout=adapter.layout, libraries=adapter.libraries())
    channel.send(options=adapter.options, other_options=adapter.other_options)
    if job.get("gpu_uuid"):
        channel.send(confirmed_uuid=confirm_gpus(job["gpu_uuid"], job.get("local_rank")))
    if job["task"] == "events":
        compare_with_events(adapter, job, channel)
    elif job["task"] == "reference":
        channel.send(status="verified", reference=compute_reference(adapter, job))
    else:
        measure_case(adapter, job, channel)
        if job.get("ceilings") and channel.has("step"):
            _add_ceilings(adapter, job, channel)


def _add_ceilings(adapter: Any, job: Dict[str, Any], channel: Channel) -> None:
    """They come last, and whatever happens to them, the case's own results stand."""
    from .ceilings import measure_ceilings

    _send_peak_memory(channel)
    try:
        channel.send(ceilings=measure_ceilings(adapter, job))
    except Exception:
        traceback.print_exc()


def _send_peak_memory(channel: Channel) -> None:
    if not channel.has("peak_memory"):
        channel.send(peak_memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def _describe(error: Exception) -> Dict[str, str]:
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
