"""Crossing a study's subjects with its sweeps, on one device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Protocol

from dlmarks.catalog.framework import Wanted
from dlmarks.catalog.graph import Network
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import ALL_THREADS, Study
from dlmarks.catalog.subject import Subject
from dlmarks.dimensions import SWEPT, TRAINING_STEPS
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.kind import KINDS, part_of
from dlmarks.planning.devices import Device
from dlmarks.planning.language import obstacle_to, sharded_if_need_be, shortage_of
from dlmarks.planning.plan import Case
from dlmarks.planning.ranks import ALONE, Layout
from dlmarks.planning.request import Request
from dlmarks.planning.settings import TUNED, lack_of, tuned_precision
from dlmarks.planning.stack_choice import Choice, Skipped
from dlmarks.planning.subjects import Subjects, Sweep


class Planning(Protocol):
    """The module `planning` of a kind of measurement."""

    def subjects(self, study: Study, folder: Path, quick: bool) -> Iterable[Subject]:
        """Those that the study's file defines for this kind. `folder` is the file's."""

    def cases(self, maker: "CaseMaker", device: Device, choice: Choice) -> Iterable[Case]:
        """Its cases on one device, for which `choice` has the stacks."""


@dataclass(frozen=True)
class CaseMaker:
    request: Request
    study: Study
    subjects: Subjects
    cpu: Cpu
    quick: bool
    gpus: tuple[VisibleGpu, ...] = ()
    # Filled as cases are made, with the precisions and modes that were left out.
    skipped: dict[Skipped, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (most := max(self.request.threads, default=0)) > self.cpu.max_threads:
            raise DlmarksError(
                f"--threads {most} is more than the {self.cpu.max_threads} CPUs that this "
                "process may use",
                cause="its affinity mask or cgroup quota sets that limit",
            )

    def main(self, device: Device, choice: Choice) -> Iterator[Case]:
        for task in KINDS:
            planning: Planning = part_of(task, "planning")
            yield from planning.cases(self, device, choice)

    def baseline(self, cpu: Device, stacks: Sequence[Stack]) -> Iterator[Case]:
        cases = self.swept(cpu, stacks, [ALONE])
        # A CPU has no link to feed it through, so one feed is enough.
        return (replace(case, is_baseline=True) for case in cases if case.feed == self.first_feed)

    def stacks_for_study(self, choice: Choice) -> list[Stack]:
        """Without any framework that only a script names."""
        in_study = {Wanted.parse(entry).name for entry in self.study.frameworks}
        is_chosen = self.request.frameworks or self.request.stacks
        return [stack for stack in choice.stacks if is_chosen or stack.framework in in_study]

    def swept(
        self, device: Device, stacks: Sequence[Stack], layouts: Sequence[Layout]
    ) -> Iterator[Case]:
        """Each network at each of its batches, in every setting."""
        # Every rank has the same threads, however many there are, or no scaling would show.
        counts = self.threads(device, max(layout.ranks_per_node for layout in layouts))
        made: set[str] = set()
        for layout, threads, sweep in product(layouts, counts, self.subjects.sweeps):
            # A study's own sweep over threads would multiply its sweep over batches.
            is_whole = self.request.threads or threads == counts[0]
            for batch in sweep.batches if is_whole else sweep.batches[:1]:
                whole = batch * layout.ranks if self.request.scaling == "weak" else batch
                for case in self.variants(device, stacks, sweep, whole, threads, layout):
                    # A study's entries may overlap.
                    if case.describe() not in made and self.fits(case):
                        made.add(case.describe())
                        yield case

    def variants(
        self,
        device: Device,
        stacks: Sequence[Stack],
        sweep: Sweep,
        batch: int,
        threads: int | None,
        layout: Layout = ALONE,
    ) -> Iterator[Case]:
        """One network at one batch, with every combination of the swept dimensions."""
        training = sweep.workload.training if sweep.workload else None
        curve = next(iter(sweep.workload.curve.items()), None) if sweep.workload else None
        swept = self._values | self._preferred(device, stacks) | self._values_of(sweep)
        for values, stack in product(product(*swept.values()), stacks):
            if not sweep.network.frameworks((stack.framework,)):
                self._leave_out(sweep, stack, device)
                continue
            settings = dict(zip(swept, values, strict=True))
            case = Case(device, stack, sweep.network, batch, threads=threads, **settings)
            case = replace(case, ranks=layout.ranks, nodes=layout.nodes, gpus=layout.gpus)
            if lack := lack_of(case.precision, case.mode, stack, device) or obstacle_to(case):
                self.skipped[Skipped(stack.framework, device.name, lack)] = None
                continue
            if self.request.checks_memory and "sharding" not in self.request.sweeps:
                case = sharded_if_need_be(case)
            steps = training.steps_at(batch) if training and case.step in TRAINING_STEPS else None
            yield replace(case, training_steps=steps, curve=curve)

    def fits(self, case: Case) -> bool:
        """If not, the reason is noted."""
        if shortage := self.request.checks_memory and shortage_of(case):
            self.skipped[Skipped(case.stack.framework, case.device.name, shortage)] = None
        return not shortage

    def _values_of(self, sweep: Sweep) -> dict[str, list[Any]]:
        """A decoder's cases always state their length, since its results mean little without."""
        network = sweep.network if isinstance(sweep.network, Network) else None
        lengths = sweep.lengths or (self.study.sequence if network and network.tokens else ())
        own = network.tokens if network and network.is_decoder else None
        return {"step": [*sweep.steps] or self._values["step"], "sequence": [*lengths] or [own]}

    def _preferred(self, device: Device, stacks: Sequence[Stack]) -> dict[str, list[Any]]:
        if not device.is_gpu or self.request.tuned:
            return {}
        found = {}
        for name, choices in self.study.on_gpu:
            settings = ({"precision": "fp32", "mode": "standard", name: c} for c in choices)
            for each in () if name in self.request.sweeps else settings:
                if not any(lack_of(**each, stack=stack, device=device) for stack in stacks):
                    found[name] = [each[name]]
                    break
        return found

    def _leave_out(self, sweep: Sweep, stack: Stack, device: Device) -> None:
        """A framework that is there only for another network is not missed."""
        if self.request.frameworks or self.request.stacks:
            reason = f"{sweep.network.name} is written for another framework"
            self.skipped[Skipped(stack.framework, device.name, reason)] = None

    @property
    def first_feed(self) -> str:
        return str(self._values["feed"][0])

    @cached_property
    def _values(self) -> dict[str, list[Any]]:
        asked = self.request.sweeps
        values = {
            d.name: [*dict.fromkeys(asked.get(d.name) or self.study.values_of(d))] for d in SWEPT
        }
        if self.request.tuned:
            values |= {"precision": [tuned_precision(asked.get("precision", ()))], "mode": [TUNED]}
        return values

    def threads(self, device: Device, ranks: int = 1) -> list[int | None]:
        """Of a study's counts the largest comes first, and those beyond the cores are dropped."""
        if device.is_gpu:
            return [None]
        if (needed := ranks * max(self.request.threads, default=1)) > self.cpu.max_threads:
            raise DlmarksError(
                f"{ranks} ranks need {needed} CPUs, and this process may use "
                f"{self.cpu.max_threads}",
                fix="lower --ranks or --threads, which counts each rank's own",
            )
        if self.request.threads:
            return list(dict.fromkeys(self.request.threads))
        listed = self.study.quick.threads if self.quick else None
        cores = max(self.cpu.default_threads // ranks, 1)
        counts = {
            cores if count == ALL_THREADS else count
            for count in (self.study.threads if listed is None else listed)
        }
        return [*sorted((count for count in counts if count <= cores), reverse=True)] or [cores]
