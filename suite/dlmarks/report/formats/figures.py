"""Drawing charts as SVG and PNG. Every bar is labelled, so colour is never the only key."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dlmarks.errors import DlmarksError
from dlmarks.files import staged
from dlmarks.report.analysis.model import Report
from dlmarks.report.formats.curve_figures import curve_figure
from dlmarks.report.formats.figure_style import (
    COLOURS,
    INK,
    NEUTRAL,
    RULE,
    STYLE,
    new_figure,
    short,
)
from dlmarks.report.formats.heat_map_figure import heat_map_figure
from dlmarks.report.views.charts import Bar, Chart
from dlmarks.report.views.contents import report_figures
from dlmarks.report.views.curves import Curves
from dlmarks.report.views.heat_map import HeatMap

ImageFormat = Literal["svg", "png"]

_ROW_IN = 0.235
_LONGEST_LABEL = 30


def write_figures(report: Report, folder: str | Path, formats: Sequence[ImageFormat]) -> list[Path]:
    paths: list[Path] = []
    charts = report_figures(report)
    if not charts:
        raise DlmarksError("there is nothing to draw: no case has a verified time")
    colours = colours_of(charts)
    for number, chart in enumerate(charts):
        for image_format in formats:
            path = Path(folder, f"figure-{chart.name}.{image_format}")
            if path in paths:  # two labels with the same letters
                path = path.with_stem(f"{path.stem}-{number}")
            with staged(path) as draft:
                draft.write_bytes(draw(chart, colours, image_format))
            paths.append(path)
    return paths


def colours_of(charts: Sequence[Chart | Curves | HeatMap]) -> dict[str, str]:
    """A framework keeps its colour through all of a report's figures."""
    coloured = (chart for chart in charts if not isinstance(chart, HeatMap))
    groups = (g for c in coloured for _, g in (c.groups if isinstance(c, Chart) else c.panels))
    series = dict.fromkeys(each.series for group in groups for each in group if each.series)
    return {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(series)}


def draw(
    chart: Chart | Curves | HeatMap, colours: Mapping[str, str], image_format: ImageFormat
) -> bytes:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        image = io.BytesIO()
        metadata = (
            {"Date": None, "Creator": "dlmarks"}
            if image_format == "svg"
            else {"Software": "dlmarks"}
        )
        if isinstance(chart, HeatMap):
            figure = heat_map_figure(chart)
        else:
            figure = (
                _figure(chart, colours)
                if isinstance(chart, Chart)
                else curve_figure(chart, colours)
            )
        figure.savefig(image, format=image_format, dpi=200, metadata=metadata)
    return image.getvalue()


def _figure(chart: Chart, colours: Mapping[str, str]) -> Figure:
    rows: list[tuple[float, str, Bar | None]] = []
    position = 0.0
    for heading, bars in chart.groups:
        for label, bar in [*([(heading, None)] if heading else []), *((b.label, b) for b in bars)]:
            rows.append((position, label, bar))
            position += 1 if heading else 1.3
        position += 0.35
    figure = new_figure(chart.title, chart.notes, 0.95 + _ROW_IN * position)
    axes = figure.subplots()
    drawn = [(y, bar) for y, _, bar in rows if bar]
    reach = chart.reach
    for y, bar in drawn:
        _draw_bar(axes, y, bar, colours.get(bar.series, NEUTRAL), reach)
    text_room = 1.06 + 0.03 * max(len(bar.text) for _, bar in drawn)
    axes.set(xlim=(0, reach * text_room), ylim=(rows[-1][0] + 0.8, -0.8))
    axes.set_xlabel(short(chart.axis, 56), loc="right")
    axes.set_yticks([y for y, _, _ in rows], [short(label, _LONGEST_LABEL) for _, label, _ in rows])
    for tick, (_, _, row_bar) in zip(axes.get_yticklabels(), rows, strict=True):
        tick.set_fontweight("normal" if row_bar else "bold")
    axes.tick_params(length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.grid(axis="x", color=RULE)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return figure


def _draw_bar(axes: Axes, y: float, bar: Bar, colour: str, reach: float) -> None:
    start = bar.start.value if bar.start else 0
    # The edge keeps a range of a single value visible.
    axes.barh(y, bar.end.value - start, 0.62, start, color=colour, edgecolor=colour, linewidth=1.5)
    for end in filter(None, (bar.start, bar.end)):
        if end.low and end.high:
            axes.plot([end.low, min(end.high, reach)], [y, y], color=INK, linewidth=1)
            caps = [x for x in (end.low, end.high) if x <= reach]
            axes.plot(caps, [y] * len(caps), "|", color=INK, markersize=5)
    is_cut = bar.is_cut_at(reach)
    if is_cut:
        axes.plot([reach], [y], ">", color=INK, markersize=5)
    axes.annotate(
        bar.text,
        (reach if is_cut else bar.end.high or bar.end.value, y),
        xytext=(6 if is_cut else 4, 0),
        textcoords="offset points",
        va="center",
        fontsize=9,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
    )
