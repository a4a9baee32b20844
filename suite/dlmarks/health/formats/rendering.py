"""The formats by name."""

from dlmarks.health.formats.data import as_json, as_prometheus
from dlmarks.health.formats.text import as_text
from dlmarks.health.judging.verdicts import Assessment


def render(assessment: Assessment, output_format: str) -> str:
    if output_format == "html":
        from dlmarks.health.formats.page import as_page  # matplotlib takes a while to load

        return as_page(assessment)
    return {"table": as_text, "json": as_json, "prometheus": as_prometheus}[output_format](
        assessment
    )
