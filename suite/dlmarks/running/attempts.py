"""One attempt at one process of a case, whatever its task."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from dlmarks.catalog.graph import Network
from dlmarks.catalog.study import Timing
from dlmarks.catalog.subjects import Program, Transfer
from dlmarks.hardware.cpu import Cpu
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.settings import TUNED
from dlmarks.processes import Output
from dlmarks.results.records import Settings, Tuning
from dlmarks.running.batch_search import find_largest_batch
from dlmarks.running.data_parallel import obstacle_to
from dlmarks.running.jobs import BRIEF, measuring_job, transfer_job
from dlmarks.running.nodes import run_on_nodes
from dlmarks.running.plausibility import with_rates_checked
from dlmarks.running.provisioning import Provision
from dlmarks.running.references import Reference
from dlmarks.running.script_run import run_script
from dlmarks.running.tuning import Search, with_settings
from dlmarks.running.watched_job import Work, failure_by_loss, run_watched
from dlmarks.running.worker_process import Answer, Job, Outcome, Worker, run_job

# The host holds a few copies of a batch's input, so a search keeps that to a share of its memory.
_INPUT_SHARE_OF_HOST = 1 / 8
# A trial of settings has this share of a process's time, and times no inference.
_SHARE_FOR_A_TRIAL = 0.5


@dataclass(frozen=True)
class Inherited:
    """What a case's earlier processes leave to the next."""

    cache: Path | None = None
    tuned_settings: Settings | None = None


class _Series:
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

    def make(self, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
        subject, timing = case.network, self.provision.plan.timing
        if isinstance(subject, Program):
            place = (self.provision.store.runtime, self.provision.images[case.stack.name])
            return self._watched(
                case, lambda stop: run_script(*place, case, self.cpu, timeout_s, stop)
            )
        if isinstance(subject, Transfer):
            if not case.device.is_gpu:
                reason = "a copy between host and device needs a GPU"
                return Outcome({"status": "unsupported", "reason": reason}, Output())
            return self._in_worker(case, transfer_job(case, subject, timing, self.cpu), timeout_s)
        if case.task == "largest-batch":
            return self._search(case, subject, timeout_s)
        if case.mode == TUNED:
            return self._tuned(case, timeout_s, inherited)
        return self._with_ceilings(case, timeout_s, inherited.cache)

    def _with_ceilings(self, case: Case, timeout_s: float, cache: Path | None) -> Outcome:
        """They ride along with a case, which spares them a framework's start of their own."""
        group = (case.device, case.stack.name, case.precision, case.threads)
        wanted = case.ranks == 1 and group not in self.with_ceilings
        outcome = self._measure(case, self.provision.plan.timing, timeout_s, cache, ceilings=wanted)
        if "ceilings" in outcome.answer:
            self.with_ceilings.add(group)
        return outcome

    def _tuned(self, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
        """The trials' own times are not used, since the winner's is likely a lucky one."""
        series, timing = _Series(timeout_s), self.provision.plan.timing
        tuning = Tuning(chosen=inherited.tuned_settings)
        if not tuning.chosen:
            budgets = {"step_s": _SHARE_FOR_A_TRIAL * timing.step_s, "forward_s": 0}
            brief = timing.model_copy(update=budgets)

            def measure(trial: Case) -> Answer:
                outcome = self._measure(trial, brief, series.left_s, inherited.cache)
                return series.keep(f"{trial.describe()} {dict(trial.options) or ''}", outcome)

            search = Search(case, measure)
            tuning = search.run()
            if not tuning.chosen:
                untimed = {k: v for k, v in search.first_answer.items() if k != "step"}
                status = untimed["status"].replace("unverified", "mismatch")
                return Outcome(untimed | {"status": status, "tuning": tuning}, series.log)
        chosen = with_settings(case, tuning.chosen)
        answer = series.keep("timed", self._with_ceilings(chosen, series.left_s, inherited.cache))
        return Outcome(answer | {"tuning": tuning}, series.log)

    def _measure(
        self,
        case: Case,
        timing: Timing,
        timeout_s: float,
        cache: Path | None = None,
        *,
        ceilings: bool = False,
    ) -> Outcome:
        reference = self.references[case.network.name]
        if reason := obstacle_to(case, reference):
            return Outcome({"status": "unsupported", "reason": reason}, Output())
        job = measuring_job(case, reference, timing, self.cpu, time_mismatches=self.time_mismatches)
        found: Answer = {}
        if case.mode == "compiled":
            found["had_cache"] = bool(cache and cache.is_dir() and any(cache.iterdir()))
        outcome = self._in_worker(case, job | {"ceilings": ceilings}, timeout_s, cache)
        return Outcome(outcome.answer | found, outcome.output)

    def _search(self, case: Case, network: Network, timeout_s: float) -> Outcome:
        series = _Series(timeout_s)

        def measure(batch: int) -> Answer:
            outcome = self._measure(replace(case, batch=batch), BRIEF, series.left_s)
            return series.keep(f"batch {batch}", outcome)

        host_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        ceiling = int(_INPUT_SHARE_OF_HOST * host_memory / (4 * math.prod(network.input)))
        answer = find_largest_batch(measure, case.batch, max(ceiling, 1))
        if case.device in self.lost:
            answer = failure_by_loss("during the search")
        return Outcome(answer, series.log)

    def _in_worker(
        self, case: Case, job: Job, timeout_s: float, cache: Path | None = None
    ) -> Outcome:
        runtime, image = self.provision.store.runtime, self.provision.images[case.stack.name]
        if case.nodes > 1:
            work = partial(run_on_nodes, runtime, image, self.worker, job, case, timeout_s)
            return self._watched(case, work)
        start = partial(run_job, runtime, image, self.worker, job, timeout_s=timeout_s, cache=cache)
        return self._watched(case, lambda stop: start(gpu_uuid=case.gpu_uuids, stop=stop))

    def _watched(self, case: Case, work: Work) -> Outcome:
        if case.device in self.lost:
            return Outcome(failure_by_loss("before this case started"), Output())
        outcome, is_lost = run_watched(work, case.gpu_uuids, is_whole=case.nodes == 1)
        if is_lost:
            self.lost.add(case.device)
        return Outcome(with_rates_checked(outcome.answer, case), outcome.output)
