"""Measuring a plan's cases, one fresh process at a time, into a run folder."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlmarks.catalog.graph import SEED
from dlmarks.catalog.study import Timing
from dlmarks.files import file_sha256
from dlmarks.hardware.cpu import stolen_seconds
from dlmarks.hardware.machine import Machine
from dlmarks.launching.worker_process import Answer
from dlmarks.planning.plan import Case
from dlmarks.progress import count_of, format_duration, significant
from dlmarks.provisioning.provisioner import Provision
from dlmarks.results.records import RETRIED, TIMED, CaseKey, Provenance, Record
from dlmarks.results.run_folder import RunFolder
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.running.manifests import case_key, now
from dlmarks.running.second_stage import further_processes
from dlmarks.worker.messages import Json

# These only weight the estimate of the time left; the finished processes set its scale.
_GUESSED_START_S = 8
_GUESSED_MACS_PER_THREAD_S = 3e10
_FORWARD_PASSES_IN_A_SLOW_CASE = 12


@dataclass(frozen=True)
class Measurer:
    attempts: Attempts
    machine: Machine
    folder: RunFolder
    timeout_s: float
    # Gets a folder for each case, in which its framework keeps what it has compiled.
    caches: Path

    @property
    def provision(self) -> Provision:
        return self.attempts.provision

    def measure(self, cases: Sequence[Case], title: str, limit_s: float = float("inf")) -> None:
        """Runs the processes that the folder lacks, until they are done or `limit_s` is up."""
        self._run_all(self._pending(cases), title, limit_s)

    def narrow(self, cases: Sequence[Case]) -> None:
        """Adds the processes that the first ones call for, as far as the time budget goes."""
        timing = self.provision.plan.timing
        stored = [self.folder.history(self._key(case)).latest for case in cases]
        pending = [(cases[index], number) for index, number in further_processes(stored, timing)]
        if pending:
            self._run_all(pending, f"Narrowing intervals to ±{timing.target_percent:g}%")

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
                record = self._run_process(case, process, deadline)
                if not record:
                    progress.notice(
                        f"The limit of {format_duration(limit_s)} is reached. Resume the run to go "
                        "on, or raise --baseline-limit."
                    )
                    return
                task.advance(self._cost(case))
                progress.finished_step(task, f"  {line}: {_summary(record)}")
                if record.status not in TIMED:
                    given_up.append(case)

    def _pending(self, cases: Sequence[Case]) -> list[tuple[Case, int]]:
        """Round by round, so that heat and other drift fall on all cases alike."""
        stored = [self.folder.history(self._key(case)).latest for case in cases]
        return [
            (case, process)
            for process in range(1, self.provision.plan.timing.processes + 1)
            for case, records in zip(cases, stored, strict=True)
            if process <= self.provision.plan.processes_of(case)
            and all(record.status in TIMED + RETRIED for record in records.values())
            and (process not in records or records[process].status in RETRIED)
        ]

    def _run_process(self, case: Case, process: int, deadline: float) -> Record | None:
        """None if the deadline cut it short, which says nothing about the case."""
        plan, runtime = self.provision.plan, self.provision.store.runtime
        started, clock = now(), time.monotonic()
        timeout_s = min(self.timeout_s, deadline - clock)
        if timeout_s <= 0:
            return None
        cpus = self.machine.cpu.allowed[: case.cpus_per_node]
        stolen_before = stolen_seconds(cpus)
        key = self._key(case)
        earlier = tuple(self.folder.history(key).latest.values())
        outcome = self.attempts.make(case, timeout_s, Inherited(self.caches / key.id, earlier))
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
        self.folder.add(record, outcome.output.text())
        return record

    def _provenance(self, case: Case, answer: Answer) -> Provenance:
        image, on_gpu = self.provision.images[case.stack.name], case.device.is_gpu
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
            base=image.recipe.base.identity if image.recipe and image.recipe.base else None,
            base_digest=image.base_digest,
            lock_hash=file_sha256(case.stack.lock_path) if image.recipe else None,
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


def guessed_seconds(case: Case, timing: Timing) -> float:
    budget = timing.warmup_s + timing.step_s + timing.forward_s
    if case.traits.needs_gpu and not case.device.is_gpu:
        return 0
    if not case.threads or not case.graph:
        return _GUESSED_START_S + budget
    macs = _FORWARD_PASSES_IN_A_SLOW_CASE * case.graph.macs * case.batch
    return _GUESSED_START_S + max(
        budget, macs / case.ranks / case.threads / _GUESSED_MACS_PER_THREAD_S
    )


def _summary(record: Record) -> str:
    if record.found_batch:
        return f"batch {record.found_batch} fits"
    if record.step:
        chosen = record.tuning.chosen if record.tuning else None
        how = f" in {chosen.precision}, {chosen.mode}" if chosen else ""
        return f"{significant(statistics.median(record.step.samples_ms))} ms, {record.status}{how}"
    return f"{record.status}: {record.reason}" if record.reason else record.status
