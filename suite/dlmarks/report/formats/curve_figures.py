"""Drawing curves. Each line has its own marker and dashes, so colour is never the only key."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dlmarks.report.formats.figure_style import NEUTRAL, RULE, new_figure, short
from dlmarks.report.views.curves import Curves, Line

_MARKERS = "os^DvPX*<>ph"
_DASHES = ("-", "--", ":", "-.")
_PANEL_IN = 1.75
_MOST_MARKED_POINTS = 16


def curve_figure(chart: Curves, colours: Mapping[str, str]) -> Figure:
    styles = _styles(chart, colours)
    columns = min(2, len(chart.panels))
    rows = -(-len(chart.panels) // columns)
    legend_columns = 3 if max(map(len, styles)) < 18 else 2 if max(map(len, styles)) < 30 else 1
    legend_in = 0.2 * -(-len(styles) // legend_columns)
    height = 0.9 + legend_in + _PANEL_IN * (rows if columns > 1 else 1.5)
    figure = new_figure(chart.title, chart.notes, height)
    layout = figure.add_gridspec(2, height_ratios=[height - legend_in, legend_in + 0.1])
    plots, key = figure.add_subfigure(layout[0]), figure.add_subfigure(layout[1])
    grid = list(plots.subplots(rows, columns, squeeze=False).flat)
    for axes, (title, lines) in zip(grid, chart.panels, strict=False):
        axes.set_title(short(title, 60 // columns), loc="left", fontsize=9.5)
        _draw_panel(axes, chart, lines, styles)
    for axes in grid[len(chart.panels) :]:
        axes.remove()
    plots.supxlabel(chart.x_axis, fontsize=9.5)
    plots.supylabel(chart.y_axis, fontsize=9.5)
    handles = [grid[0].plot([], [], **style)[0] for style in styles.values()]
    labels = [short(label, 60) for label in styles]
    key.legend(handles, labels, loc="center", ncols=legend_columns, frameon=False, fontsize=8.5)
    return figure


def _styles(chart: Curves, colours: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    series = {line.label: line.series for _, lines in chart.panels for line in lines}
    styles: dict[str, dict[str, Any]] = {}
    for index, (label, name) in enumerate(series.items()):
        namesakes = sum(series[earlier] == name for earlier in styles)
        styles[label] = {
            "color": colours.get(name, NEUTRAL),
            "marker": _MARKERS[index % len(_MARKERS)] if name else "",
            "markersize": 4,
            "linewidth": 1.3,
            "linestyle": _DASHES[namesakes % len(_DASHES)] if name else ":",
        }
    return styles


def _draw_panel(
    axes: Axes, chart: Curves, lines: list[Line], styles: Mapping[str, dict[str, Any]]
) -> None:
    for line in lines:
        xs, ys = [x for x, _ in line.points], [y.value for _, y in line.points]
        style = styles[line.label]
        axes.plot(xs, ys, markevery=-(-len(xs) // _MOST_MARKED_POINTS), **style)
        for x, y in line.points:
            if y.low and y.high:  # cut off, so that one noisy point cannot flatten the lines
                axes.vlines(
                    x, max(y.low, y.value / 2), min(y.high, 2 * y.value), style["color"], lw=1
                )
    if chart.doubling_x:
        axes.set_xscale("log", base=2)
    positions = sorted({x for line in lines for x, _ in line.points})
    if chart.years:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    elif len(positions) <= 8 and not chart.zoomed:
        axes.set_xticks(positions)
    if chart.log_y:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif not chart.zoomed:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.xaxis.set_major_formatter("{x:.0f}" if chart.years else "{x:,.10g}")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.tick_params(which="both", length=0, labelsize=8.5)
    axes.grid(color=RULE)
    axes.spines[:].set_visible(False)
