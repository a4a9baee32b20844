"""What `dlmarks accept` does with its options. It is loaded only when that command runs."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from dlmarks.catalog.gpu import model_slug
from dlmarks.cli.report import emit, keep_font_cache_at_home
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.hardware.machine import detect_machine
from dlmarks.health.examining.node import Loading, examine
from dlmarks.health.formats.drain import drain_commands
from dlmarks.health.formats.rendering import render
from dlmarks.health.judging.site_limits import read_limits
from dlmarks.health.judging.verdicts import Assessment, assess, values_of_good_run
from dlmarks.home import Home
from dlmarks.program import program_name, program_version
from dlmarks.progress import Progress
from dlmarks.results.health import CHECKS, PASSIVE_CHECKS, Options, Order, Standard
from dlmarks.results.health_folder import ORDER, HealthFolder, HealthRun
from dlmarks.results.records import now
from dlmarks.results.run_folder import RunFolder, new_result_folder, require_writable

CRITERIA = ("limits", "expect", "tolerance", "expect_gpus", "expect_link_width")
_AS_SETTINGS = {
    "tolerance": "slower_percent",
    "expect_gpus": "gpus",
    "expect_link_width": "pcie_width",
}
_OF_SLURM = (
    *("partition", "nodelist", "account", "constraint", "time", "gres", "cores", "memory"),
    "options",
)


def judge_stored(
    paths: Sequence[Path], criteria: dict[str, Any], output_format: str, file: Path | None
) -> int:
    folders = {path.resolve(): HealthFolder(path) for path in paths}.values()
    runs = [folder.read() for folder in folders]
    _require_harmless(file)
    latest = max(reversed(runs), key=lambda run: run.order.created)
    return _show(assess(runs, _standard(criteria, latest.order.standard)), output_format, file)


def measure(
    given: dict[str, Any],
    criteria: dict[str, Any],
    output_format: str,
    out: Path | None,
    file: Path | None,
) -> int:
    options, progress = _options(given), Progress()
    if given["rehearse"]:
        return _rehearse(options, given["driver"], progress)
    slurm = {name: given[name] for name in _OF_SLURM}
    is_fleet = bool(slurm["partition"] or slurm["nodelist"])
    if not is_fleet and (any(slurm.values()) or given["driver"]):
        raise DlmarksError("Slurm's options and --driver need --partition or --nodelist")
    order = Order(
        created=now(),
        command=shlex.join(["dlmarks", *click.get_current_context().obj]),
        version=program_version(),
        options=options,
        standard=_standard(criteria, Standard()),
    )
    _require_harmless(file)
    for path in filter(
        None, [file, out or (Path("results") if is_fleet or options.loads else None)]
    ):
        require_writable(path)
    if is_fleet:
        folder = _through_slurm(order, slurm, given["driver"], out, progress)
        run = folder.read()
        assessment = assess([run], _standard(criteria, run.order.standard))
        _keep_page(assessment, folder, progress)
    else:
        assessment = _here(order, out, progress)
    return _show(assessment, output_format, file)


def _options(given: dict[str, Any]) -> Options:
    named = [check for check in CHECKS if check in given["checks"]]
    if given["passive"] and (given["minutes"] or set(named) - set(PASSIVE_CHECKS)):
        raise DlmarksError(
            "--passive puts no load on the node", fix="drop it, or --minutes and the other checks"
        )
    gpu = CPU if model_slug(given["gpu"] or "") == CPU else given["gpu"]
    if given["ranks"] and gpu != CPU:
        raise DlmarksError("--ranks splits a CPU; each GPU is one rank", fix="add --gpu cpu")
    paths = {name: given[name] for name in ("stack", "base") if given[name]}
    fields = {
        "checks": named or (PASSIVE_CHECKS if given["passive"] else CHECKS),
        "minutes": given["minutes"],
        "patience_s": given["timeout"],
        "gpu": gpu,
        "cpu_parts": given["ranks"],
        "runtime": given["runtime"],
        "python": given["python"],
        # A job may start in another folder.
        **{k: str(Path(v).resolve()) if Path(v).is_file() else v for k, v in paths.items()},
    }
    return Options.model_validate({name: value for name, value in fields.items() if value})


def _standard(criteria: dict[str, Any], stored: Standard) -> Standard:
    """What is given replaces what the run has kept."""
    limits = read_limits(criteria["limits"]) if criteria.get("limits") else stored.limits
    for option, setting in _AS_SETTINGS.items():
        if (value := criteria.get(option)) is not None:
            limits = [*limits, {setting: value, "source": f"--{option.replace('_', '-')}"}]
    changes: dict[str, object] = {"limits": limits}
    if path := criteria.get("expect"):
        values = values_of_good_run(HealthFolder(path).read())
        changes |= {"known_good": values, "known_good_name": path.resolve().name}
    return stored.model_copy(update=changes)


def _require_harmless(file: Path | None) -> None:
    if not file:
        return
    target = file.resolve()
    is_stored = target.parent.name in ("nodes", "pairs", "jobs", "logs")
    if (target.name == ORDER and target.exists()) or (
        is_stored and HealthFolder(target.parents[1]).exists
    ):
        raise DlmarksError(
            f"--out {file} would overwrite stored results", fix="give a name such as report.html"
        )


def _new_folder(out: Path | None) -> HealthFolder:
    return HealthFolder(out or new_result_folder("accept"))


def _require_unused(out: Path | None) -> None:
    if out and HealthFolder(out).exists:
        raise DlmarksError(
            f"{out} holds an earlier run",
            fix=f"give --out a new folder, or judge it: dlmarks accept {shlex.quote(str(out))}",
        )
    if out:
        RunFolder(out).require_unused()


def _here(order: Order, out: Path | None, progress: Progress) -> Assessment:
    """A passive run leaves no folder unless one is named, since it may come before every job."""
    machine, options = detect_machine(), order.options
    _require_unused(out)
    folder: HealthFolder | None = None
    loading: Loading | None = None
    if options.loads:
        from dlmarks.health.examining.loading import Loader
        from dlmarks.provisioning.provisioner import Provisioner

        provisioner = Provisioner(machine, Home.from_environment(), progress)
        loading = Loader(
            provisioner, options, lambda *log: folder.keep_log(*log) if folder else None
        )
    for record in examine(machine, options, loading):
        if not (options.gpu or record.on_gpus or record.runtime or record.finished):
            progress.notice(f"Found {machine.survey.describe()}, so the CPU is tested.")
        # Not before the images are there, so that a wrong option leaves nothing behind.
        if not folder and (record.runtime or record.finished) and (out or options.loads):
            (folder := _new_folder(out)).write_order(order)
        if folder:
            folder.write(record)
    assessment = assess([HealthRun(str(out), order, [record])], order.standard)
    if folder:
        _keep_page(assessment, folder, progress)
    return assessment


def _through_slurm(
    order: Order, given: dict[str, Any], driver: str | None, out: Path | None, progress: Progress
) -> HealthFolder:
    from dlmarks.cluster import accepting, settings, slurm, status
    from dlmarks.provisioning.provisioner import Provisioner

    home, options = Home.from_environment(), order.options
    wanted = settings.configured().overridden(settings.from_options(given))
    fleet = accepting.Fleet.ask(wanted, options)
    if fleet.cards == [CPU] and not options.gpu:
        progress.notice("Slurm lists no GPUs on these nodes, so their CPUs are tested.")
        options = options.model_copy(update={"gpu": CPU})
    order = order.model_copy(update={"options": options, "tasks": fleet.tasks(options)})
    if out and HealthFolder(out).exists:
        folder = HealthFolder(out)
        order = _resumed(folder, order)
    else:
        _require_unused(out)
        # Slurm's refusal should come now, and not after an hour of building.
        trial = fleet.script(order.tasks[0], 0, order, HealthFolder(out or Path("results")), home)
        slurm.try_out(trial, lenient=True)
        order = accepting.build_for(
            fleet, order, driver, Provisioner(detect_machine(), home, progress)
        )
        (folder := _new_folder(out)).write_order(order)
    accepting.submit_missing(fleet, folder, order, home, progress)
    name = shlex.quote(str(folder.path))
    progress.notice(
        f"The jobs need no terminal. To judge what there is so far: {program_name()} accept {name}"
    )
    status.wait_for(lambda: accepting.task_states(folder, order), progress, status.task_counts)
    return folder


def _resumed(folder: HealthFolder, wanted: Order) -> Order:
    stored = folder.read_order()
    old, new = (
        (o.options.checks, o.options.minutes, o.options.gpu, {n for t in o.tasks for n in t.nodes})
        for o in (stored, wanted)
    )
    if old != new:
        raise DlmarksError(
            f"{folder.path} holds a different run",
            fix=f"give --out a new folder; this one was begun with: {stored.command}",
        )
    return stored


def _rehearse(options: Options, driver: str | None, progress: Progress) -> int:
    from dlmarks.checks.findings import findings_text
    from dlmarks.checks.health_checks import rehearse_loads
    from dlmarks.provisioning.provisioner import Provisioner

    if options.gpu in (None, CPU):
        raise DlmarksError("rehearse for which GPU?", fix="give --gpu, such as --gpu p100")
    provisioner = Provisioner(detect_machine(), Home.from_environment(), progress)
    heading, findings = rehearse_loads(provisioner, options, driver)
    click.echo(findings_text(heading, findings))
    click.echo("No GPU was used, so this says nothing of any node's health.")
    return int(any(finding.level == "fail" for finding in findings))


def _keep_page(assessment: Assessment, folder: HealthFolder, progress: Progress) -> None:
    keep_font_cache_at_home()
    write_atomically(folder.path / "report.html", render(assessment, "html"))
    progress.notice(f"The run is in {folder.path}; its report.html is the page for a vendor.\n")


def _show(assessment: Assessment, output_format: str, file: Path | None) -> int:
    if output_format == "html":
        keep_font_cache_at_home()
    emit(render(assessment, output_format), file)
    if file or output_format != "table":
        for command in drain_commands(assessment):
            click.echo(command, err=True)
    return int(assessment.outcome != "PASS")
