"""Crossing a study's subjects with its sweeps, on one device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import ALL_THREADS, Study
from dlmarks.catalog.subjects import Program
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.ranks import ALONE, Layout, layouts_for
from dlmarks.planning.request import Request
from dlmarks.planning.settings import TUNED, lack_of, tuned_precision
from dlmarks.planning.stack_choice import Skipped
from dlmarks.planning.subjects import Subjects, Sweep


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

    def main(self, device: Device, stacks: Sequence[Stack]) -> Iterator[Case]:
        layouts = layouts_for(device, self.request, self.study, self.gpus)
        yield from self._timed(device, stacks, self._feeds, layouts)
        yield from self._searches(device, stacks)
        for transfer, stack in product(self.subjects.transfers, stacks):
            case = Case(device, stack, transfer, 1, "fp32", "standard", self._threads(device)[0])
            yield replace(case, task="transfer", step="copy")

    def baseline(self, cpu: Device, stacks: Sequence[Stack]) -> Iterator[Case]:
        """A CPU has no link to feed it through, so one feed is enough."""
        cases = self._timed(cpu, stacks, self._feeds[:1], [ALONE])
        return (replace(case, is_baseline=True) for case in cases)

    def script(self, device: Device, stack: Stack, program: Program) -> Iterator[Case]:
        for threads in self._threads(device)[: None if self.request.threads else 1]:
            case = Case(device, stack, program, 1, "fp32", "standard", threads)
            yield replace(case, task="script", step="script")

    def _timed(
        self,
        device: Device,
        stacks: Sequence[Stack],
        feeds: Sequence[str],
        layouts: Sequence[Layout],
    ) -> Iterator[Case]:
        # Every rank has the same threads, however many there are, or no scaling would show.
        counts = self._threads(device, max(layout.ranks_per_node for layout in layouts))
        for layout, threads, feed, sweep in product(layouts, counts, feeds, self.subjects.sweeps):
            # A study's own sweep over threads would multiply its sweep over batches.
            is_whole = self.request.threads or threads == counts[0]
            for batch in sweep.batches if is_whole else sweep.batches[:1]:
                whole = batch * layout.ranks if self.request.scaling == "weak" else batch
                for case in self._variants(device, stacks, sweep, whole, threads, feed):
                    yield replace(case, ranks=layout.ranks, nodes=layout.nodes, gpus=layout.gpus)

    def _searches(self, device: Device, stacks: Sequence[Stack]) -> Iterator[Case]:
        # Where it ends by filling the host's memory, it must be asked for.
        by_study = self.study.largest_batch and device.is_gpu and not device.shares_host_memory
        by_default = by_study and not (self.quick or self.request.batches or self.request.tuned)
        if by_default if self.request.largest_batch is None else self.request.largest_batch:
            for sweep in self.subjects.sweeps:
                start = (max(sweep.batches), self._threads(device)[0], self._feeds[0])
                for case in self._variants(device, stacks, sweep, *start):
                    yield replace(case, task="largest-batch", training_steps=None, curve=None)

    def _variants(
        self,
        device: Device,
        stacks: Sequence[Stack],
        sweep: Sweep,
        batch: int,
        threads: int | None,
        feed: str,
    ) -> Iterator[Case]:
        request, workload = self.request, sweep.workload
        training = workload.training if workload else None
        steps = dict.fromkeys(request.steps or self.study.step)
        settings = list(product(request.precisions, request.modes))
        if request.tuned:
            settings = [(tuned_precision(request.precisions), TUNED)]
        for step, (precision, mode), stack in product(steps, settings, stacks):
            if lack := lack_of(precision, mode, stack, device):
                self.skipped[Skipped(stack.framework, device.name, lack)] = None
                continue
            yield Case(
                *(device, stack, sweep.network, batch, precision, mode, threads),
                step=step,
                feed=feed,
                training_steps=training.steps_at(batch) if training and step != "forward" else None,
                curve=next(iter(workload.curve.items()), None) if workload else None,
            )

    @property
    def _feeds(self) -> list[str]:
        return list(dict.fromkeys(self.request.feeds or self.study.feed))

    def _threads(self, device: Device, ranks: int = 1) -> list[int | None]:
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
