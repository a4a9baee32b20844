"""The limits that follow from a device's siblings, from its fleet and from a known-good run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dlmarks.health.judging.observations import Limit, Observation, Subject
from dlmarks.health.judging.site_limits import TOLERANCES, TOLERANCES_OF_A_CPU
from dlmarks.progress import significant
from dlmarks.results.health import KnownValue, Standard

_SETTINGS = {"compute": "slower_percent", "link": "slower_link_percent"}
_FIXED_PERCENT = {"slight": 5.0, "none": 0.0}


def tolerance_of(subject: Subject, setting: str) -> float:
    if setting in subject.settings:
        return subject.settings[setting][0]
    return (TOLERANCES if subject.is_gpu else TOLERANCES_OF_A_CPU)[setting]


def number_text(value: float) -> str:
    text = significant(value)
    return text.rstrip("0").rstrip(".") if "." in text and float(text) == value else text


def known_values(observations: Iterable[Observation]) -> list[KnownValue]:
    groups = defaultdict(list)
    for found in observations:
        if found.measure.spread and found.kind is not None and found.value is not None:
            groups[found.measure.key, found.kind].append(found.value)
    return [
        KnownValue(measure=measure, kind=kind, value=statistics.median_high(values))
        for (measure, kind), values in groups.items()
    ]


class Peers:
    """Of two, the better one is the measure of both, and of more the median."""

    def __init__(self, observations: Sequence[Observation], standard: Standard) -> None:
        self._known = {(k.measure, k.kind): k.value for k in standard.known_good}
        self._known_name = standard.known_good_name
        values: dict[tuple[str, str, str | None], list[float]] = defaultdict(list)
        hosts: dict[tuple[str, str], set[str]] = defaultdict(set)
        for found in observations:
            if found.measure.spread and found.kind is not None and found.value is not None:
                group = found.measure.key, found.kind
                values[(*group, found.subject.host)].append(found.value)
                if not found.is_disturbed:
                    values[(*group, None)].append(found.value)
                    hosts[group].add(found.subject.host)
        self._medians = {
            (key, kind, host): statistics.median_high(own)
            for (key, kind, host), own in values.items()
            if len(own if host else hosts[key, kind]) > 1
        }

    def knows(self, found: Observation) -> bool:
        return (found.measure.key, found.kind) in self._known

    def limits_of(self, found: Observation) -> Iterator[Limit]:
        spread, subject = found.measure.spread, found.subject
        if not spread or found.kind is None:
            return
        group = found.measure.key, found.kind
        is_fixed = spread in _FIXED_PERCENT
        percent = _FIXED_PERCENT[spread] if is_fixed else tolerance_of(subject, _SETTINGS[spread])
        references = {"its siblings'": self._medians.get((*group, subject.host))}
        if found.is_disturbed:
            # Only its siblings ran beside the same other work, and not quite alike.
            percent = 100 - (100 - percent) ** 2 / 100
        else:
            references["the fleet's"] = self._medians.get((*group, None))
        references[f"{self._known_name}'s"] = self._known.get(group)
        for whose, value in references.items():
            if value is not None:
                share = f"{100 - percent:.3g}% of " if percent else ""
                yield Limit(value * (1 - percent / 100), f"{share}{whose} {number_text(value)}")
