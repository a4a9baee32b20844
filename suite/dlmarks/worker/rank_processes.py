"""A process for each of this node's ranks. The first that fails ends the others."""

import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Callable, Dict, List, NamedTuple, Optional

from .channel import Channel
from .messages import Answer, FrameworkJob, Job
from .nvidia.verbs import load_verbs

Serve = Callable[[Job, Channel], None]

# The rank that fails first is not always the first to end.
_GRACE_S = 1.0


class Ended(NamedTuple):
    rank: int
    # As in a shell, death by signal N is 128 + N.
    code: int
    answer: Answer

    @property
    def is_silent(self) -> bool:
        return "status" not in self.answer

    @property
    def has_failed(self) -> bool:
        return self.is_silent or self.answer["status"] in ("failed", "out-of-memory")


def needs_processes(job: Job) -> bool:
    """TensorFlow and JAX drive all their devices from one process."""
    return job.get("ranks", 1) != 1 and job.get("framework") == "pytorch"


def run_ranks(job: FrameworkJob, folder: Path, serve: Serve) -> int:
    """Leaves one answer in `folder`, and returns the exit status."""
    count = job["ranks"] // job["nodes"]
    first = job.get("node", 0) * count
    if job["nodes"] > 1 and job["device"] == "gpu":
        load_verbs()
    # The first rank's progress is the node's, should the whole worker be killed.
    folders = {first + n: folder / f"rank-{first + n}" if n else folder for n in range(count)}
    running = {
        _start(_job_of_rank(job, rank, count), own, serve): rank for rank, own in folders.items()
    }
    ended = _wait_for(running, folders)
    failures = [end for end in ended if end.has_failed]
    channel = Channel(folder)
    answers = {str(rank): Channel(own).read() for rank, own in folders.items()}
    if any("health" in answer for answer in answers.values()):
        for end in ended:
            answers[str(end.rank)]["has_died"] = end.is_silent
        channel.answer["by_rank"] = answers
    if not failures:
        channel.send(**_merged([end.answer for end in sorted(ended, key=lambda e: e.rank)]))
        return 0
    cause = min(failures, key=lambda end: bool(end.answer.get("lost_a_peer")))
    if cause.is_silent:
        # With no status, the driver judges the exit code, as it does a lone worker's.
        channel.send(**cause.answer)
        print(f"rank {cause.rank} died, so the other ranks were ended", file=sys.stderr, flush=True)
        return cause.code or 1
    cause.answer["reason"] = f"rank {cause.rank}: {cause.answer['reason']}"
    channel.send(**cause.answer)
    return 0


def _job_of_rank(job: FrameworkJob, rank: int, count: int) -> FrameworkJob:
    place = rank % count
    share = max(job["threads"] // count, 1)
    cpus = job["cpus"][place * share :][:share] if job["device"] == "cpu" else ()
    return {**job, "rank": rank, "local_rank": place, "threads": share, "cpus": cpus or job["cpus"]}


def _start(job: Job, folder: Path, serve: Serve) -> int:
    """Forking is safe here, since neither NumPy nor a framework is loaded yet."""
    folder.mkdir(exist_ok=True)
    child = os.fork()
    if child:
        return child
    try:
        serve(job, Channel(folder))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _wait_for(running: Dict[int, int], folders: Dict[int, Path]) -> List[Ended]:
    """The ranks that ended by themselves, in that order."""
    ended: List[Ended] = []
    deadline: Optional[float] = None
    while running and (deadline is None or time.monotonic() < deadline):
        child, status = os.waitpid(-1, 0 if deadline is None else os.WNOHANG)
        if child not in running:
            time.sleep(0.05)
            continue
        rank = running.pop(child)
        ended.append(Ended(rank, shell_code(status), Channel(folders[rank]).read()))
        if ended[-1].has_failed and deadline is None:
            deadline = time.monotonic() + _GRACE_S
    for child in running:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    for child in running:
        os.waitpid(child, 0)
    return ended


def shell_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _merged(answers: List[Answer]) -> Answer:
    """The ranks have agreed on their times and their verdict; the rest is each one's own."""
    merged: Answer = {**answers[0], "peak_memory": sum(a["peak_memory"] for a in answers)}
    if "confirmed_uuid" in merged:
        merged["confirmed_uuid"] = ",".join(answer["confirmed_uuid"] or "" for answer in answers)
    if merged.get("device_memory"):
        merged["device_memory"] = max(answer["device_memory"] or 0 for answer in answers)
    return merged
