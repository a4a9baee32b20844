"""Measuring a plan's cases, one fresh process at a time, into a run folder."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dlmarks.catalog.graph import SEED
from dlmarks.files import file_sha256
from dlmarks.hardware.cpu import stolen_seconds
from dlmarks.hardware.machine import Machine
from dlmarks.launching.worker_process import Answer
from dlmarks.planning.plan import Case, Plan
from dlmarks.progress import count_of, format_duration, significant
from dlmarks.provisioning.provisioner import Provision
from dlmarks.results.records import RETRIED, TIMED, CaseKey, Provenance, Record, now
from dlmarks.results.run_folder import RunFolder
from dlmarks.running.attempts import Attempts, Inherited, ceilings_group
from dlmarks.running.durations import guessed_seconds
from dlmarks.running.manifests import case_key
from dlmarks.running.second_stage import Processes, further_processes, seconds_left
from dlmarks.worker.messages import Json

# After so many repeats in a row that were disturbed too, the other load is taken to be lasting.
_VAIN_REPEATS = 2
# What only a case's first process finds, and a repeat of it would not find again.
_OF_A_COLD_START = ("tuning", "first_step_ms", "had_cache")


@dataclass(frozen=True)
class Measurer:
    attempts: Attempts
    machine: Machine
    folder: RunFolder
    timeout_s: float
    # Gets a folder for each case, in which its framework keeps what it has compiled.
    caches: Path
    # The processes since the last `retime` that other load disturbed.
    _disturbed: list[tuple[Case, Record]] = field(default_factory=list)
    # The seconds of attempts that no longer count, or never did. They are part of the budget.
    _wasted_s: list[float] = field(default_factory=list)

    @property
    def provision(self) -> Provision:
        return self.attempts.provision

    def measure(self, cases: Sequence[Case], title: str, limit_s: float = float("inf")) -> None:
        """Runs the processes that the folder lacks, until they are done or `limit_s` is up."""
        self._run_all(self._pending(cases), title, limit_s)

    def narrow(self, cases: Sequence[Case]) -> None:
        """Adds the processes that the first ones call for, as far as the time budget goes."""
        timing = self.provision.plan.timing
        self.retime(cases)
        further = further_processes(self._stored(cases), timing, sum(self._wasted_s))
        if pending := [(cases[index], number) for index, number in further]:
            self._run_all(pending, f"Narrowing intervals to ±{timing.target_percent:g}%")
        self.retime(cases)

    def retime(self, cases: Sequence[Case], left_s: float | None = None) -> None:
        """Repeats each disturbed process once, within `left_s` or else the cases' budget."""
        timing, progress = self.provision.plan.timing, self.provision.store.runtime.progress
        due = [(case, old) for case, old in self._disturbed if case in cases]
        self._disturbed.clear()
        if not (due and timing.target_percent):  # without a target, a run has no budget to spend
            return
        if left_s is None:
            left_s = seconds_left(self._stored(cases), timing) - sum(self._wasted_s)
        deadline, in_vain = time.monotonic() + left_s, 0
        for case, old in due:
            if in_vain == _VAIN_REPEATS or time.monotonic() + old.wall_s > deadline:
                continue
            with progress.task(f"Timing {case.describe()} again, since its cores were busy"):
                new = self._repeat(case, old)
            in_vain = 0 if new and not new.disturbance else in_vain + 1

    def _repeat(self, case: Case, old: Record) -> Record | None:
        """An accident, or a time that was disturbed still more, does not replace the old time."""
        if old.ceilings:
            self.attempts.with_ceilings.discard(ceilings_group(case, old.precision))
        made = self._attempt(case, old.process, float("inf"))
        assert made
        new, log = made
        is_better = new.status in TIMED and _busy_cores(new) < _busy_cores(old)
        if not (is_better or new.status == "mismatch"):
            self._wasted_s.append(new.wall_s)
            return None
        self._wasted_s.append(old.wall_s)
        new = new.model_copy(update={name: getattr(old, name) for name in _OF_A_COLD_START})
        self.folder.add(new, log)
        return new

    def _stored(self, cases: Sequence[Case]) -> list[dict[int, Record]]:
        return [self.folder.history(self._key(case)).latest for case in cases]

    def _run_all(
        self, pending: Sequence[tuple[Case, int]], title: str, limit_s: float = float("inf")
    ) -> None:
        progress = self.provision.store.runtime.progress
        if not pending:
            return
        deadline = time.monotonic() + limit_s
        given_up: list[Case] = []
        title = f"{title}: {count_of(len(pending), 'process')}"
        with progress.task(title, sum(self._cost(case) for case, _ in pending)) as task:
            for position, (case, process) in enumerate(pending, start=1):
                if case in given_up:
                    task.drop(self._cost(case))
                    continue
                if (
                    case.device in self.attempts.lost
                    and self.folder.history(self._key(case)).latest
                ):
                    task.drop(self._cost(case))  # its finished processes stand
                    continue
                line = f"[{position}/{len(pending)}] {case.describe()}"
                task.describe(line)
                made = self._attempt(case, process, deadline)
                if not made:
                    progress.notice(
                        f"The limit of {format_duration(limit_s)} is reached. Resume the run to go "
                        "on, or raise --baseline-limit."
                    )
                    return
                record, log = made
                self.folder.add(record, log)
                if record.disturbance:
                    self._disturbed.append((case, record))
                task.advance(self._cost(case))
                progress.finished_step(task, f"  {line}: {_summary(record)}")
                if record.status not in TIMED:
                    given_up.append(case)

    def _pending(self, cases: Sequence[Case]) -> list[tuple[Case, int]]:
        """Round by round, so that heat and other drift fall on all cases alike."""
        plan, stored = self.provision.plan, self._stored(cases)
        pending = [
            (case, process)
            for case, records in zip(cases, stored, strict=True)
            for process in lacking_processes(plan, case, records)
        ]
        return sorted(pending, key=lambda each: each[1])

    def _attempt(self, case: Case, process: int, deadline: float) -> tuple[Record, str] | None:
        """With its log. None if the deadline cut it short, which says nothing about the case."""
        plan, runtime = self.provision.plan, self.provision.store.runtime
        started, clock = now(), time.monotonic()
        timeout_s = min(self.timeout_s, deadline - clock)
        if timeout_s <= 0:
            return None
        cpus = self.machine.cpu.allowed[: case.cpus_per_node]
        stolen_before = stolen_seconds(cpus)
        key = self._key(case)
        earlier = tuple(self.folder.history(key).latest.values())
        inherited = Inherited(self.caches / key.id, earlier, process)
        outcome = self.attempts.make(case, timeout_s, inherited)
        answer, wall_s = outcome.answer, time.monotonic() - clock
        if answer["status"] == "timeout" and timeout_s < self.timeout_s:
            return None
        results: Json = {name: v for name, v in answer.items() if name in Record.model_fields}
        record = Record(
            key=key,
            process=process,
            attempt=self.folder.next_attempt(key, process),
            started=started,
            wall_s=round(wall_s, 3),
            cpu_steal=round((stolen_seconds(cpus) - stolen_before) / max(wall_s, 1), 4),
            rerun=plan.rerun_command(case, runtime.name),
            provenance=self._provenance(case, answer),
            **results,
        )
        return record, outcome.output.text()

    def _provenance(self, case: Case, answer: Answer) -> Provenance:
        image, on_gpu = self.provision.images[case.stack.name], case.device.is_gpu
        layer = self.provision.layers.lock_of(case.stack, self.provision.plan.requirements_of(case))
        added = {package.name: package.version for package in (layer.packages if layer else ())}
        return Provenance(
            cpu=self.machine.cpu.model,
            gpu=case.device.model if on_gpu else None,
            gpu_uuid=case.device.uuid,
            hosts=answer.get("hosts", []),
            gpu_serial=next(
                (g.serial for g in self.machine.survey.gpus if g.uuid == case.device.uuid), None
            ),
            confirmed_uuid=answer.get("confirmed_uuid"),
            driver=self.machine.survey.driver if on_gpu else None,
            engine=self.provision.store.engine,
            image=image.reference,
            image_id=image.id,
            registry_digest=image.registry_digest,
            base=image.recipe.base.identity if image.recipe and image.recipe.base else None,
            base_digest=image.base_digest,
            lock_hash=file_sha256(case.stack.lock_path) if image.recipe else None,
            added_packages=added,
            layer_hash=layer.digest if layer and added else None,
            worker_hash=self.attempts.worker.hash,
            seed=SEED,
            python=answer.get("python"),
            libraries=answer.get("libraries", {}),
            layout=answer.get("layout"),
            collective_settings=answer.get("collective_settings", {}),
        )

    def _key(self, case: Case) -> CaseKey:
        return case_key(case, self.provision.plan, self.machine, self.provision.store.runtime.name)

    def _cost(self, case: Case) -> float:
        return guessed_seconds(case, self.provision.plan.timing)


def lacking_processes(plan: Plan, case: Case, records: Processes) -> list[int]:
    """Of its first ones. A case that has failed for good gets no more."""
    if any(record.status not in TIMED + RETRIED for record in records.values()):
        return []
    done = {number for number, record in records.items() if record.status not in RETRIED}
    return [number for number in range(1, plan.processes_of(case) + 1) if number not in done]


def _busy_cores(record: Record) -> float:
    return record.disturbance.busy_cores if record.disturbance else 0


def _summary(record: Record) -> str:
    if record.found_batch:
        return f"batch {record.found_batch} fits"
    if record.learning and record.status in TIMED:
        return f"{record.learning.summary}, {record.status}"
    if record.step:
        chosen = record.tuning.chosen if record.tuning else None
        how = f" in {chosen.precision}, {chosen.mode}" if chosen else ""
        return f"{significant(statistics.median(record.step.samples_ms))} ms, {record.status}{how}"
    return f"{record.status}: {record.reason}" if record.reason else record.status
