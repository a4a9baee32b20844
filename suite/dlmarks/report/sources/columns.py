"""What a table's header says: which column holds which field, or which result."""

import re
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache

from dlmarks.catalog.graph import Network
from dlmarks.catalog.lookup import shipped_networks
from dlmarks.report.cells.cell import Setting, Software
from dlmarks.report.cells.conditions import Readings
from dlmarks.report.cells.extras import Extras
from dlmarks.report.cells.real_data import RealData
from dlmarks.report.sources.delimited import Delimited
from dlmarks.report.sources.hints import NO_HINTS, Hints
from dlmarks.report.sources.words import OUT_OF_MEMORY, PRECISIONS, STEPS, squeezed, unit_in_heading

TIMES = (
    "ms",
    "ms_low",
    "ms_high",
    "forward_ms",
    "forward_ms_low",
    "forward_ms_high",
    "first_step_ms",
)
_FIELDS = (
    *(field.name for field in (*fields(Setting), *fields(Software))),
    *TIMES,
    *("network", "network_title", "batch", "status", "reason", "processes", "parameters", "macs"),
    *("logits_error", "gradient_error", "cpu_steal", "log", "rerun", "run"),
    # Written by the CSV export, and computed afresh on reading.
    "tflops",
)
# Another table may have columns of these names that mean something else.
_ONLY_IN_EXPORTS = (
    *(field.name for field in (*fields(Readings), *fields(Extras), *fields(RealData))),
    *(
        "task",
        "card",
        "pool",
        "nodes",
        "cause",
        "fix",
        "flags",
        "flag_reason",
        "samples_per_s",
        "words_per_s",
        "training_s",
        "gb_per_s",
        "share_of_ceiling",
        "pilot_ms",
        "forward_pilot_ms",
        "lag",
        "lag_cause",
        *("tokens_per_second", "tokens_per_joule", "mfu", "bandwidth_utilisation", "peak_source"),
    ),
)
_SYNONYMS = {
    "device": ("gpu", "hardware"),
    "framework": ("library",),
    "network": ("net",),
    "batch": ("batch size", "minibatch"),
    "ms": ("time (ms)", "ms per batch", "ms/batch", "milliseconds", "total (ms)"),
}
# These count only where no other column gives the field.
_LOOSE_SYNONYMS = {
    "device": ("name gpu", "gpu name", "gpu model", "device name", "accelerator"),
    "framework": ("framework name", "library name"),
    "network": ("network name", "model name"),
    "precision": ("dtype", "data type"),
    "ranks": ("num gpu", "num gpus", "gpu count"),
}
_BATCH = re.compile(r"[(\[]\s*(?:batch\s*)?(\d{1,9})\s*[)\]]", re.IGNORECASE)
_BOTH_PASSES = re.compile(r"(forward|fwd)( ?[-+&/_] ?| and )(backward|bwd)", re.IGNORECASE)
_SEPARATORS = re.compile(r"([\s_,()\[\]]+)")
_EMPTY_BRACKETS = re.compile(r"[(\[][\s,]*[)\]]")
# What a heading calls a result, when it names no network.
_RESULTS = {
    "",
    "time",
    "steptime",
    "batchtime",
    "total",
    "totaltime",
    "latency",
    "throughput",
    "speed",
}
# What tables of GPUs often have beside their results.
_NO_NETWORKS = re.compile(
    r"(?<![a-z])(price|cost|watts?|power|tdp|year|date|v?ram|memory|notes?|comments?)(?![a-z])",
    re.I,
)


@dataclass(frozen=True)
class ResultColumn:
    """A column of times or rates, and what its heading says of them."""

    index: int
    network: str | None = None
    batch: int | None = None
    unit: str | None = None
    step: str | None = None
    precision: str | None = None
    # Where each step has a column of batch sizes of its own.
    batch_index: int | None = None


@dataclass(frozen=True)
class Columns:
    fields: dict[str, int]
    results: list[ResultColumn]
    unused: list[str]
    unnamed: list[int]


_BY_NAME = {squeezed(name): name for name in (*_FIELDS, *_ONLY_IN_EXPORTS)}
_BY_SYNONYM = {squeezed(word): name for name, words in _SYNONYMS.items() for word in words}

_BY_LOOSE = {squeezed(word): name for name, words in _LOOSE_SYNONYMS.items() for word in words}


@cache
def known_networks() -> dict[str, Network]:
    return {
        squeezed(name): network
        for network in shipped_networks()
        for name in (network.name, network.title, *network.aliases)
    }


def header_score(cells: list[str]) -> tuple[int, int]:
    """The fields that it names, and then its columns of results."""
    found = {
        _BY_NAME.get(n) or _BY_SYNONYM.get(n) or _BY_LOOSE.get(n) for n in map(squeezed, cells)
    }
    main = len(found & {*_SYNONYMS, "precision", "model"})
    return main, sum(map(_heads_results, cells)) if main or cells[1:] else 0


@lru_cache(maxsize=1024)
def _heads_results(heading: str) -> bool:
    if len(heading) > 200 or not heading[:1].isalpha():
        return False
    column = _result_column(0, heading)
    return bool(column.unit or column.step or column.batch or is_known(column.network))


def is_known(network: str | None) -> bool:
    return squeezed(network or "") in known_networks()


def read_header(table: Delimited, hints: Hints) -> Columns:
    """Raises ValueError with the cause."""
    header, found = table.header, _fields_in(table.header)
    named = [index for index, cell in enumerate(header) if squeezed(cell)]
    total = found.pop("ms", None)
    if total is None:
        # With no total beside it, this is a result of its own.
        found.pop("forward_ms", None)
    others = [_result_column(i, header[i]) for i in named if i not in (total, *found.values())]
    networks = [column for column in others if column.network]
    if total is None:
        results = _one_for_each_step([column for column in others if not column.network], others)
    else:
        results = [ResultColumn(total, unit="ms")]
    # `model` names the network, unless it is the model of the device beside it.
    has_names = "network" in found or ("model" in found and (results or "device" not in found))
    has_networks = any(column.batch or is_known(column.network) for column in networks)
    if not has_names and (has_networks or not results):
        results = [column for column in networks if not _is_no_network(column, table, hints)]
    is_wide = any(column.network for column in results)
    if "model" in found and not (is_wide or "network" in found or "network" in hints.fields):
        found["network"] = found.pop("model")
    used = {*found.values(), *(i for column in results for i in (column.index, column.batch_index))}
    return Columns(
        fields=found,
        results=results,
        unused=[header[index] for index in named if index not in used],
        unnamed=[index for index in range(len(header)) if index not in named],
    )


def _is_no_network(column: ResultColumn, table: Delimited, hints: Hints) -> bool:
    if column.batch or is_known(column.network):
        return False
    cells = (row[column.index] for _, row in table.rows if column.index < len(row))
    if not any(cell[:1].isdigit() or cell.lower() in OUT_OF_MEMORY for cell in cells):
        return True
    return hints != NO_HINTS and bool(_NO_NETWORKS.search(column.network or ""))


def _fields_in(header: list[str]) -> dict[str, int]:
    names = [squeezed(cell) for cell in header]
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        field = _BY_NAME.get(name)
        if field in _ONLY_IN_EXPORTS and squeezed("network_title") not in names:
            continue
        # A synonym counts only where the proper name is absent.
        if not field and _BY_SYNONYM.get(name) not in names:
            field = _BY_SYNONYM.get(name)
        if field in found:
            raise ValueError(
                f"the columns '{header[found[field]]}' and '{header[index]}' both give the {field}"
            )
        if field:
            found[field] = index
    for index, name in enumerate(names):
        if name in _BY_LOOSE and not (_BY_LOOSE[name] == "network" and "model" in found):
            found.setdefault(_BY_LOOSE[name], index)
    return found


def _result_column(index: int, heading: str) -> ResultColumn:
    """The network is what is left of the heading, once all else that it says is taken out."""
    batch = _BATCH.search(heading)
    name, unit = _BATCH.sub("", " ".join(heading.split())), None
    said: dict[str, str] = {}
    if not is_known(name):
        name, unit = unit_in_heading(_BOTH_PASSES.sub("train", name))
        words = _SEPARATORS.split(name)
        for field, known in (("step", STEPS), ("precision", PRECISIONS)):
            if len(hits := [word for word in words if squeezed(word) in known]) == 1:
                said[field] = known[squeezed(hits[0])]
                words.remove(hits[0])
        name = _EMPTY_BRACKETS.sub("", "".join(words))
    # As in efficientnet_v2_s, a last letter may be a network's size.
    if unit == "s" and re.search(r"[ _]s$", heading, re.I) and squeezed(name) not in _RESULTS:
        name, unit = name.rstrip(" _") + heading[-2:], None
    network = None if squeezed(name) in _RESULTS else name.strip(" _,")
    size = int(batch[1]) if batch else None
    return ResultColumn(index, network, size, unit, said.get("step"), said.get("precision"))


def _one_for_each_step(
    results: list[ResultColumn], others: list[ResultColumn]
) -> list[ResultColumn]:
    """Of a rate and a time for the same step, the first that states its unit is taken."""
    batches = {
        c.step: c.index for c in others if squeezed(c.network or "") in ("batch", "batchsize")
    }
    chosen: dict[object, ResultColumn] = {}
    for column in sorted(results, key=lambda column: not column.unit):
        key = (column.step == "forward", column.precision, column.batch)
        chosen.setdefault(key, replace(column, batch_index=batches.get(column.step)))
    return list(chosen.values())
