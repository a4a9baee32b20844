"""A user's program: timed here, inside the image, and ended together with all that it started."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import List

from ..channel import Channel
from ..messages import Job, Samples
from ..other_load import LoadMeter
from ..process_tree import cpu_ticks_of_tree
from ..rank_processes import shell_code

# From prctl.h. Orphans then become this process's children, so that none can slip away.
_PR_SET_CHILD_SUBREAPER = 36
# As in a shell.
_NOT_STARTED = 127


class ScriptJob(Job):
    command: List[str]


def run(job: ScriptJob, channel: Channel) -> None:
    """The worker may be killed with its whole group, so a keeper outside that group cleans up."""
    channel.send(phase="running")
    worker_is_gone, held = os.pipe()
    keeper = os.fork()
    if not keeper:
        os.close(held)
        os.setsid()
        os._exit(_keep(job, channel, worker_is_gone))
    code = shell_code(os.waitpid(keeper, 0)[1])
    if code:
        os._exit(code)  # with no status in the answer, the driver judges the code
    channel.send(**channel.read())


def _keep(job: ScriptJob, channel: Channel, worker_is_gone: int) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    meter = LoadMeter(job["cpus"], on_gpu=False)
    meter.start()
    started, clock = time.time(), time.perf_counter()
    try:
        script = subprocess.Popen(job["command"], start_new_session=True)
    except OSError as error:
        print(f"cannot start {job['command'][0]}: {error.strerror}", file=sys.stderr, flush=True)
        return _NOT_STARTED
    threading.Thread(target=_end_with_worker, args=(worker_is_gone,), daemon=True).start()
    child, status = os.wait()
    while child != script.pid:
        child, status = os.wait()
    seconds, load = time.perf_counter() - clock, meter.stop()
    with suppress(ChildProcessError):
        while True:
            _kill_descendants()
            os.wait()
    if status == 0:
        step = Samples(
            warmup_steps=0,
            steps_per_block=1,
            samples_ms=[1e3 * seconds],
            window=(started, started + seconds),
            # Once its threads have ended, nothing tells which cores a GPU's script has used.
            other_load=None if job.get("gpu_uuid") else load,
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        channel.send(status="unverified", step=step, peak_memory=peak)
    return shell_code(status)


def _end_with_worker(worker_is_gone: int) -> None:
    os.read(worker_is_gone, 1)
    _kill_descendants()


def _kill_descendants() -> None:
    for pid in cpu_ticks_of_tree(os.getpid()).keys() - {os.getpid()}:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
