"""The commands that check an image or a machine: audit, doctor and test-gpu."""

import json
import shlex
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dlmarks import json_keys
from dlmarks.checks.topics import TOPICS, as_argument, topics_named
from dlmarks.cli.choices import format_option
from dlmarks.cli.selection import announce_assumptions, plan_here, selecting_command, surveyed
from dlmarks.errors import DlmarksError

if TYPE_CHECKING:
    from dlmarks.planning.request import Request


@selecting_command("audit")
@click.option(
    "--rehearse",
    is_flag=True,
    help="Also take each case as far as it can go without a GPU, and see whether its batch fits.",
)
@format_option("table", "json")
def audit(request: "Request", rehearse: bool, output_format: str) -> int:
    """Prove, with no GPU, that images hold code for one.

    A stack named with --stack is held against any --gpu, and without one against every GPU that
    its file claims. An image that is missing is built first.
    """
    from dlmarks.checks import rehearsal
    from dlmarks.checks.audit import audit_images, audits_document, fixes_text
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.planning.devices import find_device
    from dlmarks.progress import Progress
    from dlmarks.provisioning.provisioner import Provisioner

    progress, machine = Progress(), detect_machine()
    request = surveyed(request, progress)
    named = [find_device(name, request.checked().driver, machine) for name in request.gpus]
    has_gpu = any(d.is_gpu for d in named) if named else bool(machine.survey.gpus)
    if rehearse and not has_gpu:
        raise DlmarksError("rehearse for which GPU?", fix="give --gpu, such as --gpu p100")
    if not (has_gpu or request.stacks):
        raise DlmarksError("audit for which GPU?", fix="give --gpu or --stack, such as --gpu p100")
    # Planned for the CPU, a stack is not refused on the word of its own file.
    as_planned = replace(request, gpus=("cpu",)) if request.stacks and not rehearse else request
    plan, _ = plan_here(as_planned, progress, timed=False)
    announce_assumptions(plan, progress)
    if request.stacks and (without_cuda := [s.name for s in plan.stacks if not s.gpu]):
        raise DlmarksError(f"{without_cuda[0]} has no CUDA, so there is nothing to audit")
    provision = Provisioner(machine, Home.from_environment(), progress).provide(plan)
    audits = list(audit_images(provision, machine.cpu, named if request.stacks else ()))
    if not audits:
        raise DlmarksError("audit for which GPU?", fix="give --gpu")
    rehearsed = list(rehearsal.rehearse(provision, machine.cpu)) if rehearse else []
    if output_format == "json":
        added = {"rehearsed": list(map(json_keys.of_rehearsed, rehearsed))} if rehearse else {}
        click.echo(json.dumps(audits_document(audits) | added, indent=2))
    elif rehearse:
        click.echo("\n".join(audit.headline if audit.ok else audit.text() for audit in audits))
        click.echo(f"\n{rehearsal.rehearsal_text(rehearsed)}")
    else:
        click.echo("\n\n".join(audit.text() for audit in audits))
    if all(audit.ok for audit in audits):
        return int(not all(case.ok for case in rehearsed))
    progress.notice(f"\n{fixes_text(audits)}")
    return 1


@click.command()
@click.option(
    "--base", metavar="IMAGE", envvar="DLMARKS_BASE", help="The base that images were built on."
)
@format_option("table", "json")
def doctor(base: str | None, output_format: str) -> int:
    """Check engines, driver, GPUs, disk, CPU and Slurm, with fixes.

    It builds and downloads nothing. The exit status is 1 if something is broken.
    """
    from dlmarks.checks.doctor import examine, heading
    from dlmarks.checks.findings import findings_text
    from dlmarks.cluster.doctor_slurm import examine_slurm
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.progress import Progress

    machine = detect_machine()
    findings = examine(machine, Home.from_environment(), Progress(), base)
    of_slurm, command = examine_slurm(machine, Home.from_environment())
    findings += of_slurm
    if output_format == "json":
        document = {
            "machine": heading(machine),
            "findings": list(map(json_keys.of_finding, findings)),
            "submit": command,
        }
        click.echo(json.dumps({"format_version": 1, **document}, indent=2))
    else:
        click.echo(findings_text(heading(machine), findings))
        if command:
            click.echo(f"\nTo run the suite on this cluster:\n  {command}")
    return int(any(finding.level == "fail" for finding in findings))


@selecting_command(
    "test-gpu",
    help="Check on a GPU that dlmarks measures what it says.\n\n"
    "With --gpu cpu it makes those checks that need no GPU. The checks, the most telling first:"
    # One to a line, since click would break a name at its hyphen.
    "\n\n\b\n" + "\n".join(map(as_argument, TOPICS)),
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The JSON record; by default a new one under results/.",
)
@click.option(
    "--limit",
    type=click.FloatRange(min=0, min_open=True, max=1e4),
    default=9,
    metavar="MINUTES",
    help="The most time to spend, apart from building; by default 9.",
)
@click.option("--check", "names", metavar="NAME", multiple=True, help="Only this check. *")
def test_gpu(request: "Request", out: Path | None, limit: float, names: tuple[str, ...]) -> int:
    from dlmarks.checks.findings import findings_text
    from dlmarks.checks.gpu_test_run import GpuTestRun
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.home import Home
    from dlmarks.progress import Progress

    topics, progress = topics_named(names), Progress()
    path = out or Path("results", f"{datetime.now():%Y%m%d-%H%M%S}-test-gpu.json")
    run = GpuTestRun(detect_machine(), Home.from_environment(), progress, path)
    run.carry_out(surveyed(request, progress), 60 * limit, topics)
    click.echo(findings_text(run.heading, run.findings))
    if run.out_of_time:
        click.echo("\nThe time ran out; --limit allows more. To make only the unfinished checks:")
        click.echo(_command_for(run.out_of_time))
    progress.notice(f"The record is in {path}")
    levels = {finding.level for finding in run.findings}
    if levels == {"untested"}:
        raise DlmarksError("nothing could be tested")
    return int("fail" in levels)


def _command_for(topics: list[str]) -> str:
    """This command again, for other checks. It leaves out --out, to keep this one's record."""
    from dlmarks.program import program_name

    words, given = [program_name()], iter(click.get_current_context().obj)
    for word in given:
        if word in ("--check", "--out"):
            next(given)
        elif not word.startswith(("--check=", "--out=")):
            words.append(word)
    return shlex.join(words + [word for t in topics for word in ("--check", as_argument(t))])
