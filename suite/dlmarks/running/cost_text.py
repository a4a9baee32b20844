"""A run's cost in words: one sentence before it starts, and its parts in a plan."""

from collections.abc import Iterator

from dlmarks.planning.document import wrapped
from dlmarks.planning.plan import Plan
from dlmarks.progress import count_of, format_bytes, format_duration
from dlmarks.running.cost import DOWNLOAD_BYTES_A_SECOND, Cost


def cost_summary(cost: Cost) -> str:
    download = f"{_size(cost.download_bytes)} to download" if cost.download_bytes else "no download"
    disk = f"{_size(cost.disk_bytes)} of disk" if cost.disk_bytes else "no more disk"
    return "\n".join([f"Cost: {download}, {disk} and about {_time(cost.seconds)}.", *_but(cost)])


def cost_text(cost: Cost, plan: Plan, as_run: Plan) -> str:
    """With what each part of the time assumes. `as_run` prefers the images that are built."""
    speed = f"if your connection gives {format_bytes(DOWNLOAD_BYTES_A_SECOND)} a second"
    images = f"{count_of(cost.images, 'image')} for the {cost.runtime} runtime"
    parts = [
        ("downloading", cost.downloading_s, speed),
        ("building", cost.building_s, images if cost.images else "added packages or references"),
        ("measuring", cost.measuring_s, _basis(plan)),
        ("CPU baseline", cost.baseline_s, "which --no-cpu-baseline leaves out"),
    ]
    headline, *rest = cost_summary(cost).splitlines()
    lines = [f"  {name:<12} {_time(s):>7}  {note}" for name, s, note in parts if s]
    planned = {stack.name for stack in plan.stacks}
    if others := [stack.name for stack in as_run.stacks if stack.name not in planned]:
        lines.append(wrapped(f"A run would use what is built already: {', '.join(others)}."))
    if plan.models:
        lines.append("A model's size is unknown until it runs, so ResNet-50's is assumed.")
    return "\n".join([headline, *lines, *rest])


def _basis(plan: Plan) -> str:
    if any(device.is_gpu for device in plan.devices):
        return "a rough guess from the GPU's data sheet"
    return "a guess for a typical CPU with no other load"


def _but(cost: Cost) -> Iterator[str]:
    if cost.uncounted:
        yield wrapped(f"That leaves out {' and '.join(cost.uncounted)}.")


def _size(size: int) -> str:
    return format_bytes(max(size, 1e6))


def _time(seconds: float) -> str:
    """A guess is not good to the second."""
    return format_duration(seconds if seconds >= 90 else max(10, round(seconds, -1)))
