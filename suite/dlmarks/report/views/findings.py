"""A report in words: the answer, how far to trust it, what went wrong, and where it came from."""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.aggregates import Matchup, Span, match_up
from dlmarks.report.analysis.differences import METHOD, differences, disturbances_of, in_brief
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.laggards import LAG_LIMIT
from dlmarks.report.analysis.language import tokens_per_second
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.ranking import fastest_first, over_strongest_baselines
from dlmarks.report.analysis.real_data import real_data_answer
from dlmarks.report.cells.cell import Cell, Source
from dlmarks.report.views.fleet_findings import fleet_answer
from dlmarks.report.views.numbers import span_text
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import version_notes

_UNRANKED_SHOWN = 3
_VERBS = {"forward": "infers", "prefill": "reads a prompt", "decode": "decodes"}


@dataclass(frozen=True)
class Problem:
    title: str
    facts: dict[str, str]


def ranked_matchups(report: Report) -> list[Matchup]:
    """Each device over its strongest baseline; the fastest first, if they can be ranked."""
    matchups = over_strongest_baselines(report.matchups)
    return fastest_first(matchups) or matchups


def answer(report: Report) -> list[str]:
    """The first sentence is the headline."""
    return [*fleet_answer(report), *([] if report.is_fleet_check else _speed_answer(report))]


def _speed_answer(report: Report) -> list[str]:
    """It is about the user's own results, if there are any."""
    timed = [grid for grid in report.grids if grid.counted]
    if not timed and (sentences := real_data_answer(report.cells, report.titles)):
        return sentences
    if not timed:
        others = [cell for grid in report.other_grids for cell in grid.cells if cell.ms]
        names = ", ".join(dict.fromkeys(report.titles[cell.workload.network] for cell in others))
        return [f"Results of {names}." if others else "No case has a verified time."]
    own = [grid for grid in timed if not grid.setting.published] or timed
    is_own = set(own).__contains__
    matchups = over_strongest_baselines(report.matchups)
    rivals = [m for m in matchups if is_own(m.grid)] or [m for m in matchups if is_own(m.baseline)]
    if not rivals and (duel := _fastest_two(own)):
        return _speedup(duel)
    if not rivals:
        is_several = any(grid.setting.machine != timed[0].setting.machine for grid in timed)
        alone = ["No speedup over another device could be computed."] if is_several else []
        opening = _tokens_a_second(own, report) or [_fastest_framework(own[0], report)]
        return [*opening, *_disturbed(own[0].cells), *alone]
    if not (ranked := fastest_first(rivals)):
        each = (sentence for m in rivals[:_UNRANKED_SHOWN] for sentence in _speedup(m))
        return ["No device can be called the fastest, since they did not run the same work.", *each]
    top = ranked[0]
    sentences = _speedup(top)
    if len({m.baseline for m in ranked if m.grid.setting.work == top.grid.setting.work}) > 1:
        sentences.append(
            "It has the shortest times on the cases that all devices ran. Their baselines differ, "
            "so their speedups do not rank them."
        )
    return [*sentences, _fastest_framework(top.grid if is_own(top.grid) else top.baseline, report)]


def _fastest_two(grids: list[Grid]) -> Matchup | None:
    """With no baseline, the fastest machine that dlmarks measured is held against the next."""
    measured = (grid for grid in grids if any(cell.run for cell in grid.cells))
    alike = (grid for grid in measured if grid.setting.work == grids[0].setting.work)
    ranked = fastest_first([own for grid in alike if (own := match_up(grid, grid))]) or []
    others = (m.grid for m in ranked if m.grid.setting.machine != ranked[0].grid.setting.machine)
    second = next(others, None)
    return match_up(ranked[0].grid, second) if second else None


def _tokens_a_second(grids: list[Grid], report: Report) -> list[str]:
    """For each step of a language model, the fastest framework on its first case."""
    sentences: dict[str, str] = {}
    for best in (best for best in report.best if best.grid in grids):
        cell, setting = best.cell, best.grid.setting
        if cell.ms and setting.sequence and (rate := tokens_per_second(cell.ms, cell)):
            where = "" if sentences else f" on {setting.model or best.grid.name}"
            sentences.setdefault(
                verb := _VERBS.get(setting.step, "trains"),
                f"{report.titles[cell.workload.network]} {verb} at {significant(rate)} tokens/s"
                f"{where}, at batch {cell.workload.batch} in {cell.software.title}.",
            )
    return list(sentences.values()) if all(grid.setting.sequence for grid in grids) else []


def _speedup(matchup: Matchup) -> list[str]:
    """With all that qualifies it."""
    ours, theirs, speedups = matchup.grid, matchup.baseline, matchup.speedups
    sentences = [
        f"{_in_words(ours)} is {span_text(matchup.averaged)} as fast as {_in_words(theirs)}."
    ]
    if matchup.has_choice:
        best = span_text(matchup.best_against_best)
        sentences.append(f"With the best framework on each side, it is {best} as fast.")
    if slow := sum(bool(theirs.lag_of(pair.baseline)) for pair in matchup.pairs):
        sentences.append(
            f"In {slow} of {count_of(len(matchup.pairs), 'case')}, the baseline ran a framework "
            f"more than {LAG_LIMIT} times as slow as its best one, which inflates the speedup."
        )
    if unclear := sum((s.speedup.low or 2) <= 1 <= (s.speedup.high or 0) for s in speedups):
        total = count_of(len(speedups), "network")
        sentences.append(f"The difference is within noise in {unclear} of {total}.")
    if version_notes(matchup.pairs):
        sentences.append("The two ran different software, so this is not hardware alone.")
    pairs = [(pair.cell, pair.baseline) for pair in matchup.pairs]
    if others := differences(pairs, only=METHOD):
        listed = in_brief([f"{each.what} ({each.old} against {each.new})" for each in others])
        sentences.append(f"They also differ in {listed}.")
    return [*sentences, *_disturbed(chain.from_iterable(pairs))]


def _disturbed(cells: Iterable[Cell]) -> list[str]:
    words = disturbances_of(cells)
    return [f"This rests on times that were flagged as {words}."] if words else []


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
    where = (
        f"in {most} of {total}"
        if contested[1:]
        else f"for {report.heading(contested[0].cell.workload)}"
    )
    sentence = f"On {_in_words(grid)}, {names} {verb} {where}"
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
    if own := sum(cell.extras.reference == "own" for cell in networks):
        sentences.append(f"For {count_of(own, 'cell')}, that reference is the model's own code.")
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
    factors += [
        data.seconds_to_target_high / data.seconds_to_target
        for data in (cell.real_data for cell in cells)
        if data.seconds_to_target and data.seconds_to_target_high
    ]
    if known := [factor for factor in factors if factor]:
        widest = significant(100 * (max(known) - 1), 2)
        others = f"; {len(factors) - len(known)} have none" if len(known) < len(factors) else ""
        sentences.append(f"The widest 95% interval of a cell is ±{widest}%{others}.")
    elif factors:
        sentences.append("No cell has an interval, so small differences may be noise.")
    if any(cell.setting.quick and cell.real_data.seeds_on_target is not None for cell in cells):
        sentences.append("A quick training is one short epoch, with a lower target.")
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
    if any(cell.extras.reference == "own" for cell in report.cells):
        table.legend.append("A model is held against itself in float64, in its own framework.")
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
        kind = f"shared file of {source.shared_on}" if source.shared_on else "imported table"
        facts = {"credit": source.credit} if source.credit else {"kind": kind}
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
