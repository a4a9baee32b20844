"""Taking a case as far down its GPU path as a machine with no GPU can. No kernel runs."""

from typing import Any, List, Optional

from .. import seeded
from ..adapter import Unsupported, adapter_module
from ..channel import Channel
from ..messages import NetworkJob
from ..nvidia.libraries import LoadingJob, load_libraries
from ..seeded import Batch


class RehearsalJob(LoadingJob, NetworkJob):
    """With only the keys of a LoadingJob, it ends once the libraries are loaded."""

    device_memory: Optional[int]


def run(job: RehearsalJob, channel: Channel) -> None:
    channel.send(reached="started")
    if job["libraries"]:
        channel.send(loaded=load_libraries(job, channel), reached="libraries")
    channel.send(phase="rehearsing")
    if job.get("network"):
        try:
            module = adapter_module(job, "rehearsal", "cannot be rehearsed further")
        except Unsupported as lack:
            channel.send(notes=[str(lack)])
        else:
            module.rehearse(job, channel)
    # As for an inventory, this says only that the task was done.
    channel.send(status="verified")


def one_sample(job: NetworkJob) -> Batch:
    """A login node may have no room for the whole batch, and its shape is all that is needed."""
    return seeded.random_batch(job["seed"], "timed", job["network"], 1)


def batch_shape(job: NetworkJob, of_one: Any) -> List[int]:
    return [job["batch"], *of_one.shape[1:]]
