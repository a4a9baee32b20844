"""On the login node: building once, and writing down what the jobs are to do."""

from dataclasses import replace
from pathlib import Path

from dlmarks.checks.audit import require_audited
from dlmarks.cluster import slurm
from dlmarks.cluster.site import Site
from dlmarks.cluster.submitting import Order, scripts_for, submission_of, tasks_of
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.planning.plan import Plan
from dlmarks.progress import Progress
from dlmarks.provisioning.provisioner import Provisioner
from dlmarks.provisioning.reference_maker import ensure_references
from dlmarks.results.run_folder import RunFolder, require_writable
from dlmarks.results.submission import Submission, SubmittedRun
from dlmarks.running.manifests import definitions, keep_inputs
from dlmarks.running.suite import new_folder

# Docker and Podman keep their images on each node's own disk, where a login node cannot put them.
_ON_SHARED_STORAGE = ("apptainer", "native")
SHARED_ENGINES = ("apptainer",)


def dry_run_scripts(
    plan: Plan, order: Order, site: Site, machine: Machine, home: Home
) -> list[str]:
    submission = submission_of(
        plan, machine, plan.request.runtime, order, tasks_of(plan, order, site), home
    )
    run = SubmittedRun(order.options.out or Path("results", "RUN"))
    everything = range(len(submission.tasks))
    return [script for _, script in scripts_for(run, submission, everything, site, machine)]


def place_order(
    plan: Plan, order: Order, site: Site, machine: Machine, home: Home, progress: Progress
) -> SubmittedRun:
    out = order.options.out
    require_writable(out or Path("results"))
    stored = SubmittedRun(out).read() if out and SubmittedRun(out).exists else None
    if out and not stored:
        RunFolder(out).require_unused()
    tasks = tasks_of(plan, order, site)
    if not stored:
        # Slurm's refusal should come now, and not after an hour of building.
        slurm.try_out(
            dry_run_scripts(plan, order, site, machine, home)[0], lenient=bool(order.every)
        )
    kept = stored.plan.stacks if stored else plan.stacks
    provisioner = Provisioner(
        machine, home, progress, kept_stacks=frozenset(s.name for s in kept), engines=SHARED_ENGINES
    )
    provision = provisioner.provide(replace(plan, kept_inputs=out and RunFolder(out).inputs))
    runtime = provision.store.runtime.name
    if runtime not in _ON_SHARED_STORAGE:
        progress.notice(f"Warning: each node must have or build its own {runtime} images.")
    require_audited(provision, machine.cpu)
    ensure_references(provision.plan, provision.store, machine)
    submission = submission_of(provision.plan, machine, runtime, order, tasks, home)
    run = SubmittedRun(out or new_folder(plan))
    if stored:
        _require_same(run, stored, submission)
    else:
        run.write(submission)
        keep_inputs(provision.plan, RunFolder(run.path))
        provision.layers.keep_locks(RunFolder(run.path).inputs)
    return run


def _require_same(run: SubmittedRun, stored: Submission, wanted: Submission) -> None:
    old, new = (
        {**s.request, **definitions(s.plan), "every": s.every, "loaded": s.loaded}
        # The images' ids are among the definitions, and say all that their surveys would.
        | {"tasks": [task.name for task in s.tasks], "surveys": None}
        for s in (stored, wanted)
    )
    if found := [
        f"{k}: was {old[k]}, is now {new[k]}" for k in old if new.get(k, old[k]) != old[k]
    ]:
        raise DlmarksError(
            f"{run.path} holds a different run",
            cause="\n".join(found),
            fix=f"give --out a new folder; this one was begun with: {stored.plan.command}",
        )
