"""How each device stands, in sentences: its score, whether that is normal, and its value."""

from collections.abc import Iterator, Sequence

from dlmarks.catalog.lookup import datasheet_of
from dlmarks.catalog.model import names_a_model
from dlmarks.dimensions import CPU
from dlmarks.estimates import Estimate
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis import scores
from dlmarks.report.analysis.differences import disturbances_of
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.normality import Ground, Normality
from dlmarks.report.analysis.scores import Score
from dlmarks.report.cells.conditions import FLAGS
from dlmarks.report.views.value import value_answer

# With more, the table of results says it better.
_MOST_DEVICES = 3
_ADVICE = {
    "another process": FLAGS["shared"][1],
    "power limit": "Check its supply and cables; `nvidia-smi -pl` sets the limit.",
    "heat": "Check its fans and airflow.",
    "slowdown": FLAGS["throttled"][1],
    "busy CPU": FLAGS["busy"][1],
    "link": "Reseat the card, and check its slot.",
}


def standing(report: Report) -> list[str]:
    """Of the devices that dlmarks measured; a CPU that is only their baseline is passed over."""
    if report.focus.is_fleet_check:
        return []
    units = measured_units(report.focus)
    lines: list[str] = []
    for grids in units if len(units) <= _MOST_DEVICES else []:
        name = _name(grids[0]) if units[1:] else None
        judged = [each for each in report.normality if each.grid in grids]
        if all(names_a_model(workload.network) for grid in grids for workload in grid.columns):
            # Whoever times a model of their own has asked for no score, nor for a shrug.
            judged = [each for each in judged if each.grounds]
        else:
            lines.append(_score_line([s for s in report.scores if s.grid in grids], name))
        if telling := [each for each in judged if not each.grid.setting.quick]:
            lines.append(normality_line(min(telling, key=_urgency), name))
    if len(units) > _MOST_DEVICES:
        own = {grid for grids in units for grid in grids}
        slow = [each for each in report.normality if each.grid in own and each.outcome == "slow"]
        lines += [normality_line(each, each.grid.name) for each in slow[:_MOST_DEVICES]]
    return [*dict.fromkeys(lines), *value_answer(report)]


def measured_units(report: Report) -> list[list[Grid]]:
    """The grids of each device."""
    measured = [grid for grid in report.grids if any(cell.run for cell in grid.cells)]
    with_gpu = {name for g in measured if g.setting.device != CPU for name in g.sources}
    units: dict[object, list[Grid]] = {}
    for grid in measured:
        if grid.setting.device != CPU or with_gpu.isdisjoint(grid.sources):
            at = grid.setting
            units.setdefault((at.machine, at.card, at.source), []).append(grid)
    return list(units.values())


def _name(grid: Grid) -> str:
    """What a sweep has added to it is left out."""
    return "/".join(part for part in grid.name.split("/") if "=" not in part) or grid.setting.device


def score_text(value: Estimate) -> str:
    bounds = (
        f"{significant(value.low)} to {significant(value.high)}" if value.low and value.high else ""
    )
    return f"{significant(value.value)} ({bounds or 'one process, so no interval'})"


def _score_line(found: Sequence[Score], name: str | None) -> str:
    subject = f" for {name}" if name else ""
    best = max(
        found, key=lambda s: (s.value.value if s.value else 0, s.grid.setting.work == scores.WORK)
    )
    if not best.value:
        return f"No score{subject}: it needs {best.lacks}."
    flagged = disturbances_of(best.cells)
    return (
        f"Score{subject}: {score_text(best.value)}, where {scores.REFERENCE} has "
        f"{scores.REFERENCE_SCORE} (score version {scores.VERSION})."
    ) + (f" Its times were flagged as {flagged}." if flagged else "")


def _urgency(judged: Normality) -> tuple[int, int]:
    return ("slow", "normal", "unknown").index(judged.outcome), -len(judged.grounds)


def normality_line(judged: Normality, name: str | None = None) -> str:
    setting, hindrance = judged.grid.setting, judged.hindrance
    subject = name or f"this {'CPU' if setting.device == CPU else 'GPU'}"
    opening = subject if name else subject[0].upper() + subject[1:]
    if judged.outcome == "unknown":
        return f"dlmarks cannot tell whether {subject}'s speed is normal: {_missing(judged.grid)}."
    if judged.outcome == "normal":
        line = f"{opening} is in the expected range: it reaches {_findings(judged.grounds)}."
        return line + (f" Even so, {hindrance.seen}." if hindrance else "")
    line = f"{opening} is slower than it should be: it reaches {_findings(judged.shortfalls)}."
    # Data that stays on the GPU never crosses the link.
    if not hindrance or (hindrance.cause == "link" and setting.feed != "host"):
        aside = f", though {hindrance.seen}" if hindrance else ""
        return f"{line} Nothing that was measured explains it{aside}. Try `dlmarks accept`."
    return f"{line} The likeliest cause is that {hindrance.seen}. {_ADVICE[hindrance.cause]}"


def _missing(grid: Grid) -> str:
    if grid.setting.quick:
        return "a quick run is too short"
    no_peers = "the report has no comparable result from another machine"
    if grid.setting.device == CPU:
        return no_peers
    sheet = datasheet_of(grid.setting.model or "")
    if sheet and (sheet.fp32 or sheet.gb_per_s):
        return f"the run measured nothing that its data sheet states, and {no_peers}"
    return f"its data sheet's rates are unknown, and {no_peers}"


def _findings(grounds: Sequence[Ground]) -> str:
    *rest, last = _phrases(grounds)
    return " and ".join(filter(None, [", ".join(rest), last]))


def _phrases(grounds: Sequence[Ground]) -> Iterator[str]:
    whose = "its data sheet's"
    for ground in grounds:
        floor = "" if ground.is_met else f" (at least {ground.least:.0%} is expected)"
        if ground.kind == "peers":
            what = f"the speed of {count_of(ground.peers, 'other device')} of its model"
        else:
            what = f"{whose} {'TFLOP/s' if ground.kind == 'arithmetic' else 'memory bandwidth'}"
            whose = "its"
        yield f"{ground.share:.0%} of {what}{floor}"
