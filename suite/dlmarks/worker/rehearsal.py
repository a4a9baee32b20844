"""Taking a case as far down its GPU path as a machine with no GPU can. No kernel runs."""

from typing import Any, Callable, List

from . import seeded
from .adapter import Unsupported, adapter_module
from .channel import Channel
from .nvidia_libraries import load_libraries
from .seeded import Batch, Json

# Says how far the case has got, with any further fields of the answer.
Reach = Callable[..., None]


def rehearse(job: Json, channel: Channel) -> None:
    def reach(stage: str, **facts: Any) -> None:
        channel.send(reached=stage, phase="rehearsing", **facts)

    reach("started")
    if job["libraries"]:
        reach("libraries", loaded=load_libraries(job, channel))
    if "network" in job:
        try:
            module = adapter_module(job["framework"] + "_rehearsal", "cannot be rehearsed further")
        except Unsupported as lack:
            channel.send(notes=[str(lack)])
        else:
            module.rehearse(job, reach)
    # As for an inventory, this says only that the task was done.
    channel.send(status="verified")


def one_sample(job: Json) -> Batch:
    """A login node may have no room for the whole batch, and its shape is all that is needed."""
    return seeded.random_batch(job["seed"], "timed", job["network"], 1)


def batch_shape(job: Json, of_one: Any) -> List[int]:
    return [job["batch"], *of_one.shape[1:]]
