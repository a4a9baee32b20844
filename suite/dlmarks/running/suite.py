"""The main job: plan, build what is missing, and measure into a run folder."""

import shlex
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.launching.nodes import require_allocation
from dlmarks.launching.worker_process import Outcome, Worker
from dlmarks.planning.devices import require_present
from dlmarks.planning.plan import Case, Plan
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.provisioning.reference_maker import ensure_references
from dlmarks.results.records import Manifest
from dlmarks.results.run_folder import RunFolder, new_result_folder, require_writable
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.running.cost import BASELINE_LIMIT_S, cost_of
from dlmarks.running.cost_text import cost_summary
from dlmarks.running.manifests import case_key, describe_run, differences, keep_inputs
from dlmarks.running.measuring import Measurer, lacking_processes


@dataclass(frozen=True)
class RunOptions:
    # The command line, kept in the manifest.
    command: str
    out: Path | None = None
    timeout_s: float | None = None
    baseline_limit_s: float = BASELINE_LIMIT_S
    time_mismatches: bool = False
    worker: Worker = field(default_factory=Worker.shipped)
    # For one part of a run that Slurm carries out: its card, and a check that it fits the rest.
    unit: str | None = None
    vet: Callable[[Manifest], None] | None = None
    # Shared with the runs on a node's other GPUs, when all are to be loaded at once.
    peers: threading.Barrier | None = None


@dataclass(frozen=True)
class _InStep(Attempts):
    """Starts each process together with those of its peers, so that their timed steps overlap."""

    peers: threading.Barrier = field(kw_only=True)

    def make(self, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
        with suppress(threading.BrokenBarrierError):  # a peer has finished or failed
            self.peers.wait()
        return super().make(case, timeout_s, inherited)


@dataclass(frozen=True)
class Suite:
    machine: Machine
    home: Home
    progress: Progress
    options: RunOptions

    def run(self, plan: Plan) -> RunFolder:
        for device in plan.devices:
            require_present(device, self.machine)
        if plan.nodes > 1:
            require_allocation(plan.nodes)
        if self.options.vet:
            self.options.vet(self._manifest(plan, plan.request.runtime))
        provision = self._provide(plan)
        plan = provision.plan
        references = ensure_references(plan, provision.store, self.machine, lenient=True)
        folder = RunFolder(self.options.out or new_folder(plan))
        if not provision.store.runtime.is_container and any(s.retired for s in plan.stacks):
            self.progress.notice(
                "Warning: retired frameworks get no security fixes, and only a container cuts "
                "them off from the network."
            )
        with folder.exclusive(), self.home.scratch() as caches:
            self._open(folder, self._manifest(plan, provision.store.runtime.name))
            keep_inputs(plan, folder)
            provision.layers.keep_locks(folder.inputs)
            options = self.options
            parts = (
                provision,
                references,
                self.machine.cpu,
                options.worker,
                options.time_mismatches,
            )
            attempts = _InStep(*parts, peers=options.peers) if options.peers else Attempts(*parts)
            timeout_s = options.timeout_s or plan.timing.timeout_s
            measurer = Measurer(attempts, self.machine, folder, timeout_s, caches)
            try:
                main = [case for case in plan.cases if not case.is_baseline]
                measurer.measure(main, f"Verifying and timing ({provision.store.runtime.name})")
                if not options.peers:  # which would no longer be in step
                    measurer.narrow([case for case in main if case.aims_at_target])
                baseline = [case for case in plan.cases if case.is_baseline]
                deadline = time.monotonic() + options.baseline_limit_s
                measurer.measure(baseline, "Timing the CPU baseline", options.baseline_limit_s)
                measurer.retime(baseline, deadline - time.monotonic())
            except BaseException:
                how = f"repeat the command with --out {shlex.quote(str(folder.path))}"
                how = "use `dlmarks resubmit`" if self.options.vet else how
                self.progress.notice(f"Finished cases are kept. To resume, {how}")
                raise
        return folder

    def _provide(self, plan: Plan) -> Provision:
        needs_gpu = any(device.is_gpu for device in plan.devices)
        provisioner = Provisioner(
            self.machine, self.home, self.progress, needs_gpu, announce=self._announce_cost
        )
        if not self.options.out:
            require_writable(Path("results"))
            return provisioner.provide(plan)
        folder = RunFolder(self.options.out)
        require_writable(folder.path)
        if not folder.exists:
            folder.require_unused()
            return provisioner.provide(plan)
        # What was left to dlmarks to choose is chosen as it was the first time.
        stored = folder.read_manifest()
        if plan.request.runtime == "auto" and stored.cases:
            plan = replace(plan, request=replace(plan.request, runtime=stored.cases[0].key.runtime))
        plan = replace(plan, kept_inputs=plan.kept_inputs or folder.inputs)
        provisioner = replace(provisioner, kept_stacks=frozenset(s.name for s in stored.stacks))
        return provisioner.provide(
            plan, lambda final, runtime: _require_same(folder, self._manifest(final, runtime))
        )

    def _announce_cost(self, plan: Plan, store: ImageStore) -> None:
        folder = RunFolder(self.options.out) if self.options.out else None

        def lacking(case: Case) -> int:
            key = case_key(case, plan, self.machine, store.runtime.name)
            return len(lacking_processes(plan, case, folder.history(key).latest if folder else {}))

        cost = cost_of(plan, store, self.machine, self.options.baseline_limit_s, lacking)
        self.progress.notice(cost_summary(cost))

    def _manifest(self, plan: Plan, runtime: str) -> Manifest:
        return describe_run(
            plan,
            self.machine,
            runtime,
            command=self.options.command,
            worker_hash=self.options.worker.hash,
            time_mismatches=self.options.time_mismatches,
            unit=self.options.unit,
        )

    def _open(self, folder: RunFolder, manifest: Manifest) -> None:
        if folder.exists:
            _require_same(folder, manifest)
            self.progress.notice(f"Resuming {folder.path}")
        else:
            folder.write_manifest(manifest)


def _require_same(folder: RunFolder, wanted: Manifest) -> None:
    stored = folder.read_manifest()
    if found := differences(stored, wanted):
        raise DlmarksError(
            f"{folder.path} holds a different run",
            cause="\n".join(found),
            fix=f"give --out a new folder; this one was begun with: {stored.command}",
        )


def new_folder(plan: Plan) -> Path:
    return new_result_folder(f"{plan.study.name}-{plan.devices[0].name}")
