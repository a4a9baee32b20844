"""The report command."""

from pathlib import Path

import click

from dlmarks.cli.choices import format_option


@click.command("report")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--baseline", metavar="DEVICE", help="What speedups are against; by default cpu.")
@format_option("table", "csv", "json")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, not to standard output.",
)
def report(
    sources: tuple[str, ...], baseline: str | None, output_format: str, out: Path | None
) -> None:
    """Print the results of finished or unfinished runs."""
    from dlmarks.files import write_atomically
    from dlmarks.report.as_data import report_csv, report_json
    from dlmarks.report.as_text import report_text
    from dlmarks.report.model import load_report

    loaded = load_report(sources, baseline)
    text = {"table": report_text, "csv": report_csv, "json": report_json}[output_format](loaded)
    if output_format != "table":
        for warning in loaded.warnings:
            click.echo(f"Warning: {warning}", err=True)
    if out:
        write_atomically(out, text + "\n")
    else:
        click.echo(text)
