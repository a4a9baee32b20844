"""The text formats by name."""

from collections.abc import Callable

from dlmarks.errors import unknown_name
from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.data import report_csv, report_json
from dlmarks.report.formats.latex import report_latex
from dlmarks.report.formats.markdown import report_markdown
from dlmarks.report.formats.text import report_text


def render(report: Report, output_format: str = "table") -> str:
    """As table, markdown, csv, json, latex or html."""
    writers: dict[str, Callable[[Report], str]] = {
        "table": report_text,
        "markdown": report_markdown,
        "csv": report_csv,
        "json": report_json,
        "latex": report_latex,
        "html": _html,
    }
    if output_format not in writers:
        raise unknown_name("format", output_format, writers)
    return writers[output_format](report)


def _html(report: Report) -> str:
    # Imported late, because matplotlib takes a while to load.
    from dlmarks.report.formats.html import report_html

    return report_html(report)
