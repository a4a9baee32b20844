"""The same devices over several runs, and which of them are getting worse."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dlmarks.health.judging import measures
from dlmarks.health.judging.measures import Measure
from dlmarks.health.judging.observations import Limit, Observation, Subject
from dlmarks.health.judging.peers import number_text, tolerance_of

_RATES = (measures.BURN_RATE, measures.BANDWIDTH)
_WEAR = (measures.REMAPPED_ROWS, measures.RETIRED_PAGES, measures.LIFETIME_UNCORRECTED)
# More than a machine room's own changes.
_WARMER_C = 10
_ADVICE = "It may still be within its limits. Look into it before it fails."


@dataclass(frozen=True)
class Series:
    # As the latest run has it.
    subject: Subject
    measure: Measure
    # Dates and values, the oldest first.
    points: list[tuple[str, float]]

    @property
    def limit(self) -> Limit:
        """From the first half of the earlier runs, so that a slow decline adds up."""
        earlier = [value for _, value in self.points[:-1]]
        start = statistics.median(earlier[: (len(earlier) + 1) // 2])
        if self.measure in _RATES:
            share = 1 - tolerance_of(self.subject, "worse_percent") / 100
            return Limit(share * start, f"{share:.0%} of its earlier {number_text(start)}", "WARN")
        if self.measure is measures.TEMPERATURE:
            source = f"{_WARMER_C} more than its earlier {number_text(start)}"
            return Limit(start + _WARMER_C, source, "WARN")
        return Limit(earlier[-1], "as in the run before", "WARN")

    @property
    def is_worse(self) -> bool:
        last, limit = self.points[-1][1], self.limit.value
        return last < limit if self.measure.has_floor else last > limit


def series_of(runs: Sequence[tuple[str, Sequence[Observation]]]) -> list[Series]:
    """Of the devices in the last run. A GPU is known by its UUID, wherever it has been moved."""
    found: dict[object, Series] = {}
    for number, (date, observations) in enumerate(reversed(runs)):
        for each in observations:
            is_sound = each.value is not None and not (each.is_disturbed or each.outcome)
            if is_sound and each.measure in (*_RATES, *_WEAR, measures.TEMPERATURE):
                subject = each.subject
                key = each.measure.key, subject.identity or (*subject.place, subject.model)
                if number == 0:
                    found[key] = Series(subject, each.measure, [])
                if key in found:
                    found[key].points.insert(0, (date, each.value or 0))
    return [series for series in found.values() if len(series.points) > 1]


def observations_of(trends: Sequence[Series]) -> Iterator[Observation]:
    for series in (series for series in trends if series.is_worse):
        old = series.measure
        measure = replace(old, key=f"{old.key}_trend", title=f"{old.title} by date", advice=_ADVICE)
        course = ", ".join(f"{number_text(v)} on {date[:10]}" for date, v in series.points[-6:])
        note = f"it is getting worse: {course}"
        yield Observation(series.subject, measure, series.points[-1][1], series.limit, note)
