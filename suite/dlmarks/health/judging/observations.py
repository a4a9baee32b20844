"""An observation is one value of one device, with what it alone says of its limit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dlmarks.health.judging.measures import Measure, completion_of
from dlmarks.health.judging.site_limits import settings_for
from dlmarks.results.health import NODE, Check, Device, FleetTask, Load, NodeRecord, Standard

Outcome = Literal["PASS", "WARN", "FAIL", "NOT RUN"]
Place = tuple[str, str]
_RUN_AGAIN = "Mend what kept it from running, and run again."


@dataclass(frozen=True)
class Limit:
    value: float
    source: str
    # What a value beyond it gets.
    outcome: Outcome = "FAIL"


NONE_ALLOWED = Limit(0, "none is allowed")


@dataclass(frozen=True)
class Subject:
    """A device, a port, or a node as a whole."""

    host: str
    name: str
    model: str
    is_gpu: bool
    # What the site has set for it, each with its source.
    settings: Mapping[str, tuple[float, str]]
    # It follows a card from slot to slot.
    identity: str | None = None
    serial: str | None = None

    @property
    def place(self) -> Place:
        return self.host, self.name

    def limit_of(self, measure: Measure, otherwise: Limit | None) -> Limit | None:
        if measure.setting and measure.setting in self.settings:
            value, source = self.settings[measure.setting]
            return Limit(value, f"set by {source}")
        return otherwise

    def has(
        self, measure: Measure, value: float | None, limit: Limit | None = None, **more: Any
    ) -> "Observation":
        more = {"kind": self.model, **more}
        return Observation(self, measure, value, self.limit_of(measure, limit), **more)

    def gets(self, measure: Measure, outcome: Outcome, note: str, **more: Any) -> "Observation":
        advice = more.pop("advice", None) or (_RUN_AGAIN if outcome == "NOT RUN" else None)
        return Observation(self, measure, None, None, note, outcome=outcome, advice=advice, **more)

    def unfinished(self, check: Check, load: Load | None, why: str) -> Iterator["Observation"]:
        """Nothing if the load came to its end. `why` explains one that was never started."""
        if not load:
            yield self.gets(completion_of(check), "NOT RUN", why)
        elif load.status != "done":
            outcome: Outcome = "FAIL" if load.status == "failed" else "NOT RUN"
            yield self.gets(completion_of(check), outcome, ending_of(load), advice=load.fix)


@dataclass(frozen=True)
class Observation:
    subject: Subject
    measure: Measure
    value: float | None
    limit: Limit | None
    note: str = ""
    # Its peers are those of the same kind. None has no peers.
    kind: str | None = None
    # Where no value decides it.
    outcome: Outcome | None = None
    advice: str | None = None
    # Other processes were using the cores that it needed.
    is_disturbed: bool = False
    # Those that it was measured with, and that may have slowed it.
    partners: tuple[Place, ...] = ()


def ending_of(load: Load) -> str:
    return f"{load.reason} (see {load.log})" if load.log else load.reason or ""


def is_disturbed(load: Load) -> bool:
    return bool(load.other_load and load.other_load.is_disturbing)


@dataclass(frozen=True)
class Node:
    """A node's record, with what is needed to judge it."""

    record: NodeRecord
    standard: Standard
    # It says how Slurm is configured.
    task: FleetTask | None = None

    def subject(self, device: Device) -> Subject:
        host = self.record.host
        settings = settings_for(self.standard.limits, device.model, device.memory, device.is_gpu)
        model = device.model if device.is_gpu else f"{device.model} x{len(device.cores)}"
        return Subject(
            host, device.name, model, device.is_gpu, settings, device.uuid, device.serial
        )

    def whole(self, name: str = NODE) -> Subject:
        record, first = self.record, next(iter(self.record.devices), None)
        model, memory = (first.model, first.memory) if first else ("", None)
        settings = settings_for(self.standard.limits, model, memory, record.on_gpus)
        return Subject(record.host, name, model, record.on_gpus, settings)

    def why_unstarted(self, device: Device | None = None) -> str:
        if device and device.is_lost:
            return "the GPU was lost"
        if not self.record.devices:
            return "no GPU was found"
        return self.record.obstacle or "the run was cut short"
