"""The commands that start something in a stack: run and exec."""

import functools
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlmarks.cli.report import details_option, keep_font_cache_at_home
from dlmarks.cli.selection import plan_here, selecting_command
from dlmarks.errors import DlmarksError

if TYPE_CHECKING:
    from dlmarks.planning.request import Request
    from dlmarks.progress import Progress
    from dlmarks.report.analysis.acceptance import Expectation
    from dlmarks.running.suite import RunOptions

_DURATION = click.FloatRange(min=0, min_open=True, max=1e6)


def measuring_options(handler: Callable[..., Any]) -> Callable[..., Any]:
    """The handler gets them as one `run_options`."""

    @click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The run folder; an existing run is resumed. By default a new one under results/.",
    )
    @click.option(
        "--timeout",
        type=_DURATION,
        metavar="SECONDS",
        help="The longest that one process may take; by default 3600, or 600 with --quick.",
    )
    @click.option(
        "--baseline-limit",
        type=_DURATION,
        default=30,
        metavar="MINUTES",
        help="The most time to spend on the CPU baseline; by default 30.",
    )
    @click.option(
        "--time-mismatches",
        is_flag=True,
        help="Time a case that fails verification too, and mark it unverified.",
    )
    @functools.wraps(handler)
    def with_options(
        *arguments: Any,
        out: Path | None,
        timeout: float | None,
        baseline_limit: float,
        time_mismatches: bool,
        **others: Any,
    ) -> Any:
        from dlmarks.running.suite import RunOptions

        command = shlex.join(["dlmarks", *click.get_current_context().obj])
        options = RunOptions(command, out, timeout, 60 * baseline_limit, time_mismatches)
        return handler(*arguments, run_options=options, **others)

    return with_options


@selecting_command("run")
@measuring_options
@details_option
def run(request: "Request", run_options: "RunOptions", details: bool) -> int:
    """Build what is missing, verify, time and print the table."""
    from dlmarks.home import Home
    from dlmarks.progress import Progress
    from dlmarks.running.suite import Suite

    progress = Progress()
    plan, machine = plan_here(request, progress, timed=True)
    folder = Suite(machine, Home.from_environment(), progress, run_options).run(plan)
    return show_results(folder.path, progress, details=details)


def show_results(
    run: Path,
    progress: "Progress",
    expectation: "Expectation | None" = None,
    *,
    details: bool = False,
) -> int:
    """Prints the tables, writes the page, and returns the exit status."""
    from dlmarks.files import write_atomically
    from dlmarks.report.analysis.model import load_report
    from dlmarks.report.formats.brief import run_text
    from dlmarks.report.formats.rendering import render
    from dlmarks.report.formats.text import terminal_width
    from dlmarks.results.records import FAILURES

    report = load_report([run], expectation=expectation)
    progress.notice(f"The run is in {run}; its results follow.\n")
    page = run / "report.html"
    click.echo(run_text(report, terminal_width(), page, details=details))
    keep_font_cache_at_home()
    write_atomically(page, render(report, "html"))
    return int(any(cell.status in FAILURES for cell in report.cells) or not report.is_accepted)


@selecting_command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
def exec_(request: "Request", command: tuple[str, ...]) -> int:
    """Run a command in one stack, as a case would run.

    The current folder is mounted, and the command starts in it.
    """
    from dlmarks.home import Home
    from dlmarks.planning.devices import require_present
    from dlmarks.progress import Progress
    from dlmarks.provisioning.provisioner import Provisioner
    from dlmarks.runtimes.runtime import Launch

    progress, home = Progress(), Home.from_environment()
    plan, machine = plan_here(replace(request, cpu_baseline=False), progress, timed=False)
    if len(plan.stacks) > 1 or len(plan.devices) > 1:
        raise DlmarksError(
            f"exec needs one stack and one device, not {', '.join(s.name for s in plan.stacks)} "
            f"on {', '.join(device.name for device in plan.devices)}",
            fix="choose with --framework or --stack, and one --gpu",
        )
    for device in plan.devices:
        require_present(device, machine)
    needs_gpu = any(device.is_gpu for device in plan.devices)
    provision = Provisioner(machine, home, progress, needs_gpu).provide(plan)
    image = provision.image_of(provision.plan.cases[0])
    with home.scratch() as scratch:
        launch = Launch(command, scratch, gpu_uuid=plan.devices[0].uuid, work=Path.cwd())
        runtime = provision.store.runtime
        return runtime.run(image, runtime.prepared(launch, image), None).code
