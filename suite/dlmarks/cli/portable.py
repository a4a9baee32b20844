"""Commands for other machines and later days: bundle, load, install-apptainer, clean, reproduce."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dlmarks.cli.choices import NearestChoice
from dlmarks.cli.run import measuring_options, show_results
from dlmarks.cli.selection import announce_assumptions, plan_here, selecting_command
from dlmarks.errors import DlmarksError

if TYPE_CHECKING:
    from dlmarks.planning.request import Request
    from dlmarks.running.suite import RunOptions

_BASE = click.option("--base", metavar="IMAGE", envvar="DLMARKS_BASE", help="As for `dlmarks run`.")


@selecting_command("bundle")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="The bundle to write. A name that ends in .sif gives a self-contained SIF of one stack.",
)
def bundle(request: "Request", out: Path) -> None:
    """Pack images and dlmarks into one file, for offline use."""
    from dlmarks.checks.audit import require_audited
    from dlmarks.home import Home
    from dlmarks.portable.bundle import write_bundle
    from dlmarks.portable.sif_files import SifFiles
    from dlmarks.progress import Progress
    from dlmarks.provisioning.provisioner import Provisioner
    from dlmarks.provisioning.reference_maker import ensure_references
    from dlmarks.results.run_folder import require_writable

    progress, home, is_sif = Progress(), Home.from_environment(), out.suffix == ".sif"
    if request.images:
        raise DlmarksError(
            f"a bundle cannot hold {request.images[0]}",
            fix="take your image beside a bundle, whose dlmarks takes --image too",
        )
    plan, machine = plan_here(request, progress, timed=False)
    if request.python or plan.request.runtime not in (
        "auto",
        "apptainer",
        *["native"] * (not is_sif),
    ):
        raise DlmarksError(
            "a bundle holds Apptainer's images, or with --runtime native the stacks' packages",
            fix="to use Docker's images, first convert them with `docker save` and `dlmarks load`",
        )
    if is_sif and not (len(plan.stacks) == 1 and plan.stacks[0].is_locked):
        raise DlmarksError("a SIF holds one stack", fix="choose it with --framework or --stack")
    if is_sif and request.nodes > 1:
        raise DlmarksError("a SIF runs on one node", fix="drop --nodes, or make a bundle")
    require_writable(out.parent)
    announce_assumptions(plan, progress)
    runtime = "apptainer" if plan.request.runtime == "auto" else plan.request.runtime
    plan = replace(plan, request=replace(plan.request, runtime=runtime), is_fixed=True)
    provision = Provisioner(machine, home, progress).provide(plan)
    require_audited(provision, machine.cpu)
    ensure_references(plan, provision.store, machine)
    if is_sif:
        SifFiles(home, progress).enclose(provision, out)
        passthrough = ["--nv"] if any(device.is_gpu for device in plan.devices) else []
        words = ["apptainer", "run", *passthrough, str(out)]
        progress.notice(f"Run it with: {shlex.join(words)} (or the same with singularity)")
    else:
        write_bundle(provision, out, home, progress)
        words = ["sh", str(out), "FOLDER", "run", "--gpu", plan.devices[0].name]
        words += [word for name in request.frameworks for word in ("--framework", name)]
        progress.notice(f"Run it with: {shlex.join(words)}")
    click.echo(out)


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@_BASE
def load(files: tuple[Path, ...], base: str | None) -> None:
    """Take in SIFs or `docker save` archives built elsewhere."""
    from dlmarks.catalog.lookup import find_stack, shipped
    from dlmarks.home import Home
    from dlmarks.images.base import candidate_bases
    from dlmarks.images.recipe import render
    from dlmarks.portable.sif_files import SifFiles
    from dlmarks.progress import Progress

    progress = Progress()
    for file in files:
        stack, path = SifFiles(Home.from_environment(), progress).accept(file)
        if stack in shipped("stack"):
            names = (render(find_stack(stack), each).name for each in candidate_bases(base))
            if path.stem not in names:
                progress.notice(
                    f"Warning: {file} is {stack} on another --base, or from another version of "
                    "dlmarks. Runs use it only with that base and version."
                )
        click.echo(path)


@click.command("install-apptainer")
def install_apptainer() -> None:
    """Install Apptainer in DLMARKS_HOME, with no root."""
    from dlmarks.home import Home
    from dlmarks.images import tools
    from dlmarks.progress import Progress
    from dlmarks.runtimes.apptainer import Apptainer

    progress, home = Progress(), Home.from_environment()
    click.echo(tools.install_apptainer(home, progress))
    progress.notice(f"{Apptainer(home, progress).check(needs_gpu=False)} starts containers here.")


@click.command()
@click.argument(
    "kinds",
    nargs=-1,
    type=NearestChoice("packages", "images", "references", "datasets", "temporary", "tools"),
)
@click.option("--all", "everything", is_flag=True, help="Free every kind.")
def clean(kinds: tuple[str, ...], everything: bool) -> None:
    """Show what dlmarks keeps on disk, or free some kinds. Results are never touched."""
    from dlmarks import cleaning
    from dlmarks.home import Home
    from dlmarks.planning.document import text_table
    from dlmarks.progress import Progress, format_bytes

    home = Home.from_environment()
    kept = list(cleaning.kept_in(home))
    if kinds or everything:
        chosen = [thing for thing in kept if everything or thing.kind in kinds]
        click.echo(f"Freed {format_bytes(cleaning.remove(chosen, home, Progress()))}.")
        return
    sizes = {kind: sum(t.size for t in kept if t.kind == kind) for kind in cleaning.KINDS}
    rows = [
        [kind, format_bytes(size)] for kind, size in (sizes | {"all": sum(sizes.values())}).items()
    ]
    click.echo(f"{text_table(rows, [str(home.root), 'size'], numbers=1)}\n")
    click.echo("Nothing was removed. Name the kinds to free, or give --all.")


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@measuring_options
@click.option("--runtime", metavar="NAME", help="By default the run's own.")
@_BASE
@click.option(
    "--image",
    "images",
    metavar="TAG|FILE.sif",
    multiple=True,
    help="Where an image of the run's is now, if it has moved.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(min=0, max=1e6),
    default=5,
    metavar="PERCENT",
    help="The slowdown that matters; by default 5.",
)
def reproduce(
    run: Path,
    run_options: "RunOptions",
    runtime: str | None,
    base: str | None,
    images: tuple[str, ...],
    threshold: float,
) -> int:
    """Repeat a run from its own folder, and compare."""
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.portable.reproducing import counterpart, recorded_plan, with_images_moved
    from dlmarks.progress import Progress
    from dlmarks.report.analysis.comparison import compare_sources
    from dlmarks.report.formats.comparison import comparison_text
    from dlmarks.report.formats.text import terminal_width
    from dlmarks.report.sources.loading import load_source
    from dlmarks.running.suite import Suite

    if run_options.out and run_options.out.resolve().is_relative_to(run.resolve()):
        raise DlmarksError("the repeat needs a folder of its own", fix="give another --out")
    progress, home, machine = Progress(), Home.from_environment(), detect_machine()
    with home.scratch() as scratch:
        plan, manifest = recorded_plan(run, machine, scratch, runtime, base)
        plan = with_images_moved(plan, images, home, progress) if images else plan
        timed_anyway = run_options.time_mismatches or manifest.method.get("time_mismatches", False)
        options = replace(run_options, time_mismatches=timed_anyway)
        folder = Suite(machine, home, progress, options).run(plan)
    failed = show_results(folder.path, progress)
    comparison = compare_sources(
        counterpart(load_source(run), machine.host), load_source(folder.path), threshold
    )
    click.echo(f"\n{comparison_text(comparison, terminal_width())}")
    return int(failed or comparison.is_regression)
