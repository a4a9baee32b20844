"""Verdicts for programs: JSON, and Prometheus' text format."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from dlmarks.health.formats.drain import drain_commands
from dlmarks.health.judging.observations import Outcome
from dlmarks.health.judging.verdicts import Assessment, Verdict

FORMAT_VERSION = 1
_STATUSES: dict[Outcome | None, int] = {"PASS": 0, "WARN": 1, "NOT RUN": 2, "FAIL": 3}
_LEGEND = "0 is PASS, 1 WARN, 2 NOT RUN and 3 FAIL."
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def as_json(assessment: Assessment) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "verdict": assessment.outcome,
        "date": assessment.run.order.created,
        "hosts": assessment.host_outcomes,
        "checks": list(map(_of_verdict, assessment.verdicts)),
        "readings": [_of_reading(found) for found in assessment.findings if not found.outcome],
        "trends": [
            {
                "host": series.subject.host,
                "device": series.subject.name,
                "measure": series.measure.key,
                "is_worse": series.is_worse,
                "values": [{"date": date, "value": value} for date, value in series.points],
            }
            for series in assessment.trends
        ],
        "drain": drain_commands(assessment),
    }
    return json.dumps(document, indent=2)


def _of_reading(found: Verdict) -> dict[str, Any]:
    return {
        "host": found.subject.host,
        "device": found.subject.name,
        "serial": found.subject.serial,
        "check": found.measure.check,
        "measure": found.measure.key,
        "value": found.value,
        "unit": found.measure.unit or None,
        "reason": found.reason,
    }


def _of_verdict(found: Verdict) -> dict[str, Any]:
    return _of_reading(found) | {
        "verdict": found.outcome,
        "limit": found.limit.value if found.limit else None,
        "limit_source": found.limit.source if found.limit else None,
        "advice": found.advice,
    }


def as_prometheus(assessment: Assessment) -> str:
    """With no timestamps on its samples, for which node_exporter would skip the whole file."""
    rows = [(_labels_of(found), found) for found in assessment.findings]
    families: dict[tuple[str, str], Iterable[tuple[Mapping[str, str], float]]] = {
        ("node_status", f"The node's worst verdict: {_LEGEND}"): (
            ({"host": host}, _STATUSES[outcome])
            for host, outcome in assessment.host_outcomes.items()
        ),
        ("check_status", f"One verdict: {_LEGEND}"): (
            (labels, _STATUSES[found.outcome]) for labels, found in rows if found.outcome
        ),
        ("value", "What was measured, in the unit that its measure names."): (
            (labels, found.value) for labels, found in rows if found.value is not None
        ),
        ("limit", "What the value was held against."): (
            (labels, found.limit.value) for labels, found in rows if found.limit
        ),
        ("start_timestamp_seconds", "When the node's examination began."): (
            ({"host": node.host}, datetime.fromisoformat(node.started).timestamp())
            for node in assessment.run.nodes
        ),
    }
    return "\n".join(line for key, samples in families.items() for line in _family(*key, samples))


def _labels_of(found: Verdict) -> dict[str, str]:
    (host, device), measure = found.subject.place, found.measure
    return {"host": host, "device": device, "check": measure.check, "measure": measure.key}


def _family(
    name: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], float]]
) -> Iterator[str]:
    yield f"# HELP dlmarks_accept_{name} {meaning}"
    yield f"# TYPE dlmarks_accept_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"dlmarks_accept_{name}{{{pairs}}} {value!r}"
