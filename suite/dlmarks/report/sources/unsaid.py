"""What a table leaves unsaid is asked for, all at once, and never guessed."""

import re
from pathlib import Path

from dlmarks.catalog.lookup import shipped_networks
from dlmarks.errors import DlmarksError, suggestion
from dlmarks.report.sources.columns import Columns, ResultColumn, is_known
from dlmarks.report.sources.delimited import Delimited
from dlmarks.report.sources.hints import UNITS, Hints
from dlmarks.report.sources.words import is_rate, unit_in_cell, unit_in_heading

UNIT_FLAG = f"--unit {'|'.join(UNITS)}"


def require_complete(path: Path, table: Delimited, found: Columns, hints: Hints) -> bool:
    """Whether bare numbers are taken for milliseconds, as programs of the first release expect."""
    where, results = f"{path}:{table.header_line}", found.results
    if not results:
        raise DlmarksError(
            f"{where}: there is no column 'ms', nor any other of times or rates",
            fix="use the columns device,framework,network,batch,ms, or device,framework and one "
            "for each network",
        )
    units = {
        unit_in_cell(row[column.index])[1] or column.unit or hints.unit
        for column in results
        for _, row in table.rows
        if column.index < len(row) and any(map(str.isdigit, row[column.index]))
    }
    is_wide = bool(results[0].network)
    # Only a table that names its devices and frameworks gets the defaults.
    is_plain = not table.is_markdown and {"device", "framework"} <= found.fields.keys()
    titles = (cell for _, row in table.above_header for cell in row)
    has_rates = any(map(is_rate, units)) or (
        None in units and any(is_rate(unit_in_heading(title)[1]) for title in titles)
    )
    has_defaults = is_plain and not has_rates
    said = {*found.fields, *hints.fields, *(["network"] if is_wide else [])}
    if has_defaults or all(column.batch or column.batch_index is not None for column in results):
        said.add("batch")
    missing = [name for name in ("device", "framework", "network", "batch") if name not in said]
    flags = [f"--set {name}=VALUE" for name in missing]
    if None in units and not (has_defaults and is_wide and not any(c.step for c in results)):
        missing, flags = [*missing, "unit"], [*flags, UNIT_FLAG]
    if missing:
        near = (
            f"is '{heading}' meant to be the {name}?"
            for heading in (*found.unused, *(table.header[column.index] for column in results))
            for name in missing
            if "did you" in suggestion(heading, [name]) and heading[0].lower() == name[0]
        )
        listed = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
        raise DlmarksError(
            f"{where}: the table does not give the {listed}",
            cause=next(near, None),
            fix=f"give {' '.join(flags)}",
        )
    for column in (column for column in results if column.network and not is_known(column.network)):
        if complaint := _doubt(table.header[column.index], column, hints):
            raise DlmarksError(f"{where}: {complaint}")
    return None in units


def _doubt(heading: str, column: ResultColumn, hints: Hints) -> str | None:
    """A column of prices or years must not pass for the times of an unknown network."""
    name = column.network or ""
    if re.search(r"[(\[]", name):
        return f"the column '{heading}' may have only a batch size or a known unit in brackets"
    if column.batch or hints.unit or "batch" in hints.fields:
        return None
    nearest = suggestion(name, [network.name for network in shipped_networks()])
    return (
        f"the column '{heading}' is no known network ({nearest}); for one of your own, add its "
        f"batch size, as in '{name} (32)', or give {UNIT_FLAG}"
    )
