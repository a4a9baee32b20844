"""A report as JSON and CSV. Scripts rely on these keys: add to them, rename none."""

import io
import json
from collections.abc import Callable, Iterable, Iterator

from dlmarks import json_keys
from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate
from dlmarks.json_keys import Fields
from dlmarks.report.analysis.aggregates import Span
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.language import tokens_per_joule, tokens_per_second, utilisation
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.scores import VERSION as SCORE_VERSION
from dlmarks.report.analysis.value import samples_per_joule
from dlmarks.report.cells.cell import (
    Cell,
    effective_tflops,
    gigabytes_per_second,
    samples_per_second,
    share_of_ceiling,
    training_seconds,
)
from dlmarks.report.views.ranks import rank_sweeps
from dlmarks.report.views.standing import normality_line
from dlmarks.report.views.threads import over_best_cpu, sweeps
from dlmarks.spreadsheet import csv_text

FORMAT_VERSION = 1
_LEADING_COLUMNS = ("device", "framework", "network", "batch", "ms", "ms_low", "ms_high")


def report_document(report: Report) -> Fields:
    document = _lazy_document(report)
    return document | {name: list(document[name]) for name in DATA_TABLES}


def _lazy_document(report: Report) -> Fields:
    return {
        "format_version": FORMAT_VERSION,
        **{name: rows(report) for name, rows in DATA_TABLES.items()},
        "not_run": [key.model_dump() for source in report.sources for key in source.not_run],
        "sources": [{"name": source.name, "credit": source.credit} for source in report.sources],
        "warnings": report.warnings,
        "notes": report.notes,
    }


def json_text(document: Fields) -> str:
    """One entry a line: easy to read and to grep, and much faster to write than indented JSON."""
    text = io.StringIO()
    for position, (key, value) in enumerate(document.items()):
        text.write(f'{"," if position else "{"}\n "{key}": ')
        if isinstance(value, list | Iterator):
            text.write("[")
            text.writelines(
                f"{',' if n else ''}\n  {json.dumps(entry)}" for n, entry in enumerate(value)
            )
            text.write("]")
        else:
            text.write(json.dumps(value))
    text.write("\n}")
    return text.getvalue()


def report_json(report: Report) -> str:
    return json_text(_lazy_document(report))


def report_csv(report: Report, table: str = "cells") -> str:
    rows = list(DATA_TABLES[table](report))
    if not rows:
        fix = "give each device a --price" if table == "value" else None
        raise DlmarksError(f"this report has no {table}", cause=" ".join(report.notes), fix=fix)
    names = list(rows[0])
    leading = [name for name in _LEADING_COLUMNS if name in names]
    return csv_text(list(dict.fromkeys([*leading, *names])), rows)


def interval_fields(name: str, estimate: Estimate | None) -> Fields:
    return {
        name: estimate.value if estimate else None,
        f"{name}_low": estimate.low if estimate else None,
        f"{name}_high": estimate.high if estimate else None,
    }


def _time_fields(ms: Estimate | None, cell: Cell) -> Fields:
    rate = samples_per_second(ms, cell.workload) if ms and cell.setting.traits.has_batch else None
    return {
        **interval_fields("ms", ms),
        "samples_per_s": rate,
        "words_per_s": tokens_per_second(ms, cell) if ms else None,
        "tflops": effective_tflops(ms, cell) if ms else None,
    }


def _grid_fields(grid: Grid) -> Fields:
    return {**json_keys.of_setting(grid.setting), "name": grid.name}


def _baseline_fields(baseline: Grid) -> Fields:
    setting = baseline.setting
    return {
        "baseline": baseline.name,
        "baseline_cores": setting.cores,
        "baseline_node_cores": setting.node_cores,
    }


def _flags(cells: Iterable[Cell]) -> str:
    return " ".join(dict.fromkeys(flag for cell in cells for flag in cell.flags))


def _pilot(ms: Estimate | None) -> str | None:
    """So that means of an export have the intervals of the run's own."""
    return " ".join(map(repr, ms.pilot)) if ms and ms.pilot else None


def _cells(report: Report) -> Iterator[Fields]:
    lags = {id(cell): grid.lag_of(cell) for grid in report.grids for cell in grid.cells}
    for cell in report.cells:
        lag = lags.get(id(cell))
        yield {
            **json_keys.of_cell_key(cell),
            "network_title": report.titles[cell.workload.network],
            "status": cell.status,
            "reason": cell.reason,
            "processes": cell.processes,
            **_time_fields(cell.ms, cell),
            **interval_fields("forward_ms", cell.forward_ms),
            "first_step_ms": cell.first_step_ms,
            "parameters": cell.parameters,
            "macs": cell.macs,
            "logits_error": cell.logits_error,
            "gradient_error": cell.gradient_error,
            "cpu_steal": cell.cpu_steal,
            "run": cell.run,
            "log": cell.log,
            "rerun": cell.rerun,
            "cause": cell.cause,
            "fix": cell.fix,
            "flags": _flags([cell]),
            "flag_reason": cell.flag_reason,
            **json_keys.of_readings(cell.readings),
            **json_keys.of_extras(cell.extras),
            "training_s": training_seconds(cell),
            "gb_per_s": gigabytes_per_second(cell),
            "share_of_ceiling": share_of_ceiling(cell),
            "pilot_ms": _pilot(cell.ms),
            "forward_pilot_ms": _pilot(cell.forward_ms),
            "lag": lag.factor if lag else None,
            "lag_cause": lag.cause if lag else None,
            **_language_fields(cell),
            **json_keys.of_real_data(cell.real_data),
            "samples_per_joule": samples_per_joule([cell])
            if cell.setting.traits.has_batch
            else None,
        }


def _language_fields(cell: Cell) -> Fields:
    share = utilisation(cell)
    used, decodes = share.value if share else None, cell.setting.step == "decode"
    return {
        "tokens_per_second": tokens_per_second(cell.ms, cell) if cell.ms else None,
        "tokens_per_joule": tokens_per_joule(cell),
        "mfu": None if decodes else used,
        "bandwidth_utilisation": used if decodes else None,
        "peak_source": share.peak if share else None,
    }


def _geomeans(report: Report) -> Iterator[Fields]:
    for mean in report.geomeans:
        yield {
            **_grid_fields(mean.grid),
            **json_keys.of_workload(mean.workload),
            **_time_fields(mean.ms, mean.cells[0]),
            **interval_fields("forward_ms", mean.forward_ms),
            "frameworks": mean.frameworks,
            "flags": _flags(mean.cells),
            "tokens_per_second": tokens_per_second(mean.ms, mean.cells[0]),
            "samples_per_joule": samples_per_joule(mean.cells),
        }


def _speedups(report: Report) -> Iterator[Fields]:
    for speedup in report.speedups:
        best = speedup.best
        yield {
            **_grid_fields(speedup.grid),
            **json_keys.of_workload(speedup.workload),
            **interval_fields("speedup", speedup.speedup),
            "frameworks": speedup.frameworks,
            **_baseline_fields(speedup.baseline),
            "across_versions": any(pair.is_across_versions for pair in speedup.pairs),
            "flags": _flags(c for pair in speedup.pairs for c in (pair.cell, pair.baseline)),
            **interval_fields("best_speedup", best.speedup if best else None),
            "best_framework": best.cell.software.framework if best else None,
            "best_baseline_framework": best.baseline.software.framework if best else None,
        }


def _ranges(report: Report) -> Iterator[Fields]:
    for matchup in report.matchups:
        spans: list[tuple[str, str | None, Span]] = [
            ("averaged", None, matchup.averaged),
            ("all-pairs", None, matchup.over_all_pairs),
            *(("framework", name, span) for name, span in matchup.by_framework.items()),
        ]
        across = {p.cell.software.framework for p in matchup.pairs if p.is_across_versions}
        for kind, framework, span in spans:
            yield {
                **_grid_fields(matchup.grid),
                "kind": kind,
                "framework": framework,
                **interval_fields("min", span.lowest),
                **interval_fields("max", span.highest),
                **_baseline_fields(matchup.baseline),
                "across_versions": framework in across if framework else bool(across),
                "flags": _flags(
                    cell
                    for pair in matchup.pairs
                    if framework in (None, pair.cell.software.framework)
                    for cell in (pair.cell, pair.baseline)
                ),
            }


def _best(report: Report) -> Iterator[Fields]:
    for best in report.best:
        yield {
            **json_keys.of_cell_key(best.cell),
            "name": best.grid.name,
            **_time_fields(best.cell.ms, best.cell),
            "tied_with": best.grid.rows[best.tied_with.software] if best.tied_with else None,
            "flags": _flags([best.cell]),
        }


def _scaling(report: Report) -> Iterator[Fields]:
    for scaling in (scaling for sweep in sweeps(report) for scaling in sweep):
        yield {
            **json_keys.of_cell_key(scaling.cell),
            "base_threads": scaling.base.setting.threads,
            **interval_fields("speedup", scaling.speedup),
            **interval_fields("efficiency", scaling.efficiency),
            "flags": _flags([scaling.cell, scaling.base]),
        }


def _rank_scaling(report: Report) -> Iterator[Fields]:
    for scaling in (scaling for sweep in rank_sweeps(report) for scaling in sweep):
        yield {
            **json_keys.of_cell_key(scaling.cell),
            "scaling": scaling.kind,
            "base_ranks": scaling.base.setting.ranks if scaling.base else None,
            **interval_fields("speedup", scaling.speedup),
            **interval_fields("efficiency", scaling.efficiency),
            "communication_share": scaling.cell.extras.communication_share,
            "flags": _flags([scaling.cell, scaling.base or scaling.cell]),
        }


def _over_best_cpu(report: Report) -> Iterator[Fields]:
    for _, pair in over_best_cpu(report):
        yield {
            **json_keys.of_cell_key(pair.cell),
            "baseline_threads": pair.baseline.setting.threads,
            **interval_fields("speedup", pair.speedup),
            "flags": _flags([pair.cell, pair.baseline]),
        }


def _metrics(report: Report) -> Iterator[Fields]:
    for cell in report.cells:
        for metric in cell.metrics:
            yield {
                **json_keys.of_cell_key(cell),
                "status": cell.status,
                **json_keys.of_metric(metric),
                "flags": _flags([cell]),
            }


def _learning_curves(report: Report) -> Iterator[Fields]:
    for cell in report.cells:
        for learning in cell.learnings:
            for test in learning.tests:
                yield {
                    **json_keys.of_cell_key(cell),
                    "seed": learning.seed,
                    "steps": test.step,
                    "epochs": test.epoch,
                    "seconds": test.seconds,
                    "joules": test.energy_j,
                    "loss": test.loss,
                    "accuracy": test.accuracy,
                    "perplexity": test.perplexity,
                }


def _fleet(report: Report) -> Iterator[Fields]:
    for fleet in report.fleets:
        for rank, standing in enumerate(reversed(fleet.standings), start=1):
            yield {
                **_grid_fields(standing.grid),
                "rank": rank,
                "score": standing.score,
                "z": standing.z,
                "outlier": standing.is_outlier,
                "differences": "; ".join(standing.differences),
            }


def _acceptance(report: Report) -> Iterator[Fields]:
    for verdict in report.verdicts:
        yield {
            "host": verdict.host,
            "card": verdict.card,
            "outcome": verdict.outcome,
            "ratio": verdict.ratio,
            "reasons": "; ".join(verdict.reasons),
            "differences": "; ".join(verdict.differences),
        }


def _scores(report: Report) -> Iterator[Fields]:
    for score in (score for score in report.scores if score.value):
        yield {
            **_grid_fields(score.grid),
            **interval_fields("score", score.value),
            "version": SCORE_VERSION,
            "flags": _flags(score.cells),
        }


def _unscored(report: Report) -> Iterator[Fields]:
    for score in (score for score in report.scores if not score.value):
        yield {**_grid_fields(score.grid), "lacks": score.lacks}


def _normality(report: Report) -> Iterator[Fields]:
    for judged in report.normality:
        grounds = {ground.kind: ground for ground in judged.grounds}
        shares = {kind: ground.share for kind, ground in grounds.items()}
        yield {
            **_grid_fields(judged.grid),
            "outcome": judged.outcome,
            "share_of_datasheet_tflops": shares.get("arithmetic"),
            "share_of_datasheet_gb_per_s": shares.get("memory"),
            "share_of_peers": shares.get("peers"),
            "peers": grounds["peers"].peers if "peers" in grounds else 0,
            "hindrance": judged.hindrance.cause if judged.hindrance else None,
            "sentence": normality_line(judged),
        }


def _value(report: Report) -> Iterator[Fields]:
    for value in (value for values in report.values for value in values):
        is_hourly, worth = bool(value.price and value.price.is_hourly), value.for_the_money
        yield {
            **_grid_fields(value.grid),
            "cases": len(value.cells),
            **interval_fields("samples_per_s", value.samples_per_s),
            "samples_per_joule": samples_per_joule(value.cells),
            "price": None if is_hourly else value.cost,
            "price_per_hour": value.cost if is_hourly else None,
            **interval_fields("samples_per_s_per_1000", None if is_hourly else worth),
            **interval_fields("samples_per_unit_of_money", worth if is_hourly else None),
            "flags": _flags(value.cells),
        }


DATA_TABLES: dict[str, Callable[[Report], Iterator[Fields]]] = {
    "cells": _cells,
    "geomeans": _geomeans,
    "speedups": _speedups,
    "ranges": _ranges,
    "best": _best,
    "scaling": _scaling,
    "rank_scaling": _rank_scaling,
    "over_best_cpu": _over_best_cpu,
    "metrics": _metrics,
    "fleet": _fleet,
    "acceptance": _acceptance,
    "learning_curves": _learning_curves,
    "scores": _scores,
    "unscored": _unscored,
    "normality": _normality,
    "value": _value,
}
