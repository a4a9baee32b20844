"""The commands that make what a run needs: build, render, lock and reference."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dlmarks.cli.selection import announce_assumptions, plan_here, selecting_command
from dlmarks.errors import DlmarksError

if TYPE_CHECKING:
    from dlmarks.catalog.stack import Stack
    from dlmarks.planning.request import Request
    from dlmarks.progress import Progress

_ALL = click.option("--all", "everything", is_flag=True, help="Every shipped stack.")


@selecting_command("build")
def build(request: "Request") -> int:
    """Build and audit images, also for an absent GPU."""
    from dlmarks.checks.audit import audit_built, fixes_text
    from dlmarks.home import Home
    from dlmarks.progress import Progress
    from dlmarks.provisioning.provisioner import Provisioner
    from dlmarks.provisioning.reference_maker import ensure_references

    progress = Progress()
    plan, machine = plan_here(request, progress, timed=False)
    announce_assumptions(plan, progress)
    needs_gpu = any(device.uuid for device in plan.devices)
    # The best stacks are built even where older ones that fit exist already.
    best = frozenset(stack.name for stack in plan.stacks)
    provisioner = Provisioner(machine, Home.from_environment(), progress, needs_gpu, best)
    provision = provisioner.provide(plan)
    ensure_references(provision.plan, provision.store, machine)
    audits = list(audit_built(provision, machine.cpu))
    for audit in audits:
        progress.notice(f"  {audit.headline}" if audit.ok else audit.text())
    for reference in dict.fromkeys(image.reference for image in provision.images.values()):
        click.echo(reference)
    if all(audit.ok for audit in audits):
        return 0
    progress.notice(fixes_text(audits))
    return 1


@selecting_command("render")
@_ALL
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="Gets a folder for each stack.",
)
@click.option(
    "--with-packages",
    is_flag=True,
    help="Fetch the packages too, so that building needs no network.",
)
def render(request: "Request", everything: bool, out: Path, with_packages: bool) -> None:
    """Write each stack's Dockerfile and Singularity.def."""
    from dlmarks.home import Home
    from dlmarks.images import packages, recipe
    from dlmarks.images.base import candidate_bases
    from dlmarks.images.locking import lock_new_stacks
    from dlmarks.progress import Progress

    if request.pip:
        raise DlmarksError(
            "a rendered recipe holds the stack alone, and --pip adds a layer beside it",
            fix="drop --pip, or list the packages under `wheels:` in a stack of your own",
        )
    progress, home = Progress(), Home.from_environment()
    base = candidate_bases(request.base)[0]
    stacks = _selected_stacks(request, everything, progress)
    lock_new_stacks(stacks, home, progress)
    for stack in stacks:
        rendered, folder = recipe.render(stack, base), out / stack.name
        if with_packages:
            packages.fetch(rendered.lock, stack.name, home, progress)
        (recipe.place_recipe if with_packages else recipe.write_recipe)(
            rendered, folder, home, progress
        )
        recipe.write_mirror_settings(folder)
        click.echo(folder)


@selecting_command("lock")
@_ALL
def lock(request: "Request", everything: bool) -> None:
    """Resolve stacks' packages afresh and rewrite their locks.

    With --pip, or a --network that needs packages, only those are resolved afresh.
    """
    from dlmarks.home import Home
    from dlmarks.images.locking import lock_new_stacks, write_lock
    from dlmarks.progress import Progress
    from dlmarks.provisioning.layers import Layers

    progress, home = Progress(), Home.from_environment()
    if request.pip or request.networks:
        plan, _ = plan_here(request, progress, timed=False)
        if any(map(plan.requirements_of, plan.cases)):
            lock_new_stacks(plan.stacks, home, progress)
            for path in Layers.locked_for(plan, home, progress, afresh=True).lock_paths:
                click.echo(path)
            return
    if not (everything or request.stacks or request.frameworks or request.gpus or request.images):
        raise DlmarksError("lock what?", fix="give --stack, --framework, --gpu or --all")
    for stack in _selected_stacks(request, everything, progress):
        write_lock(stack, home, progress)
        click.echo(stack.lock_path)


@selecting_command("reference")
def reference(request: "Request") -> None:
    """Compute networks' float64 references afresh."""
    from dlmarks.home import Home
    from dlmarks.progress import Progress
    from dlmarks.provisioning.provisioner import Provisioner
    from dlmarks.provisioning.reference_maker import compute_reference
    from dlmarks.provisioning.references import reference_path

    progress, home = Progress(), Home.from_environment()
    request = replace(request, gpus=("cpu",), frameworks=("pytorch",), checks_memory=False)
    plan, machine = plan_here(request, progress, timed=False)
    provision = Provisioner(machine, home, progress).provide(plan)
    for network in plan.graphs:
        path = reference_path(network, home)
        compute_reference(network, provision.plan, provision.store, machine).save(path)
        click.echo(path)


def _selected_stacks(request: "Request", everything: bool, progress: "Progress") -> "list[Stack]":
    from dlmarks.catalog.framework import Wanted
    from dlmarks.catalog.lookup import find_stack, shipped_stacks

    if request.images:
        raise DlmarksError("an image named with --image has no recipe or lock")
    if request.python:
        raise DlmarksError("an environment named with --python has no recipe or lock")
    if everything:
        stacks = [] if request.frameworks else list(shipped_stacks())
        for wanted in map(Wanted.parse, request.checked().frameworks):
            own = [s for s in shipped_stacks() if wanted.is_met_by(s.framework, s.version)]
            if not own:
                raise DlmarksError(f"no stack has {wanted}", fix="`dlmarks list` shows the stacks")
            stacks += [stack for stack in own if stack not in stacks]
        return stacks
    if request.stacks and not (request.gpus or request.frameworks):
        return [find_stack(name) for name in request.stacks]
    plan, _ = plan_here(request, progress, timed=False)
    plan.require_cases()
    announce_assumptions(plan, progress)
    return [stack for stack in plan.stacks if stack.is_locked]
