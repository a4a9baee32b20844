"""The commands for Slurm: submit, status, resubmit, cancel, and work, which its jobs run."""

import json
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from dlmarks import json_keys
from dlmarks.cli.acceptance import expectation_options
from dlmarks.cli.choices import NearestChoice, format_option
from dlmarks.cli.run import measuring_options, show_results
from dlmarks.cli.selection import announce_assumptions, selecting_command
from dlmarks.errors import DlmarksError

if TYPE_CHECKING:
    from dlmarks.cluster.status import TaskState
    from dlmarks.planning.request import Request
    from dlmarks.report.analysis.acceptance import Expectation
    from dlmarks.results.submission import SubmittedRun
    from dlmarks.running.suite import RunOptions

Handler = TypeVar("Handler", bound=Callable[..., Any])

_RUN = click.argument("run", type=click.Path(path_type=Path))
_WAIT = click.option(
    "--wait", is_flag=True, help="Show progress until the jobs end, then the table."
)
_SLURM_OPTIONS = (
    click.option("--partition", metavar="NAME", help="As for sbatch."),
    click.option("--account", metavar="NAME", help="As for sbatch."),
    click.option("--constraint", metavar="FEATURES", help="As for sbatch."),
    click.option("--time", metavar="LIMIT", help="Of one job; by default estimated."),
    click.option(
        "--gres", metavar="LIST", help="By default the GPU, under the site's name for it; or none."
    ),
    click.option("--cores", type=click.IntRange(min=1), metavar="N", help="Of one job."),
    click.option(
        "--memory", metavar="SIZE", help="Of one job, such as 32G, or none; by default estimated."
    ),
    click.option(
        "--sbatch", "options", metavar="OPTION", multiple=True, help="Any other option. *"
    ),
)


def slurm_options(handler: Handler) -> Handler:
    for option in reversed(_SLURM_OPTIONS):
        handler = option(handler)
    return handler


@selecting_command("submit")
@measuring_options
@slurm_options
@click.option("--nodelist", metavar="HOSTS", help="The nodes for --every, such as gpu[01-16].")
@click.option(
    "--every",
    type=NearestChoice("node", "gpu"),
    help="A fleet check: run on each node, or each GPU, of the partition or --nodelist.",
)
@click.option(
    "--loaded", is_flag=True, help="With --every gpu, also run all of a node's GPUs at once."
)
@expectation_options
@_WAIT
@click.option("--dry-run", is_flag=True, help="Print the batch script; build and submit nothing.")
def submit(
    request: "Request",
    run_options: "RunOptions",
    expectation: "Expectation | None",
    every: Any,
    loaded: bool,
    wait: bool,
    dry_run: bool,
    **slurm: Any,
) -> int:
    """Build here, and run on Slurm's nodes into one folder.

    Repeating the command with the same --out submits only what is missing.
    """
    from dlmarks.cluster import settings
    from dlmarks.cluster.ordering import SHARED_ENGINES, dry_run_scripts, place_order
    from dlmarks.cluster.site import Site
    from dlmarks.cluster.submitting import Order, for_the_nodes, placement
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.planning.planner import make_plan
    from dlmarks.progress import Progress
    from dlmarks.provisioning.own_images import with_images_surveyed

    if expectation and not wait:
        raise DlmarksError("--expect needs --wait", fix="or give it to `dlmarks report` afterwards")
    progress, home = Progress(), Home.from_environment()
    request = with_images_surveyed(request, home, progress, SHARED_ENGINES)
    machine = for_the_nodes(detect_machine(), request.checked())
    plan = make_plan(replace(request, cpu_baseline=request.cpu_baseline and not every), machine)
    plan.require_cases()
    if not request.gpus:
        progress.notice("No --gpu is named, so the nodes' CPUs get a quick run.")
    announce_assumptions(plan, progress)
    wanted = settings.configured().overridden(settings.from_options(slurm))
    order = Order(wanted, run_options, every, loaded)
    order.check(plan)
    site = Site.as_far_as_known(wanted) if dry_run and not every else Site.ask(wanted)
    if not every and (notice := placement(plan, site).notice):
        progress.notice(notice)
    if dry_run:
        click.echo("\n".join(dry_run_scripts(plan, order, site, machine, home)), nl=False)
        return 0
    run = place_order(plan, order, site, machine, home, progress)
    return _submit_missing(run, wanted, wait, expectation)


@click.command()
@_RUN
@slurm_options
@_WAIT
def resubmit(run: Path, wait: bool, **slurm: Any) -> int:
    """Submit what a run still lacks. Slurm options given here replace its own."""
    from dlmarks.cluster.settings import SlurmSettings, from_options
    from dlmarks.results.submission import SubmittedRun

    submitted = SubmittedRun(run)
    wanted = SlurmSettings(**submitted.read().slurm).overridden(from_options(slurm))
    return _submit_missing(submitted, wanted, wait, None)


def _submit_missing(
    run: "SubmittedRun", settings: Any, wait: bool, expected: "Expectation | None"
) -> int:
    from dlmarks.cluster import status
    from dlmarks.cluster.submitting import submit_missing
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.program import program_name
    from dlmarks.progress import Progress, count_of, first_of

    progress, folder = Progress(), shlex.quote(str(run.path))
    jobs = submit_missing(run, settings, detect_machine(), progress)
    listed = first_of(jobs)
    progress.notice(
        f"Submitted {count_of(len(jobs), 'job')}: {listed}" if jobs else "Nothing to submit."
    )
    progress.notice(
        f"The jobs need no terminal. Follow them with: {program_name()} status {folder}"
    )
    if not wait:
        click.echo(run.path)
        return 0
    states = status.wait(run, progress)
    failed = show_results(run.path, progress, expected)
    if any(state.is_missing for state in states):
        progress.notice(
            f"\n{status.status_text(states)}\nThe jobs' logs are in {run.path / 'jobs'}."
        )
        progress.notice(f"To finish: {program_name()} resubmit {folder}")
        return 1
    return failed


def _task_states(run: Path) -> "list[TaskState]":
    from dlmarks.cluster import accepting, status
    from dlmarks.results.health_folder import HealthFolder
    from dlmarks.results.submission import SubmittedRun

    if (folder := HealthFolder(run)).exists:
        return accepting.task_states(folder, folder.read_order())
    return status.task_states(SubmittedRun(run), SubmittedRun(run).read())


@click.command("status")
@_RUN
@format_option("table", "json")
def status_(run: Path, output_format: str) -> None:
    """Show how far a submitted run has got."""
    from dlmarks.cluster.status import status_text

    states = _task_states(run)
    tasks = list(map(json_keys.of_task, states))
    document = json.dumps({"format_version": 1, "tasks": tasks}, indent=2)
    click.echo(document if output_format == "json" else status_text(states))


@click.command()
@_RUN
def cancel(run: Path) -> None:
    """Cancel a submitted run's jobs. Finished cases are kept."""
    from dlmarks.cluster import slurm
    from dlmarks.progress import count_of

    states = _task_states(run)
    jobs = [(state.cluster, state.job) for state in states if state.is_queued and state.job]
    for cluster in {cluster for cluster, _ in jobs}:
        slurm.cancel([job for own, job in jobs if own == cluster], cluster)
    click.echo(f"Cancelled {count_of(len(jobs), 'job')}.")


@click.command(hidden=True)
@_RUN
@click.argument("task", type=click.IntRange(min=0))
def work(run: Path, task: int) -> None:
    """Carry out one task of a submitted run; this is what its jobs do."""
    from dlmarks.cluster import accepting
    from dlmarks.cluster.working import Work
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.progress import Progress
    from dlmarks.results.health_folder import HealthFolder
    from dlmarks.results.submission import SubmittedRun

    if HealthFolder(run).exists:
        accepting.carry_out(HealthFolder(run), task, detect_machine(), Home.from_environment())
        return
    submission = SubmittedRun(run).read()
    if task >= len(submission.tasks):
        raise DlmarksError(f"{run} has no task {task}")
    job = Work(SubmittedRun(run), submission, task, Home.from_environment(), Progress())
    job.carry_out(detect_machine())
