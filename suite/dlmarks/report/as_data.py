"""A report as JSON and CSV. Scripts rely on these keys: add to them, rename none."""

import csv
import io
import json
from typing import Any

from dlmarks.report.aggregates import Geomean, Speedup
from dlmarks.report.cells import Cell, Setting, Software, Workload
from dlmarks.report.estimates import Estimate
from dlmarks.report.model import Report

FORMAT_VERSION = 1
_LEADING_COLUMNS = ("device", "framework", "network", "batch", "ms", "ms_low", "ms_high", "status")


def report_document(report: Report) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "cells": [_cell(cell) for cell in report.cells],
        "geomeans": [_geomean(mean) for mean in report.geomeans],
        "speedups": [_speedup(speedup) for speedup in report.speedups],
        "not_run": [key.model_dump() for source in report.sources for key in source.not_run],
        "warnings": report.warnings,
    }


def report_json(report: Report) -> str:
    return json.dumps(report_document(report), indent=2)


def report_csv(report: Report) -> str:
    blank = _cell(Cell(Setting(""), Software(""), Workload("", 1), "failed"))
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys([*_LEADING_COLUMNS, *blank]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(_cell, report.cells))
    return text.getvalue().removesuffix("\n")


def _interval(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return {
        name: estimate.value if estimate else None,
        f"{name}_low": estimate.low if estimate else None,
        f"{name}_high": estimate.high if estimate else None,
    }


def _cell(cell: Cell) -> dict[str, Any]:
    return {
        **vars(cell.setting),
        **vars(cell.software),
        **vars(cell.workload),
        "status": cell.status,
        "reason": cell.reason,
        "processes": cell.processes,
        **_interval("ms", cell.ms),
        **_interval("forward_ms", cell.forward_ms),
        "first_step_ms": cell.first_step_ms,
        "parameters": cell.parameters,
        "macs": cell.macs,
        "logits_error": cell.logits_error,
        "gradient_error": cell.gradient_error,
        "cpu_steal": cell.cpu_steal,
        "log": cell.log,
        "rerun": cell.rerun,
    }


def _geomean(mean: Geomean) -> dict[str, Any]:
    return {
        **vars(mean.setting),
        **vars(mean.workload),
        **_interval("ms", mean.ms),
        **_interval("forward_ms", mean.forward_ms),
        "frameworks": mean.frameworks,
    }


def _speedup(speedup: Speedup) -> dict[str, Any]:
    return {
        **vars(speedup.setting),
        **vars(speedup.workload),
        **_interval("speedup", speedup.speedup),
        "frameworks": speedup.frameworks,
        "baseline": vars(speedup.baseline),
    }
