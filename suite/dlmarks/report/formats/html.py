"""A report as one page that needs no network or other file. Only sorting takes a script."""

import base64
import hashlib
from pathlib import Path

import jinja2

from dlmarks.program import program_version
from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.figures import colours_of, draw
from dlmarks.report.views import findings
from dlmarks.report.views.charts import Chart
from dlmarks.report.views.contents import WIDEST, headline, report_figures, whole_tables
from dlmarks.report.views.numbers import span_text
from dlmarks.report.views.results_table import results_table
from dlmarks.report.views.standing import standing
from dlmarks.report.views.table import printable
from dlmarks.report.views.tables import baseline_name, describe_grid

_CARDS = 6


def page_template(path: Path) -> jinja2.Template:
    """It escapes all that it is given, and can include this folder's style sheet."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A macro's result is a subclass of str that must stay marked as safe.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template(path.name)


def report_html(report: Report) -> str:
    # The two short overviews go side by side, above the figures that open them up.
    charts = sorted(
        report_figures(report), key=lambda c: not isinstance(c, Chart) or bool(c.groups[0][0])
    )
    colours = colours_of(charts)
    own, results = report.focus, results_table(report)
    ranked = findings.ranked_matchups(own)
    script = Path(__file__).with_name("sorting.js").read_bytes()
    return page_template(Path(__file__).with_name("page.html.j2")).render(
        answer=headline(report),
        standing=standing(report),
        trust=findings.trust(own if own.sources else report),
        results=results,
        script=script.decode(),
        script_hash=base64.b64encode(hashlib.sha256(script).digest()).decode(),
        cards=[
            (m.grid.name, describe_grid(m.grid), span_text(m.averaged), baseline_name(m.baseline))
            for m in (ranked[:_CARDS] if len(ranked) > 1 else [])
        ],
        figures=[
            (chart, base64.b64encode(draw(chart, colours, "svg")).decode()) for chart in charts
        ],
        tables=[p for t in whole_tables(report, with_results=False) for p in t.split(WIDEST)],
        verification=findings.verification_table(own),
        problems=findings.problems(own),
        warnings=own.warnings,
        notes=report.notes,
        origins=[findings.origin_of(source) for source in own.sources],
        version=program_version(),
    )
