"""A fleet check in words."""

from collections import Counter

from dlmarks.dimensions import phrases_of
from dlmarks.progress import count_of, first_of
from dlmarks.report.analysis.differences import in_brief
from dlmarks.report.analysis.fleet import LEAST_FOR_OUTLIERS, Fleet, Standing, unit_name
from dlmarks.report.analysis.model import Report


def fleet_answer(report: Report) -> list[str]:
    sentences = []
    if report.verdicts:
        counts = Counter(verdict.outcome for verdict in report.verdicts)
        listed = ", ".join(f"{counts[o]} {o}" for o in ("PASS", "FAIL", "NOT RUN") if counts[o])
        sentences.append(f"Acceptance test: {listed}.")
        if others := dict.fromkeys(text for v in report.verdicts for text in v.differences):
            sentences.append(f"Not like for like: {in_brief(list(others))}.")
    for fleet in report.fleets:
        scored = [standing for standing in fleet.standings if standing.score]
        outliers = [standing for standing in scored if standing.is_outlier]
        among = f"Of {len(scored)} {fleet_title(fleet)}"
        if outliers:
            verb = "stand" if outliers[1:] else "stands"
            named = first_of([_with_score(outlier) for outlier in outliers], limit=10)
            sentences.append(f"{among}, {len(outliers)} {verb} out as slow: {named}.")
        elif len(scored) >= LEAST_FOR_OUTLIERS:
            sentences.append(f"{among}, none stands out as slow.")
        elif report.is_fleet_check:
            sentences.append(f"{among}, the slowest is {_with_score(scored[0])}.")
    return sentences


def _with_score(standing: Standing) -> str:
    facts = "; ".join([f"{standing.score:.0%} of the median", *standing.differences])
    return f"{unit_name(standing.grid.setting)} ({facts})"


def fleet_title(fleet: Fleet) -> str:
    setting = fleet.setting
    details = [
        setting.label,
        None if setting.traits.is_averaged else setting.traits.title.lower(),
        count_of(setting.threads, "thread") if setting.threads else None,
        *phrases_of(setting, "threads"),
    ]
    units = "GPUs" if fleet.standings[0].grid.setting.card else "nodes"
    return ", ".join(filter(None, [f"{setting.device} {units}", *details]))
