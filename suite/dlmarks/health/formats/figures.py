"""The page's curves: the burn over time, the collectives by size, and the trend by date."""

import io
import statistics
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter

from dlmarks.health.judging import measures
from dlmarks.health.judging.observations import Outcome
from dlmarks.health.judging.trend import Series
from dlmarks.health.judging.verdicts import Assessment
from dlmarks.report.formats.figure_style import NEUTRAL, RULE, STYLE, new_figure, short
from dlmarks.results.health import Collectives

# Of more, only those with a fault are drawn, over a band that holds the rest.
_MOST_LINES = 8
_COLOURS = ("#0072B2", "#009E73", "#56B4E9", "#566070", "#7fbf7b", "#1b3a6b", "#8ea0b5", "#35978f")
# As their badges are.
_ALARMS = {
    "FAIL": ("#c1121f", "#67000d", "#fb6a4a", "#CC79A7", "#6a3d9a", "#e7298a", "#000000", "#a55"),
    "WARN": ("#E69F00", "#8c510a", "#d4c400", "#dfc27d", "#b36b00", "#6b5b00", "#fdbf6f", "#a98"),
}
_WITHIN_A_NODE = (*measures.BUS_RATES.values(), measures.RANK_PAIR)
_BURN_CURVES = {
    "tflops": ("Rate", "TFLOP/s"),
    "temperature_c": ("Temperature", "°C"),
    "power_w": ("Power", "W"),
    "clock_mhz": ("Clock", "MHz"),
    "slowdown": ("Slowdown by heat or supply", "share of the time"),
}


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[tuple[float, float]]
    # FAIL or WARN, if it has one.
    alarm: Outcome | None


@dataclass(frozen=True)
class Plot:
    title: str
    across: str
    unit: str
    lines: Sequence[Line]


def burn_plots(assessment: Assessment) -> Iterator[Plot]:
    # The worst is written last.
    alarms = {
        v.subject.place: v.outcome
        for v in reversed(assessment.problems)
        if v.measure.check == "burn" and v.outcome in _ALARMS
    }
    burns = [(n.host, d, d.burn) for n in assessment.run.nodes for d in n.devices if d.burn]
    models = dict.fromkeys(device.model for _, device, _ in burns)
    for model, (name, (title, unit)) in ((m, c) for m in models for c in _BURN_CURVES.items()):
        lines = [
            Line(f"{host} {device.name}", curve, alarms.get((host, device.name)))
            for host, device, burn in burns
            if device.model == model and (curve := getattr(burn, name))
        ]
        if any(value for line in lines for _, value in line.points):
            yield Plot(f"{title}: {model}" if len(models) > 1 else title, "seconds", unit, lines)


def collective_plots(assessment: Assessment) -> Iterator[Plot]:
    run, failed = assessment.run, [v for v in assessment.problems if v.outcome == "FAIL"]
    faulty = {
        "within a node": {v.subject.host for v in failed if v.measure in _WITHIN_A_NODE},
        "between nodes": {v.subject.host for v in failed if v.measure is measures.NODE_PAIR},
    }
    places: dict[str, list[tuple[Sequence[str], Collectives]]] = {
        "within a node": [((n.host,), found) for n in run.nodes for found in n.collectives],
        "between nodes": [(pair.hosts, pair.collectives) for pair in run.pairs],
    }
    for where, results in places.items():
        for name in measures.BUS_RATES:
            lines = [
                Line(" + ".join(hosts), points, None if faulty[where].isdisjoint(hosts) else "FAIL")
                for hosts, found in results
                if (
                    points := [
                        (t.bytes, t.bus_gb_per_s) for t in found.timings if t.collective == name
                    ]
                )
            ]
            if lines:
                yield Plot(f"{name.capitalize()} {where}", "bytes", "bus bandwidth, GB/s", lines)


def trend_plots(assessment: Assessment) -> Iterator[Plot]:
    failed = {(v.subject.place, v.measure) for v in assessment.problems if v.outcome == "FAIL"}

    def alarm_of(series: Series) -> Outcome | None:
        if (series.subject.place, series.measure) in failed:
            return "FAIL"
        return "WARN" if series.is_worse else None

    for measure in dict.fromkeys(series.measure for series in assessment.trends):
        lines = [
            Line(
                " ".join(series.subject.place),
                [(datetime.fromisoformat(d).timestamp() / 86400, v) for d, v in series.points],
                alarm_of(series),
            )
            for series in assessment.trends
            if series.measure is measure
        ]
        if any(value for line in lines for _, value in line.points):
            title = f"{measure.check.capitalize()}: {measure.title}"
            yield Plot(title, "date", measure.unit, lines)


def draw(plot: Plot) -> bytes:
    """As SVG."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = new_figure(plot.title, [], 3.1)
        axes = figure.add_subplot()
        is_crowded = len(plot.lines) > _MOST_LINES
        faulty = [line for alarm in _ALARMS for line in plot.lines if line.alarm == alarm]
        drawn = faulty[:_MOST_LINES] if is_crowded else plot.lines
        if is_crowded:
            _band(axes, [line for line in plot.lines if not line.alarm] or faulty[_MOST_LINES:])
        alarms = {alarm: iter(colours) for alarm, colours in _ALARMS.items()}
        for line, colour in zip(drawn, _COLOURS, strict=False):
            axes.plot(
                *zip(*line.points, strict=True),
                color=next(alarms[line.alarm]) if line.alarm else colour,
                linewidth=2.2 if line.alarm else 1.2,
                marker="o" if len(line.points) < 12 else "",
                markersize=3,
                # A label that starts with an underscore would be left out.
                label=f" {short(line.label, 24)}",
            )
        _frame(axes, plot)
        axes.legend(
            loc="upper center", bbox_to_anchor=(0.5, -0.27), ncols=3, frameon=False, fontsize=8
        )
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return image.getvalue()


def _band(axes: Any, lines: Sequence[Line]) -> None:
    across = [x for x, _ in max((line.points for line in lines), key=len)]
    values = np.array([np.interp(across, *np.transpose(line.points)) for line in lines])
    label = f"{len(lines)} others"
    axes.fill_between(across, values.min(0), values.max(0), color=NEUTRAL, alpha=0.35, label=label)
    axes.plot(across, list(map(statistics.median, values.T)), color=NEUTRAL, label="their median")


def _frame(axes: Any, plot: Plot) -> None:
    axes.set(xlabel=plot.across, ylabel=plot.unit)
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color=RULE)
    if plot.across == "bytes":
        axes.set_xscale("log", base=2)
        axes.set_xticks([x for x, _ in max((line.points for line in plot.lines), key=len)])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: _size_text(size)))
        axes.set_xlabel("size of the buffer")
    elif plot.across == "date":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _size_text(size: float) -> str:
    power = min(int(np.log2(1.1 * size)) // 10, 3)
    return f"{size / 1024**power:.0f} {('B', 'KiB', 'MiB', 'GiB')[power]}"
