"""One attempt at one process of a case, whatever its kind."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from dlmarks.hardware.cpu import Cpu
from dlmarks.images.layers import ConflictError
from dlmarks.kind import part_of
from dlmarks.launching.nodes import run_on_nodes
from dlmarks.launching.plausibility import with_rates_checked, with_version_checked
from dlmarks.launching.watched_job import Work, failure_by_loss, run_watched
from dlmarks.launching.worker_process import Answer, Outcome, Worker, run_job, unsupported
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.processes import Output
from dlmarks.provisioning.provisioner import Provision
from dlmarks.provisioning.references import Reference
from dlmarks.results.records import Record
from dlmarks.worker.messages import FrameworkJob


@dataclass(frozen=True)
class Inherited:
    """What a case's earlier processes leave to the next."""

    # Where its framework keeps what it has compiled.
    cache: Path | None = None
    records: tuple[Record, ...] = ()
    # The next one's own number.
    process: int = 1


class Measuring(Protocol):
    """The module `measuring` of a kind of measurement."""

    def measure(
        self, attempts: "Attempts", case: Case, timeout_s: float, inherited: Inherited
    ) -> Outcome:
        """What becomes one record of the case."""


def ceilings_group(case: Case, precision: str) -> object:
    """The cases that share one measurement of the ceilings."""
    return case.device, case.stack.name, precision, case.threads


class Series:
    """Several processes that share one time limit and one log."""

    def __init__(self, timeout_s: float) -> None:
        self.log, self._deadline = Output(), time.monotonic() + timeout_s

    @property
    def left_s(self) -> float:
        return max(self._deadline - time.monotonic(), 1)

    def keep(self, title: str, outcome: Outcome) -> Answer:
        self.log.write(f"{outcome.output.text()}{title}: {outcome.answer['status']}\n".encode())
        return outcome.answer


@dataclass(frozen=True)
class Attempts:
    provision: Provision
    references: Mapping[str, Reference]
    cpu: Cpu
    worker: Worker
    time_mismatches: bool
    # GPUs that have dropped off the bus. Nothing more is started on them.
    lost: set[Device] = field(default_factory=set)
    # The devices, stacks, precisions and threads whose ceilings a process has been asked for.
    with_ceilings: set[object] = field(default_factory=set)
    # Models' surveys and references, and the failures to make them.
    found_of_models: dict[str, Outcome] = field(default_factory=dict)

    def make(self, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
        if case.traits.needs_gpu and not case.device.is_gpu:
            return unsupported(f"{case.traits.title.lower()} need a GPU")
        try:
            self.provision.image_of(case)
        except ConflictError as error:
            return unsupported(error.seen)
        measuring: Measuring = part_of(case.task, "measuring")
        return measuring.measure(self, case, timeout_s, inherited)

    def in_worker(
        self,
        case: Case,
        job: FrameworkJob,
        timeout_s: float,
        cache: Path | None = None,
        data: Path | None = None,
    ) -> Outcome:
        runtime, image = self.provision.store.runtime, self.provision.image_of(case)
        if case.nodes > 1:
            work = partial(run_on_nodes, runtime, image, self.worker, job, case, timeout_s)
            return self.watched(case, work)
        start = partial(run_job, runtime, image, self.worker, job, timeout_s=timeout_s, cache=cache)
        return self.watched(case, lambda stop: start(gpu_uuid=case.gpu_uuids, stop=stop, data=data))

    def watched(self, case: Case, work: Work) -> Outcome:
        if case.device in self.lost:
            return Outcome(failure_by_loss("before this case started"))
        outcome, is_lost = run_watched(work, case.gpu_uuids, is_whole=case.nodes == 1)
        if is_lost:
            self.lost.add(case.device)
        answer = with_version_checked(outcome.answer, self.provision.images[case.stack.name])
        return Outcome(with_rates_checked(answer, case), outcome.output)
