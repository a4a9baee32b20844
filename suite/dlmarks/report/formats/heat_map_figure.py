"""Drawing a heat map, from red for slow through white to blue for fast."""

import math

from matplotlib import colormaps
from matplotlib.figure import Figure

from dlmarks.report.formats.figure_style import NEUTRAL, new_figure, short
from dlmarks.report.views.heat_map import HeatMap

_ROW_IN = 0.17
_LABELLED_ROWS = 20
_MOST_COLUMNS = 24
_REST_IN = 1.3
# The ends of the colour scale, in percent.
_REACH = 20


def heat_map_figure(chart: HeatMap) -> Figure:
    """The slowest get a labelled row each, and all the others a thin one below."""
    columns = chart.columns[:_MOST_COLUMNS]
    percent = [
        [100 * (value - 1) if value else math.nan for value in row[: len(columns)]]
        for row in chart.values
    ]
    shown = len(percent) if len(percent) <= 2 * _LABELLED_ROWS else _LABELLED_ROWS
    bands = [band for band in (percent[:shown], percent[shown:]) if band]
    heights = [max(_ROW_IN * shown, 0.5), _REST_IN][: len(bands)]
    notes = ["Slowest first; grey has no time."]
    notes += [f"The first {len(columns)} of {len(chart.columns)} cases."] * (
        columns != chart.columns
    )
    figure = new_figure(chart.title, notes, sum(heights) + 2.7)
    panels = figure.subplots(len(bands), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    palette = colormaps["RdBu"].with_extremes(bad=NEUTRAL)
    for axes, band in zip(panels, bands, strict=True):
        image = axes.imshow(
            band, palette, vmin=-_REACH, vmax=_REACH, aspect="auto", interpolation="nearest"
        )
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
    panels[0].set_yticks(range(shown), [short(name, 26) for name in chart.rows[:shown]])
    for axes, band in zip(panels[1:], bands[1:], strict=True):
        axes.set_yticks([len(band) / 2], [f"the other {len(band)}"])
    panels[-1].set_xticks(range(len(columns)), [short(name, 28) for name in columns], rotation=90)
    label = "% faster than the median"
    figure.colorbar(image, ax=panels, location="top", label=label, extend="both", aspect=40)
    return figure
