"""Carrying out one task of a submitted run, on the node that Slurm gave it."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dlmarks.catalog.lookup import locate
from dlmarks.cluster.submitting import request_of
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.planning.devices import answers_to, require_present
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.planner import make_plan
from dlmarks.progress import Progress
from dlmarks.results.records import LOADED, Manifest
from dlmarks.results.submission import Part, Submission, SubmittedRun, decisive_cases, identity_of
from dlmarks.running.manifests import case_key, definitions
from dlmarks.running.suite import RunOptions, Suite


@dataclass(frozen=True)
class Work:
    run: SubmittedRun
    submission: Submission
    index: int
    home: Home
    progress: Progress

    def carry_out(self, machine: Machine) -> None:
        # Slurm's name is the one that an administrator drains a node by.
        machine = replace(machine, host=os.environ.get("SLURMD_NODENAME", machine.host))
        self.run.clear_end(self.index)
        try:
            self._on_each_unit(machine)
        except DlmarksError as error:
            self.run.mark_ended(self.index, str(error))
            raise
        self.run.mark_ended(self.index, None)

    def _on_each_unit(self, machine: Machine) -> None:
        if self.submission.every != "gpu":
            self._measure(self._plan(machine), machine)
            return
        device = self._plan(machine).devices[0]
        require_present(device, machine)
        (name,) = request_of(self.submission).gpus
        gpus = [gpu for gpu in machine.survey.gpus if answers_to(gpu, name)]
        errors = [e for gpu in gpus for e in _at_once([partial(self._on_gpu, machine, gpu, None)])]
        if self.submission.loaded:
            peers = threading.Barrier(len(gpus))
            errors += _at_once([partial(self._on_gpu, machine, gpu, peers) for gpu in gpus])
        if errors:
            raise errors[0]

    def _on_gpu(self, machine: Machine, gpu: VisibleGpu, peers: threading.Barrier | None) -> None:
        others = [other for other in machine.survey.gpus if other is not gpu]
        own = replace(machine, survey=replace(machine.survey, gpus=(gpu, *others)))
        # A K80's two GPUs share their board's serial number.
        is_shared = any(other.serial == gpu.serial for other in others)
        unit = gpu.serial if gpu.serial and not is_shared else gpu.uuid
        try:
            self._measure(self._plan(own, loaded=bool(peers)), own, unit, peers)
        finally:
            if peers:
                peers.abort()

    def _plan(self, machine: Machine, loaded: bool = False) -> Plan:
        request = request_of(self.submission)
        if loaded:
            request = replace(request, label=" ".join(filter(None, [request.label, LOADED])))
        if (
            locate("study", request.study).read_bytes()
            != (self.run.path / "inputs/study.yaml").read_bytes()
        ):
            raise DlmarksError(
                f"the study {request.study} has changed since it was submitted",
                fix=f"put back {self.run.path}/inputs/study.yaml, or submit into a new --out",
            )
        built = {stack.name for stack in self.submission.plan.stacks}
        plan = make_plan(request, machine, lambda stack: stack.name in built)
        return replace(plan, kept_inputs=self.run.path / "inputs")

    def _measure(
        self,
        plan: Plan,
        machine: Machine,
        unit: str | None = None,
        peers: threading.Barrier | None = None,
    ) -> None:
        subject = self.submission.tasks[self.index].subject
        # A loaded round that was cut short is made again whole, since its peers are its load.
        parts = self.run.parts(self.index)
        tries = decisive_cases(parts)
        finished = {
            part.identity(key) for part, key, is_finished in tries if is_finished and not peers
        }
        cases = [
            case
            for case in plan.cases
            if subject in (None, case.network.name)
            if identity_of(case_key(case, plan, machine, plan.request.runtime), unit)
            not in finished
        ]
        if subject and subject not in (each.name for each in plan.subjects):
            plan.require_cases()
            raise DlmarksError(f"nothing of {subject} can run on {machine.host}")
        folder = None
        if cases and not peers and (last := _resumable(parts, plan, machine, unit, cases)):
            folder, cases = last
        if cases:
            options = RunOptions(
                self.submission.plan.command,
                folder or self.run.new_part(self.index),
                timeout_s=self.submission.options["timeout_s"],
                baseline_limit_s=self.submission.options["baseline_limit_s"],
                time_mismatches=self.submission.options["time_mismatches"],
                unit=unit,
                peers=peers,
                vet=self._require_as_submitted,
            )
            plan = replace(plan, cases=tuple(cases), is_fixed=True)
            Suite(machine, self.home, self.progress, options).run(plan)

    def _require_as_submitted(self, manifest: Manifest) -> None:
        then, now = definitions(self.submission.plan), definitions(manifest)
        if changed := [name for name in now if then.get(name) != now[name]]:
            raise DlmarksError(
                f"the {changed[0]} is not as it was submitted",
                cause="dlmarks or a recipe has changed since, or this node needs another stack",
                fix="submit afresh into a new --out, with this node's --driver",
            )


def _resumable(
    parts: Sequence[Part], plan: Plan, machine: Machine, unit: str | None, wanted: Sequence[Case]
) -> tuple[Path, list[Case]] | None:
    """The last try and all its cases, if it was on this very device and has all that is wanted."""
    last = next((p for p in reversed(parts) if p.series == (unit, plan.request.label)), None)
    if not last:
        return None
    runtime, keys = plan.request.runtime, [case.key for case in last.manifest.cases]
    own = [case for case in plan.cases if case_key(case, plan, machine, runtime) in keys]
    here = {(d.model, machine.survey.driver if d.is_gpu else None) for d in plan.devices}
    cards = {
        r.provenance.gpu_uuid for key in keys for r in last.folder.history(key).latest.values()
    }
    is_same = (
        len(own) == len(keys)
        and all(case in own for case in wanted)
        and {(d.model, d.driver) for d in last.manifest.devices} <= here
        and cards <= {device.uuid for device in plan.devices}
    )
    return (last.folder.path, own) if is_same else None


def _at_once(measurements: Sequence[Callable[[], None]]) -> list[DlmarksError]:
    """One GPU's failure does not keep the others from being measured."""
    errors: list[Exception] = []

    def guarded(measure: Callable[[], None]) -> None:
        try:
            measure()
        except Exception as error:
            errors.append(error)

    # The first stays in this thread, which alone gets Slurm's signal to stop.
    threads = [threading.Thread(target=guarded, args=(m,), daemon=True) for m in measurements[1:]]
    for thread in threads:
        thread.start()
    guarded(measurements[0])
    for thread in threads:
        thread.join()
    for error in errors:
        if not isinstance(error, DlmarksError):
            raise error
    return [error for error in errors if isinstance(error, DlmarksError)]
