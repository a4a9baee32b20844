"""Line figures as data: panels of lines through points."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dlmarks.estimates import Estimate

# More would be unreadable; the tables have everything.
MAX_PANELS = 8
MAX_LINES = 12

Point = tuple[float, Estimate]


@dataclass(frozen=True)
class Line:
    label: str
    # Lines of one series share a colour.
    series: str
    points: list[Point]


@dataclass(frozen=True)
class Curves:
    name: str
    title: str
    x_axis: str
    y_axis: str
    panels: list[tuple[str, list[Line]]]
    notes: list[str] = field(default_factory=list)
    # For sweeps that double at each point.
    doubling_x: bool = False
    log_y: bool = False
    years: bool = False
    # For measured positions, and values whose differences would be lost on an axis from zero.
    zoomed: bool = False

    @property
    def description(self) -> str:
        """For readers who cannot see it."""
        panels = (f"{title}: {', '.join(map(_ends, lines))}" for title, lines in self.panels)
        return f"{self.title}; {self.y_axis} against {self.x_axis}. {'; '.join(panels)}."


def _ends(line: Line) -> str:
    (x1, first), (x2, last) = line.points[0], line.points[-1]
    return f"{line.label} from {first.value:.3g} at {x1:.4g} to {last.value:.3g} at {x2:.4g}"


def panels_of(
    points: Iterable[tuple[str, str, str, Point]],
) -> tuple[list[tuple[str, list[Line]]], list[str]]:
    """From (panel, line, series, point) to panels and notes. A single point makes no line."""
    found: dict[str, dict[tuple[str, str], list[Point]]] = {}
    for panel, label, series, point in points:
        found.setdefault(panel, {}).setdefault((label, series), []).append(point)
    panels = [
        (title, drawn)
        for title, lines in found.items()
        if (
            drawn := [
                Line(*key, sorted(p, key=lambda q: q[0])) for key, p in lines.items() if p[1:]
            ]
        )
    ]
    kept = [(title, lines[:MAX_LINES]) for title, lines in panels[:MAX_PANELS]]
    return kept, [] if kept == panels else ["Only some lines are drawn; the tables have all."]
