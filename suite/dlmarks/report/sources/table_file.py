"""From a table file, long or wide, to cells."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from dlmarks.catalog.decoder_costs import facts_of_step
from dlmarks.catalog.lookup import shipped_gpus
from dlmarks.catalog.subject import Facts
from dlmarks.dimensions import DIMENSIONS, NAMES
from dlmarks.errors import DlmarksError, suggestion
from dlmarks.estimates import Estimate
from dlmarks.kind import known_task
from dlmarks.progress import count_of, first_of
from dlmarks.report.cells.cell import Cell, Setting, Software, Source, Workload, device_key
from dlmarks.report.cells.extras import Extras
from dlmarks.report.sources import columns, words
from dlmarks.report.sources.delimited import Delimited, read_delimited, several_tables
from dlmarks.report.sources.fields import Fields, exported_fields, parsed
from dlmarks.report.sources.hints import NO_HINTS, Hints
from dlmarks.report.sources.identity import Identity
from dlmarks.report.sources.numerals import (
    Numerals,
    is_zero,
    plain_number,
    plain_times,
    whole_number,
)
from dlmarks.report.sources.unsaid import UNIT_FLAG, require_complete
from dlmarks.results.records import TIMED, Status
from dlmarks.spreadsheet import unguarded

_NO_RESULT = {"", "-", "--", "\u2013", "\u2014", "n/a", "n.a.", "na", "#n/a", "nan", "none", "null"}
_SUMMARY_ROWS = {"geometricmean", "geometricaverage", "geomean", "mean", "average", "total"}
_STATUSES: dict[str, Status] = {status: status for status in get_args(Status)}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SETTING_FIELDS = [field.name for field in fields(Setting)]
_IN_WORDS = {each.name for each in DIMENSIONS if isinstance(each.default, str)}
_NUMBER = re.compile(r"[\d.,]+")
_SPLIT_THOUSANDS = re.compile(r"\d{1,3},\d{3}(\.\d+)?")


def load_table(path: Path, hints: Hints = NO_HINTS) -> Source:
    return _TableReader(path, read_delimited(path, columns.header_score), hints).read()


class _TableReader:
    def __init__(self, path: Path, table: Delimited, hints: Hints) -> None:
        self._path = path
        self._table = table
        try:
            self._columns = columns.read_header(table, hints)
        except ValueError as error:
            raise DlmarksError(f"{path}:{table.header_line}: {error}") from None
        # Tables may be joined where each row says what it is of.
        repeats = [line for line, row in table.rows if row == table.header]
        if repeats and "device" not in self._columns.fields:
            raise several_tables(path, [table.header_line, *repeats])
        self._assumes_ms = require_complete(path, table, self._columns, hints)
        self._unit = hints.unit or "ms"
        self._defaults = {name: str(value).strip() for name, value in hints.fields.items()}
        self._source = Source(str(path))
        # What was passed over or assumed, and on which lines.
        self._remarks: dict[str, list[int]] = defaultdict(list)
        self._settings: dict[tuple[str | None, ...], Setting] = {}
        self._catalogued = {"cpu", *(gpu.name for gpu in shipped_gpus())}
        self._spellings: dict[str, str] = {}
        times = [index for name, index in self._columns.fields.items() if name in columns.TIMES]
        times += [column.index for column in self._columns.results]
        # Only an export names its networks exactly, and can vouch for a run and a verification.
        self._is_export = "network_title" in self._columns.fields
        # In the wide layout, a row may end after its last result.
        needed = (column.index for column in self._columns.results if not column.network)
        self._last_needed = max([0, *self._columns.fields.values(), *needed])
        self._before_spare = [index for index in times if self._is_spare(index + 1)]
        self._numerals = Numerals(
            (
                (line, words.unit_in_cell(row[i])[0])
                for line, row in table.rows
                for i in times
                if i < len(row)
            ),
            table.delimiter,
        )

    def read(self) -> Source:
        first_seen: dict[tuple[Setting, Software, Workload], tuple[int, Cell]] = {}
        for line, row in self._table.above_header:
            if sum(map(bool, row)) > 2 and any(map(_NUMBER.fullmatch, row)):
                self._remarks["numbers above the header were passed over"].append(line)
        for line, row in self._table.rows:
            try:
                for cell in filter(None, (self._cell(line, f) for f in self._results(line, row))):
                    key = (cell.setting, cell.software, cell.workload)
                    first_line, first = first_seen.setdefault(key, (line, cell))
                    if first is cell:
                        self._source.cells.append(cell)
                    elif first == cell:
                        self._remarks["a repeated result was counted once"].append(line)
                    else:
                        raise ValueError(
                            f"line {first_line} gives another result for {cell.setting.device}, "
                            f"{cell.software.framework}, {cell.workload.network}; if both are "
                            "right, tell them apart with a host, label or version column"
                        )
            except ValueError as error:
                raise DlmarksError(f"{self._path}:{line}: {error}") from None
        if not self._source.cells:
            raise DlmarksError(f"{self._path}:{self._table.header_line}: the table has no results")
        self._add_notes()
        return self._source

    def _is_spare(self, index: int) -> bool:
        """Whether the tail of an unquoted 1,187 could land in this column unnoticed."""
        if self._table.delimiter != "," or index >= len(self._table.header):
            return False
        cells = (row[index] if index < len(row) else "" for _, row in self._table.rows)
        is_unused = self._table.header[index] in self._columns.unused
        return index in self._columns.unnamed or (
            is_unused and not all(map(_NUMBER.fullmatch, cells))
        )

    def _add_notes(self) -> None:
        notes = self._source.notes
        if self._assumes_ms:
            self._source.warnings.append(
                f"{self._path} states no unit, so its numbers were read as milliseconds. If they "
                f"are rates, every speedup is upside down. Say which with {UNIT_FLAG}."
            )
        if self._table.code_page:
            notes.append(
                f"{self._path} is not in Unicode, and was read as {self._table.code_page}. If its "
                "names look wrong, save it as UTF-8."
            )
        if self._columns.unused:
            notes.append(f"{self._path}: columns not used: {', '.join(self._columns.unused)}.")
        for remark, found in self._remarks.items():
            lines = list(dict.fromkeys(found))
            listed = first_of(lines)
            notes.append(f"{self._path}: {remark} on {count_of(len(lines), 'line')} ({listed}).")

    def _results(self, line: int, row: list[str]) -> Iterator[Fields]:
        """One for each column of results."""
        header = self._table.header
        if row == header:
            return
        if row[0].startswith("#") or not any(row[1:]):
            self._remarks["text that is no result was passed over"].append(line)
            return
        if any(row[len(header) :]) or len(row) <= self._last_needed:
            raise ValueError(
                f"it has {len(row)} cells and the header has {len(header)}; a cell that holds "
                f"{self._table.delimiter!r} must be in quotation marks"
            )
        row = row + [""] * (len(header) - len(row))
        for index in self._before_spare:
            if _SPLIT_THOUSANDS.fullmatch(joined := f"{row[index]},{row[index + 1]}"):
                raise ValueError(
                    f"{joined} could be one number or two; put the time in quotation marks"
                )
        if any(row[index] for index in self._columns.unnamed):
            self._remarks["a column with no heading was not used"].append(line)
        given = {name: unguarded(row[i]) for name, i in self._columns.fields.items() if row[i]}
        if not self._is_export:
            given = {k: v for k, v in given.items() if k != "run" and v.lower() not in _NO_RESULT}
        if words.squeezed(given.get("framework") or given.get("device") or row[0]) in _SUMMARY_ROWS:
            self._remarks["a summary row was passed over"].append(line)
            return
        # Others use `mode` for the step.
        if words.squeezed(given.get("mode", "")) in words.STEPS:
            given.setdefault("step", given.pop("mode"))
        for column in self._columns.results:
            yield self._defaults | given | self._result(column, row, given)

    def _result(self, column: columns.ResultColumn, row: list[str], given: Fields) -> Fields:
        """The field `ms` holds the number as it is written, in the `unit`."""
        if column.batch and parsed(given, "batch", whole_number) not in (None, column.batch):
            raise ValueError(f"the batch is {given['batch']}, but the heading says {column.batch}")
        number, unit = words.unit_in_cell(row[column.index] and unguarded(row[column.index]))
        unit = unit or column.unit or self._unit
        batch = column.batch if column.batch_index is None else row[column.batch_index]
        said = {
            "network": column.network,
            "batch": batch,
            "step": column.step,
            "precision": column.precision,
            "ms": None if words.is_rate(unit) and is_zero(number) else number,
            "unit": unit,
        }
        return {name: str(value) for name, value in said.items() if value not in (None, "")}

    def _cell(self, line: int, given: Fields) -> Cell | None:
        for required in ("device", "framework", "network"):
            if required not in given:
                raise ValueError(f"the {required} is empty")
        status = self._status(given)
        if not status:
            self._remarks["a result is missing"].append(line)
            return None
        known = columns.known_networks().get(words.squeezed(given["network"]))
        name = known.name if known and not self._is_export else _folded(given["network"])
        self._source.titles.setdefault(
            name, given.get("network_title", known.title if known else given["network"])
        )
        batch = parsed(given, "batch", whole_number)
        if not batch:
            if not known or "batch" in self._columns.fields:
                raise ValueError(f"the batch size of {name} is not given")
            batch = known.batch
            self._remarks[f"{name} was taken at its usual batch of {batch}"].append(line)
        processes = 0 if given.get("processes") == "0" else parsed(given, "processes", whole_number)
        is_timed, setting = status in TIMED, self._setting(given)
        facts = _facts_of(known.name, setting.sequence, setting.step) if known else Facts()
        macs = parsed(given, "macs", whole_number) or facts.macs
        more = exported_fields(given) if self._is_export else {}
        if known and macs == facts.macs and not self._is_export:
            extras = _extras_of(known.name, setting.step)
            more = {"extras": replace(extras, tokens=facts.tokens) if setting.sequence else extras}

        def time(name: str) -> float | None:
            """A result's unit holds for that result alone."""
            if given.get(name, "").lower() in _NO_RESULT:
                return None
            number, unit = words.unit_in_cell(given[name])
            unit = unit or (given["unit"] if name == "ms" else "ms")
            value = parsed(given | {name: number}, name, self._numerals.positive)
            return value and words.milliseconds(value, unit, batch, facts.tokens)

        return Cell(
            setting=setting,
            software=Software(
                _folded(given["framework"]), *map(given.get, ("version", "stack", "cuda", "cudnn"))
            ),
            workload=Workload(name, batch),
            status=status,
            processes=processes,
            ms=_estimate(given, "ms", processes, time) if is_timed else None,
            forward_ms=_estimate(given, "forward_ms", processes, time) if is_timed else None,
            first_step_ms=time("first_step_ms"),
            parameters=parsed(given, "parameters", whole_number),
            macs=macs,
            logits_error=parsed(given, "logits_error", plain_number),
            gradient_error=parsed(given, "gradient_error", plain_number),
            cpu_steal=parsed(given, "cpu_steal", plain_number),
            reason=given.get("reason"),
            log=given.get("log"),
            rerun=given.get("rerun"),
            run=given.get("run"),
            **more,
        )

    def _status(self, given: Fields) -> Status | None:
        time = given.get("ms", "").lower()
        if time in words.OUT_OF_MEMORY:
            return "out-of-memory"
        has_time = time not in _NO_RESULT
        if "status" not in given:
            return "imported" if has_time else None
        status = _STATUSES.get(given["status"].lower())
        if not status:
            raise ValueError(
                f"unknown status '{given['status']}'; {suggestion(given['status'], _STATUSES)}"
            )
        # Where its time is not its result, a case may have only metrics.
        if has_time != (status in TIMED) and (has_time or self._setting(given).traits.is_timing):
            raise ValueError(
                f"the status is {status}, but there is {'a' if has_time else 'no'} time"
            )
        return "imported" if status == "verified" and not self._is_export else status

    def _setting(self, given: Fields) -> Setting:
        key = tuple(map(given.get, _SETTING_FIELDS))
        if key not in self._settings:
            values: dict[str, Any] = {
                name: given[name] for name in _SETTING_FIELDS if name in given
            }
            for name in {"runtime", *_IN_WORDS} & set(values):
                values[name] = values[name].lower()
            for name, known in (("precision", words.PRECISIONS), ("step", words.STEPS)):
                if name in values:
                    values[name] = known.get(words.squeezed(values[name]), values[name])
            for name in ({"cores", "node_cores", *NAMES} - _IN_WORDS) & set(values):
                is_none = (name, given[name]) == ("loader_workers", "0")
                values[name] = 0 if is_none else parsed(given, name, whole_number)
            known_task(values.get("task", Setting.task))
            if "host" in values and not self._is_export:
                values["host"] = values["host"].lower()
            values["quick"] = parsed(given, "quick", _boolean) or False
            values["device"] = self._spelling(given["device"])
            # In anything but an export, a column of that name is a citation.
            if not self._is_export or "source" not in given:
                values["source"] = self._source.name
            self._settings[key] = Setting(**values)
        return self._settings[key]

    def _spelling(self, name: str) -> str:
        """One card's names are one name, spelt as it first was."""
        plain = _folded(name) if _folded(name) in self._catalogued else name.replace("\xa0", " ")
        return self._spellings.setdefault(name if self._is_export else device_key(name), plain)


def _estimate(
    given: Fields, name: str, processes: int | None, time: Callable[[str], float | None]
) -> Estimate | None:
    names = (name, f"{name}_low", f"{name}_high")
    if given.keys().isdisjoint(names):
        return None
    value, low, high = map(time, names)
    if not (low or high):
        return Estimate(value) if value else None
    if not (value and low and high and low <= value <= high):
        raise ValueError(f"{name} must lie between {name}_low and {name}_high")
    target = parsed(given, "target_percent", plain_number)
    pilot = parsed(given, name.replace("ms", "pilot_ms"), plain_times) or ()
    return Estimate.of_interval(value, low, high, processes, pilot).aimed_at(target)


@lru_cache(maxsize=1024)
def _extras_of(shipped: str, step: str) -> Extras:
    """A table that names a shipped network is taken to mean its layers."""
    return Extras(**Identity(columns.known_networks()[words.squeezed(shipped)]).extras(step))


@lru_cache(maxsize=1024)
def _facts_of(shipped: str, sequence: int | None, step: str) -> Facts:
    network = columns.known_networks()[words.squeezed(shipped)]
    return facts_of_step(network.resolved(sequence), step) if network.tokens else network.facts


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    """Case, full-width letters and a closing full stop do not make another name."""
    return unicodedata.normalize("NFKC", name).lower().rstrip(".") or name


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"'{text}' is neither true nor false")
    return _BOOLEANS[text.lower()]
