"""What a run will cost in downloads, disk and time, with what is already there left out."""

from dataclasses import dataclass

from dlmarks.hardware.machine import Machine
from dlmarks.planning.plan import Plan
from dlmarks.progress import first_of
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.needs import needs_of
from dlmarks.running.durations import Lacking, measuring_seconds, reference_seconds

BASELINE_LIMIT_S = 1800
# An assumption, since finding out would need the network.
DOWNLOAD_BYTES_A_SECOND = 25e6
_SECONDS_A_WHEEL = 0.7
_INSTALLED_BYTES_A_SECOND = 100e6
# A container's files are then copied or compressed into its image.
_CONTAINER_SLOWDOWN = 2


@dataclass(frozen=True)
class Cost:
    runtime: str
    download_bytes: int
    disk_bytes: int
    downloading_s: float
    building_s: float
    measuring_s: float
    baseline_s: float
    # The number to be built.
    images: int
    # In words, what the figures leave out.
    uncounted: tuple[str, ...]

    @property
    def seconds(self) -> float:
        return self.downloading_s + self.building_s + self.measuring_s + self.baseline_s


def cost_of(
    plan: Plan,
    store: ImageStore,
    machine: Machine,
    baseline_limit_s: float = BASELINE_LIMIT_S,
    lacking: Lacking | None = None,
) -> Cost:
    needs = needs_of(plan, store, machine)
    slowdown = _CONTAINER_SLOWDOWN if store.runtime.is_container else 1
    building_s = slowdown * needs.installed_bytes / _INSTALLED_BYTES_A_SECOND
    building_s += sum(reference_seconds(network, machine.cpu) for network in needs.references)
    main = [case for case in plan.cases if not case.is_baseline]
    baseline = [case for case in plan.cases if case.is_baseline]
    scripts = list(dict.fromkeys(c.network.name for c in main if c.traits.is_users_own))
    return Cost(
        store.runtime.name,
        needs.download_bytes,
        needs.disk_bytes,
        needs.download_bytes / DOWNLOAD_BYTES_A_SECOND + needs.wheels * _SECONDS_A_WHEEL,
        building_s,
        measuring_seconds(plan, main, lacking),
        min(measuring_seconds(plan, baseline, lacking), baseline_limit_s),
        needs.images,
        (*needs.unknown, *([f"the running time of {first_of(scripts)}"] if scripts else [])),
    )
