"""A report in words: the answer, how far to trust it, what went wrong, and where it came from."""

import shlex
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain

from dlmarks.estimates import Estimate, geometric_mean
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.aggregates import Matchup, Span
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell, Source
from dlmarks.report.views.fleet_findings import fleet_answer
from dlmarks.report.views.numbers import span_text
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import version_notes


@dataclass(frozen=True)
class Problem:
    title: str
    facts: dict[str, str]


def ranked_matchups(report: Report) -> list[Matchup]:
    """Each device over its strongest baseline, fastest device first."""

    def speedups(matchup: Matchup) -> dict[Hashable, Estimate]:
        return {(p.cell.software.framework, p.cell.workload): p.speedup for p in matchup.pairs}

    # Judged on the cells that all have; else one lucky cell could outrank a whole table.
    cells = [speedups(matchup) for matchup in report.matchups]
    shared = set.intersection(*map(set, cells)) if cells else set()
    scores = [
        geometric_mean([own[key] for key in own if not shared or key in shared]).value
        for own in cells
    ]
    by_grid: dict[Grid, Matchup] = {}
    for _, matchup in sorted(zip(scores, report.matchups, strict=True), key=lambda pair: pair[0]):
        by_grid.setdefault(matchup.grid, matchup)
    return list(by_grid.values())[::-1]


def answer(report: Report) -> list[str]:
    """The first sentence is the headline."""
    return [*fleet_answer(report), *([] if report.is_fleet_check else _speed_answer(report))]


def _speed_answer(report: Report) -> list[str]:
    """It is about the user's own results, if there are any."""
    timed = [grid for grid in report.grids if grid.counted]
    if not timed:
        others = [cell for grid in report.other_grids for cell in grid.cells if cell.ms]
        names = ", ".join(dict.fromkeys(report.titles[cell.workload.network] for cell in others))
        return [f"Results of {names}." if others else "No case has a verified time."]
    own = [grid for grid in timed if not grid.setting.published] or timed
    is_own = set(own).__contains__
    ranked = ranked_matchups(report)
    top = next(
        chain((m for m in ranked if is_own(m.grid)), (m for m in ranked if is_own(m.baseline))),
        None,
    )
    if not top:
        is_several = any(grid.setting.machine != timed[0].setting.machine for grid in timed)
        alone = ["No speedup over another device could be computed."] if is_several else []
        return [_fastest_framework(own[0], report), *alone]
    sentences = [
        f"{_in_words(top.grid)} is {span_text(top.averaged)} as fast as {_in_words(top.baseline)}."
    ]
    if unclear := sum((s.speedup.low or 2) <= 1 <= (s.speedup.high or 0) for s in top.speedups):
        total = count_of(len(top.speedups), "network")
        sentences.append(f"The difference is within noise in {unclear} of {total}.")
    if version_notes(top.pairs):
        sentences.append("The two ran different software, so this is not hardware alone.")
    return [*sentences, _fastest_framework(top.grid if is_own(top.grid) else top.baseline, report)]


def _in_words(grid: Grid) -> str:
    setting = grid.setting
    details = [
        grid.name if setting.model and grid.name != setting.device else None,
        count_of(setting.cores, "core") if setting.cores else None,
    ]
    return (setting.model or grid.name) + (
        f" ({', '.join(filter(None, details))})" if any(details) else ""
    )


def _fastest_framework(grid: Grid, report: Report) -> str:
    results = [best for best in report.best if best.grid is grid]
    contested = [best for best in results if best.lead]
    if not contested:
        cell = results[0].cell
        assert cell.ms
        return (
            f"{cell.software.title} takes {significant(cell.ms.value)} ms for a batch of "
            f"{report.heading(cell.workload)} on {_in_words(grid)}."
        )
    wins = Counter(best.cell.software for best in contested if not best.tied_with)
    if not wins:
        return f"No framework is clearly the fastest on {_in_words(grid)}."
    most = max(wins.values())
    leaders = [software for software, count in wins.items() if count == most]
    names = " and ".join(grid.rows[software] for software in leaders)
    verb = "is fastest" if len(leaders) == 1 else "are each fastest"
    networks = {best.cell.workload.network for best in contested}
    total = count_of(len(contested), "network" if len(networks) == len(contested) else "case")
    sentence = f"On {_in_words(grid)}, {names} {verb} in {most} of {total}"
    if len(leaders) > 1:
        return f"{sentence}."
    leads = [b.lead for b in contested if b.lead and b.cell.software in leaders and not b.tied_with]
    return f"{sentence}, {span_text(Span.of(leads))} as fast as the runner-up."


def trust(report: Report) -> list[str]:
    cells = report.cells
    statuses = Counter(cell.status for cell in cells)
    sentences = []
    networks = [cell for cell in cells if cell.setting.traits.has_batch]
    if scripts := sum(cell.setting.traits.is_users_own for cell in cells):
        sentences.append(f"Unverified, from scripts: {count_of(scripts, 'cell')}.")
    if measured := sum(bool(cell.run) or cell.status == "verified" for cell in networks):
        verified = sum(cell.status == "verified" for cell in networks)
        sentences.append(
            f"{verified} of {count_of(measured, 'measured cell')} matched a float64 "
            "reference before being timed."
        )
    if statuses["imported"]:
        sentences.append(
            f"Imported, and not verified by dlmarks: {count_of(statuses['imported'], 'cell')}."
        )
    sentences += [
        f"{source.credit}: published figures, from another software generation."
        for source in report.sources
        if source.credit and source.cells
    ]
    if flags := Counter(flag for cell in cells for flag in cell.flags):
        counts = ", ".join(f"{count_of(number, 'cell')} {flag}" for flag, number in flags.items())
        sentences.append(f"Flagged in the tables: {counts}.")
    factors = [cell.ms.factor for cell in cells if cell.ms]
    if known := [factor for factor in factors if factor]:
        widest = significant(100 * (max(known) - 1), 2)
        others = f"; {len(factors) - len(known)} have none" if len(known) < len(factors) else ""
        sentences.append(f"The widest 95% interval of a cell is ±{widest}%{others}.")
    elif factors:
        sentences.append("No cell has an interval, so small differences may be noise.")
    if any(grid.setting.quick for grid in report.grids):
        sentences.append(
            "A quick run uses a tiny batch. It shows that all works, and is not for publishing."
        )
    return sentences


def problems(report: Report) -> list[Problem]:
    found = []
    grids = [*report.grids, *report.other_grids]
    unsupported = Counter(
        (g.name, c.reason) for g in grids for c in g.cells if c.status == "unsupported"
    )
    for grid in grids:
        for cell in grid.cells:
            if cell.status == "unsupported" and cell.run:
                # Nothing went wrong, so one line serves all with the same reason.
                if number := unsupported.pop((grid.name, cell.reason), 0):
                    title = f"unsupported: {count_of(number, 'cell')} on {grid.name}"
                    found.append(Problem(title, {"seen": cell.reason or ""}))
                continue
            facts = {"seen": cell.reason, "cause": cell.cause, "fix": cell.fix}
            facts |= {"log": cell.log, "rerun": cell.rerun}
            if not cell.is_sound and any(facts.values()):
                where = (
                    f"{grid.rows[cell.software]}, {report.heading(cell.workload)} on {grid.name}"
                )
                found.append(
                    Problem(f"{cell.status}: {where}", {k: v for k, v in facts.items() if v})
                )
    return found


def verification_table(report: Report) -> Table:
    headers = ["device", "framework", "verified", "worst logits error", "worst gradient error"]
    table = Table("What verification found", headers, labels=2)
    table.legend.append("Relative L2 errors against PyTorch in float64 on a CPU.")
    for grid in [] if report.is_fleet_check else report.grids:
        for software, label in grid.rows.items():
            cells = [column[software] for column in grid.columns.values() if software in column]
            if any(cell.run for cell in cells):
                verified = sum(cell.status == "verified" for cell in cells)
                entries = [Entry(grid.name), Entry(label), Entry(f"{verified} of {len(cells)}")]
                errors = ([c.logits_error for c in cells], [c.gradient_error for c in cells])
                table.rows.append(Row([*entries, *map(_worst_error, errors)]))
    return table


def _worst_error(errors: list[float | None]) -> Entry:
    known = [error for error in errors if error is not None]
    return Entry(f"{max(known):.1e}") if known else NOTHING


@dataclass(frozen=True)
class Origin:
    """What is known of a source: first what all its cells share, then each stack's own."""

    name: str
    facts: dict[str, str]
    stacks: dict[str, dict[str, str]]
    command: str | None


def origin_of(source: Source) -> Origin:
    manifest = source.manifest
    if not manifest:
        facts = {"credit": source.credit} if source.credit else {"kind": "imported table"}
        return Origin(source.name, facts | {"cells": str(len(source.cells))}, {}, None)
    facts = {
        "started": manifest.created.replace("T", " "),
        "study": f"{manifest.study}, {count_of(manifest.processes, 'process')} a case",
        "dlmarks": manifest.dlmarks_version,
        "host": f"{manifest.host.name}, {count_of(manifest.host.node_cores, 'core')}",
        **{d.name: f"{d.model}, driver {d.driver}" for d in manifest.devices if d.driver},
    }
    stacks = _environments(source.cells)
    first = next(iter(stacks.values()), {})
    shared = {k: v for k, v in first.items() if all(own.get(k) == v for own in stacks.values())}
    own = {
        name: {k: v for k, v in all_.items() if k not in shared} for name, all_ in stacks.items()
    }
    return Origin(source.name, facts | shared, own, _without_out(manifest.command))


def _environments(cells: list[Cell]) -> dict[str, dict[str, str]]:
    stacks: dict[str, dict[str, str]] = {}
    for cell in cells:
        stacks.setdefault(cell.software.stack or cell.software.title, {}).update(cell.environment)
    return stacks


def _without_out(command: str) -> str:
    """With its --out, the command would resume the run instead of repeating it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    follows_out = [False, *(word == "--out" for word in words)]
    kept = (
        word
        for word, is_folder in zip(words, follows_out, strict=False)
        if not is_folder and word.partition("=")[0] != "--out"
    )
    return shlex.join(kept)
