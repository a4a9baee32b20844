"""The commands that read results: report and compare."""

import gc
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dlmarks.cli.acceptance import expectation_options
from dlmarks.cli.choices import NearestChoice
from dlmarks.cli.table_hints import hint_options
from dlmarks.errors import DlmarksError
from dlmarks.report.sources.hints import Hints

if TYPE_CHECKING:
    from dlmarks.report.analysis.acceptance import Expectation

_REPORT_FORMATS = ("table", "markdown", "csv", "json", "latex", "html", "svg", "png")
_COMPARE_FORMATS = ("table", "markdown", "json", "junit")
_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".htm": "html", ".txt": "table", ".xml": "junit"}
_STORED = ("manifest.json", "submission.json", "cases", "inputs", "logs", "parts", "jobs")
_FORMAT_HELP = "By default what the ending of --out suggests, or else text for a terminal."

details_option = click.option(
    "--details", is_flag=True, help="Print every table and note, and not only the main table."
)


@click.command("report")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--baseline",
    metavar="DEVICE",
    help="What speedups are against; by default each device's own CPU.",
)
@details_option
@click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="DEVICE=AMOUNT",
    help="What a device costs, as p100=5000, or for an hour, as h100=2.49/h. Repeat it to rank "
    "devices by speed for the money.",
)
@click.option("--format", "output_format", type=NearestChoice(*_REPORT_FORMATS), help=_FORMAT_HELP)
@click.option(
    "--table",
    type=NearestChoice(
        "cells",
        "geomeans",
        "speedups",
        "ranges",
        "best",
        "scaling",
        "rank_scaling",
        "over_best_cpu",
        "metrics",
        "fleet",
        "acceptance",
        "learning_curves",
        "scores",
        "unscored",
        "normality",
        "value",
    ),
    help="Which table --format csv writes; by default cells.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The file to write, or for svg and png, the folder for the figures.",
)
@hint_options
@expectation_options
def report(
    sources: tuple[str, ...],
    baseline: str | None,
    details: bool,
    prices: tuple[str, ...],
    output_format: str | None,
    table: str | None,
    out: Path | None,
    expectation: "Expectation | None",
    hints: Hints,
) -> int:
    """Make tables, figures or a web page from results.

    Each SOURCE is a run folder, a shared file or a folder of them, a CSV or Markdown table, or
    published:NAME:

    \b
        dlmarks report results/run1 published:microway --out report.html
    """
    from dlmarks.report.analysis.model import load_report
    from dlmarks.report.formats.brief import brief_text
    from dlmarks.report.formats.data import report_csv
    from dlmarks.report.formats.rendering import render
    from dlmarks.report.formats.text import report_text, terminal_width
    from dlmarks.report.views.table import printable
    from dlmarks.results.health_folder import HealthFolder

    is_for_people = not (output_format or out)
    output_format = output_format or _format_of(out, _REPORT_FORMATS)
    if any(HealthFolder(Path(source)).exists for source in sources):
        return _report_health(sources, output_format, out)
    if table and output_format != "csv":
        raise DlmarksError("--table applies only to --format csv")
    require_harmless(out, [*sources, *([expectation.reference.name] if expectation else [])])
    keep_font_cache_at_home()
    # Nearly all that a report allocates lives to the end, so collecting would only cost time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    loaded = load_report(sources, baseline, expectation, hints, prices)
    if output_format in ("csv", "json", "svg", "png"):
        for remark in (*loaded.warnings, *loaded.notes):
            click.echo(printable(remark), err=True)
    if output_format in ("svg", "png"):
        from dlmarks.report.formats.figures import write_figures

        if not out or out.is_file() or out.suffix == f".{output_format}":
            raise DlmarksError("a report has several figures", fix="give --out a folder for them")
        for path in write_figures(loaded, out, ["svg" if output_format == "svg" else "png"]):
            click.echo(path)
    elif is_for_people and not details:
        click.echo(brief_text(loaded, terminal_width()))
    elif output_format == "table" and not out:
        click.echo(report_text(loaded, width=_width(is_for_people)))
    else:
        emit(report_csv(loaded, table) if table else render(loaded, output_format), out)
    return int(not loaded.is_accepted)


def _report_health(sources: Sequence[str], output_format: str, out: Path | None) -> int:
    from dlmarks.cli.accepting import judge_stored

    given = click.get_current_context().params
    if output_format not in ("table", "json", "html") or given["expect"] or given["baseline"]:
        raise DlmarksError(
            "a run of `dlmarks accept` is reported as it was judged, as a table, JSON or HTML",
            fix="`dlmarks accept RUN` judges it by other criteria",
        )
    return judge_stored(list(map(Path, sources)), {}, output_format, out)


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option(
    "--threshold",
    type=float,
    default=5,
    metavar="PERCENT",
    help="The slowdown that matters; by default 5.",
)
@click.option(
    "--strict", is_flag=True, help="Also exit with status 1 if a case newly fails or has gone."
)
@click.option("--format", "output_format", type=NearestChoice(*_COMPARE_FORMATS), help=_FORMAT_HELP)
@click.option("--out", type=click.Path(path_type=Path), help="The file to write.")
@hint_options
def compare(
    old: str,
    new: str,
    threshold: float,
    strict: bool,
    output_format: str | None,
    out: Path | None,
    hints: Hints,
) -> int:
    """Tell whether NEW is slower than OLD, case by case.

    Each is a run folder, a shared file, a table or published:NAME. The exit status is 1 if a
    whole 95% interval lies past the threshold.
    """
    from dlmarks.report.analysis import comparison
    from dlmarks.report.formats import comparison as formats

    require_harmless(out, (old, new))
    found = comparison.compare(old, new, threshold, hints)
    writers: dict[str, Callable[[comparison.Comparison], str]] = {
        "table": partial(formats.comparison_text, width=None if out else _width(not output_format)),
        "markdown": formats.comparison_markdown,
        "json": formats.comparison_json,
        "junit": formats.comparison_junit,
    }
    emit(writers[output_format or _format_of(out, _COMPARE_FORMATS)](found), out)
    has_lost = bool(found.newly_failing or found.only_old or found.lost_metrics)
    return int(found.is_regression or (strict and has_lost))


def _width(is_for_people: bool) -> int | None:
    """A script that pipes `--format table` gets lines that are not wrapped."""
    from dlmarks.report.formats.text import terminal_width

    return terminal_width() if is_for_people else terminal_width(piped=0) or None


def keep_font_cache_at_home() -> None:
    """matplotlib would otherwise write to the user's home folder."""
    from dlmarks.home import Home

    os.environ.setdefault("MPLCONFIGDIR", str(Home.from_environment().root / "matplotlib"))
    # Jupyter hands down its own backend, and matplotlib will not load where that is missing.
    os.environ.pop("MPLBACKEND", None)


def _format_of(out: Path | None, formats: tuple[str, ...]) -> str:
    suffix = out.suffix.lower() if out else ""
    suggested = _BY_SUFFIX.get(suffix, suffix[1:] or "table")
    if suggested not in formats:
        raise DlmarksError(
            f"no format is written as {suffix}", fix=f"give --format: {', '.join(formats)}"
        )
    return suggested


def require_harmless(out: Path | None, sources: Sequence[str]) -> None:
    """A new file counts too: a `submission.json` would change how a run is read."""
    if not out:
        return
    from dlmarks.report.sources.shared import is_shared_file

    target, read = out.resolve(), [Path(name).resolve() for name in sources]
    # A reference that was read from an archive is named by its place inside it.
    files = [path for name in read for path in (name, name.parent) if path.is_file()]
    files += [target] * (target.parent in read and is_shared_file(target))
    runs = [path.parent if path.name == "manifest.json" else path for path in read]
    runs += filter(_is_run, {*target.parents, *out.absolute().parents})
    stored = [(run / name).resolve() for run in runs for name in _STORED]
    if any(map(target.is_relative_to, [*files, *stored])):
        raise DlmarksError(
            f"--out {out} would overwrite stored results",
            fix="give a name of the report's own, such as report.html",
        )


def _is_run(folder: Path) -> bool:
    """Other programs have a `manifest.json` too."""
    has = {name for name in _STORED if (folder / name).exists()}
    return bool(has & {"manifest.json", "submission.json"} and has & {"cases", "inputs", "parts"})


def emit(text: str, out: Path | None) -> None:
    from dlmarks.files import write_atomically

    if not out:
        click.echo(text)
    elif out.is_dir():
        raise DlmarksError(f"{out} is a folder", fix="give --out the name of a file")
    elif out.exists() and not out.is_file():  # such as /dev/stdout, which must not be replaced
        out.write_text(text + "\n", encoding="utf-8")
    else:
        write_atomically(out.resolve(), text + "\n")
