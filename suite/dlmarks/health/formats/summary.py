"""What the terminal and the page both say: the headline, the grid and the criteria."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from dlmarks.health.judging.measures import MEASURES
from dlmarks.health.judging.observations import Outcome
from dlmarks.health.judging.peers import number_text
from dlmarks.health.judging.verdicts import WORST_FIRST, Assessment, Verdict, with_unit, worst
from dlmarks.progress import first_of
from dlmarks.results.health import CHECKS, NODE, Check

_HOSTS_THAT: dict[Outcome, str] = {
    "FAIL": "failed",
    "NOT RUN": "could not be fully tested",
    "WARN": "passed with warnings",
    "PASS": "passed",
}


def headline(assessment: Assessment) -> str:
    outcomes = assessment.host_outcomes
    if len(outcomes) == 1:
        ((host, outcome),) = outcomes.items()
        return f"{host} {_HOSTS_THAT[outcome]}"
    hosts = [host for host, outcome in outcomes.items() if outcome == assessment.outcome]
    words = _HOSTS_THAT[assessment.outcome]
    if len(hosts) == len(outcomes):
        return f"all {len(hosts)} nodes {words}"
    return f"{len(hosts)} of {len(outcomes)} nodes {words} ({first_of(hosts)})"


def tally(assessment: Assessment) -> str:
    counts = Counter(verdict.outcome for verdict in assessment.verdicts)
    parts = ", ".join(
        f"{counts[outcome]:,} {outcome}" for outcome in WORST_FIRST if counts[outcome]
    )
    return f"Verdicts: {parts}"


def problems(assessment: Assessment) -> list[tuple[str, str, Verdict]]:
    """Each with its place and its title. One cause that stopped several checks is told once."""
    alike: dict[object, list[Verdict]] = {}
    for found in assessment.problems:
        alike.setdefault((found.subject.place, found.outcome, found.reason), []).append(found)
    told = []
    for own in alike.values():
        (host, device), measure = own[0].subject.place, own[0].measure
        words: list[str] = [found.measure.check for found in own]
        words += [] if measure.key == "completion" else [measure.title]
        told.append((host if device == NODE else f"{host} {device}", ", ".join(words), own[0]))
    return told


def grid(assessment: Assessment) -> list[tuple[str, Outcome, dict[Check, Outcome | None]]]:
    """The worst nodes first. A check that does not apply to a node has no outcome."""
    checks = assessment.run.order.options.checks
    rows = [
        (
            host,
            assessment.host_outcomes[host],
            {c: worst(v.outcome for v in own if v.measure.check == c) for c in checks},
        )
        for host, own in assessment.by_host.items()
    ]
    return sorted(rows, key=lambda row: WORST_FIRST.index(row[1]))


@dataclass(frozen=True)
class Criterion:
    """One measure, over all the devices of one model."""

    check: Check
    title: str
    model: str
    outcome: Outcome | None
    count: int
    found: str
    limit: str
    source: str
    # Of the device that did worst.
    note: str


def criteria(assessment: Assessment) -> Iterator[Criterion]:
    groups: dict[tuple[Check, str, str], list[Verdict]] = {}
    several = len({d.model for node in assessment.run.nodes for d in node.devices}) > 1
    for found in assessment.findings:
        if found.measure.key in MEASURES:
            model = found.subject.model if several else ""
            groups.setdefault((found.measure.check, found.measure.key, model), []).append(found)
    order = list(MEASURES)
    for key in sorted(groups, key=lambda k: (CHECKS.index(k[0]), order.index(k[1]), k[2])):
        own = groups[key]
        outcome, measure = worst(found.outcome for found in own), own[0].measure
        sign = 1 if measure.has_floor else -1
        weakest = min(
            (found for found in own if found.outcome == outcome),
            key=lambda found: sign * (found.value or 0),
        )
        source = weakest.limit.source if weakest.limit else ""
        yield Criterion(
            *(key[0], measure.title, key[2], outcome, len(own), _span(own)),
            *(weakest.limit_text, source, weakest.note),
        )


def _span(own: list[Verdict]) -> str:
    values = sorted(found.value for found in own if found.value is not None)
    if not values:
        return ""
    lowest, highest = number_text(values[0]), with_unit(values[-1], own[0].measure)
    if lowest == number_text(values[-1]):
        return highest
    middle = f" (median {number_text(statistics.median(values))})" if len(values) > 2 else ""
    return f"{lowest} to {highest}{middle}"
