"""The command that makes a run fit to give away."""

from pathlib import Path

import click

from dlmarks.cli.report import emit, require_harmless
from dlmarks.errors import DlmarksError, printable


@click.command("share")
@click.argument("run", type=click.Path())
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The file to write.")
def share(run: str, out: Path) -> int:
    """Write a run's results as one small file that names no machine or person.

    The file has no host name, user name, path, UUID or serial number. `report` and `compare`
    read it, and `report` makes a sortable page of a folder of them. Nothing is uploaded.
    """
    from dlmarks.progress import count_of, first_of, format_bytes
    from dlmarks.report.formats.text import lines_text, terminal_width
    from dlmarks.report.sources.loading import load_source
    from dlmarks.report.sources.shared import MOST_BYTES
    from dlmarks.report.sources.sharing import Sharing
    from dlmarks.results.health_folder import HealthFolder

    if HealthFolder(Path(run)).exists:
        raise DlmarksError(
            f"{run} is a run of `dlmarks accept`, whose verdicts are about named nodes",
            fix="share a run of `dlmarks run` or `dlmarks submit`",
        )
    require_harmless(out, [run])
    sharing = Sharing(load_source(run))
    shared = sharing.shared_run()
    text = shared.model_dump_json(exclude_defaults=True)
    if (size := len(text.encode())) >= MOST_BYTES:
        raise DlmarksError(f"{run} is too large to share: its file would be {format_bytes(size)}")
    emit(text, out)
    lines = [
        f"Wrote {count_of(len(shared.cells), 'result')} to {printable(str(out))} "
        f"({format_bytes(size)}). Nothing was uploaded.",
        "The file has no host name, user name, path, UUID or serial number.",
    ]
    if sharing.kept_names:
        lines.append(f"It keeps these names of yours: {first_of(sharing.kept_names, 20)}.")
    if sharing.has_altered_names:
        lines.append("In them, 'hidden' stands for a path, or the name of a user or a host.")
    click.echo(lines_text(lines, terminal_width()), err=True)
    return 0
