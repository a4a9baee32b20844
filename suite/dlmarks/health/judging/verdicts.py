"""Holding each observation against the strictest of its limits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dlmarks.errors import DlmarksError
from dlmarks.health.judging import trend
from dlmarks.health.judging.measures import KNOWN_GOOD, Measure, completion_of
from dlmarks.health.judging.observations import Limit, Observation, Outcome, Place, Subject
from dlmarks.health.judging.observing import observe
from dlmarks.health.judging.peers import Peers, known_values, number_text
from dlmarks.results.health import CHECKS, NODE, KnownValue, Standard
from dlmarks.results.health_folder import HealthRun

WORST_FIRST: tuple[Outcome, ...] = ("FAIL", "NOT RUN", "WARN", "PASS")


@dataclass(frozen=True)
class Verdict:
    subject: Subject
    measure: Measure
    # None for a reading that nothing could be held against.
    outcome: Outcome | None
    value: float | None
    limit: Limit | None
    note: str
    advice: str | None

    @property
    def value_text(self) -> str:
        return "" if self.value is None else with_unit(self.value, self.measure)

    @property
    def limit_text(self) -> str:
        if not self.limit:
            return ""
        side = "at least" if self.measure.has_floor else "at most"
        return f"{side} {number_text(self.limit.value)}"

    @property
    def reason(self) -> str:
        return f"{self.measure.title}: {self.details}"

    @property
    def details(self) -> str:
        found = self.value_text
        if self.limit:
            found += f", and must be {self.limit_text} ({self.limit.source})"
        return "; ".join(filter(None, [found, self.note]))


def with_unit(value: float, measure: Measure) -> str:
    """A count's title says what it counts."""
    is_count = re.fullmatch(r"[a-zA-Z]+s", measure.unit) and measure.unit != "lanes"
    return number_text(value) + ("" if is_count or not measure.unit else f" {measure.unit}")


def worst(outcomes: Iterable[Outcome | None]) -> Outcome | None:
    return min(filter(None, outcomes), key=WORST_FIRST.index, default=None)


def natural(name: str) -> list[tuple[str, int]]:
    """Sorts gpu2 before gpu10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]


@dataclass(frozen=True)
class Assessment:
    # The oldest first. The verdicts are on the last.
    runs: Sequence[HealthRun]
    standard: Standard
    # By host, check and device.
    findings: Sequence[Verdict]
    trends: Sequence[trend.Series]

    @property
    def run(self) -> HealthRun:
        return self.runs[-1]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [found for found in self.findings if found.outcome]

    @cached_property
    def problems(self) -> list[Verdict]:
        """The worst first."""
        return [v for outcome in WORST_FIRST[:-1] for v in self.verdicts if v.outcome == outcome]

    @cached_property
    def by_host(self) -> dict[str, list[Verdict]]:
        hosts: dict[str, list[Verdict]] = {}
        for found in self.findings:
            hosts.setdefault(found.subject.host, []).append(found)
        return hosts

    @cached_property
    def host_outcomes(self) -> dict[str, Outcome]:
        return {h: worst(v.outcome for v in own) or "NOT RUN" for h, own in self.by_host.items()}

    @property
    def outcome(self) -> Outcome:
        return worst(self.host_outcomes.values()) or "NOT RUN"


def assess(runs: Sequence[HealthRun], standard: Standard) -> Assessment:
    runs = sorted(runs, key=lambda run: run.order.created)
    dated = [(run.order.created, observe(run, standard)) for run in runs]
    trends, observations = trend.series_of(dated), dated[-1][1]
    peers = Peers(observations, standard)
    pairs = [(found, _judged(found, peers.limits_of(found))) for found in observations]
    findings = list(_excused(pairs))
    findings += [_judged(found, ()) for found in trend.observations_of(trends)]
    findings += [_judged(found, ()) for found in _gaps(runs[-1], standard, pairs, peers)]
    findings.sort(key=_order)
    return Assessment(runs, standard, findings, trends)


def _order(found: Verdict) -> tuple[object, ...]:
    host, name = found.subject.place
    return natural(host), host, CHECKS.index(found.measure.check), name != NODE, natural(name)


def _judged(found: Observation, of_peers: Iterable[Limit]) -> Verdict:
    value, measure, outcome, limit = found.value, found.measure, found.outcome, None
    if not outcome and value is not None:
        sign = 1 if measure.has_floor else -1
        limits = [*filter(None, [found.limit]), *of_peers]
        broken = [limit for limit in limits if sign * value < sign * limit.value]
        # A site's own count says what is meant, though the node's peers have more.
        if measure.spread in ("none", "slight") and measure.setting in found.subject.settings:
            limits, broken = limits[:1], [limit for limit in broken if limit is found.limit]
        limit = max(
            broken or limits,
            key=lambda limit: (bool(broken) and limit.outcome == "FAIL", sign * limit.value),
            default=None,
        )
        outcome = (limit.outcome if broken else "PASS") if limit else None
    notes = [found.note, "other processes were using its cores" if found.is_disturbed else ""]
    advice = None if outcome in (None, "PASS") else found.advice or measure.advice
    note = "; ".join(filter(None, notes))
    return Verdict(found.subject, measure, outcome, value, limit, note, advice)


def _excused(pairs: Sequence[tuple[Observation, Verdict]]) -> Iterator[Verdict]:
    """One that was only ever measured with slow partners has not been measured."""
    partners: dict[tuple[str, Place], tuple[Place, ...]] = {
        (found.measure.key, found.subject.place): found.partners
        for found, verdict in pairs
        if verdict.outcome == "FAIL"
    }

    def is_proved_slow(key: str, place: Place) -> bool:
        own = partners.get((key, place))
        return own is not None and (not own or any((key, p) not in partners for p in own))

    for found, verdict in pairs:
        key = found.measure.key
        if (
            verdict.outcome == "FAIL"
            and found.partners
            and all(is_proved_slow(key, place) for place in found.partners)
        ):
            note = f"all its partners were slow; {verdict.note}"
            yield replace(verdict, outcome="NOT RUN", note=note, advice="Test it without them.")
        else:
            yield verdict


def _gaps(
    run: HealthRun, standard: Standard, pairs: Sequence[tuple[Observation, Verdict]], peers: Peers
) -> Iterator[Observation]:
    """A node of which nothing was judged has not passed, nor one unlike the known-good run."""
    judged = {verdict.subject.host for _, verdict in pairs if verdict.outcome}
    known = {found.subject.host for found, _ in pairs if peers.knows(found)}
    for record in run.nodes:
        whole = Subject(record.host, NODE, "", record.on_gpus, {})
        if record.host not in judged:
            why = "nothing of the chosen checks can be judged on this node"
            yield whole.gets(completion_of(run.order.options.checks[0]), "NOT RUN", why)
        elif standard.known_good_name and record.host not in known:
            why = f"{standard.known_good_name} has nothing to hold this node against"
            yield whole.gets(KNOWN_GOOD, "NOT RUN", why, advice=KNOWN_GOOD.advice)


def values_of_good_run(run: HealthRun) -> list[KnownValue]:
    values = known_values(observe(run, Standard()))
    if not values:
        raise DlmarksError(f"{run.name} has no values to hold another run against")
    return values
