"""What a table's header says: which column holds which field, or which network."""

import re
from dataclasses import dataclass, fields
from functools import cache, lru_cache

from dlmarks.catalog.graph import Network
from dlmarks.catalog.lookup import shipped_networks
from dlmarks.errors import suggestion
from dlmarks.report.cells.cell import Setting, Software
from dlmarks.report.cells.conditions import Readings
from dlmarks.report.cells.extras import Extras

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
    *("samples_per_s", "tflops"),
)
# Another table may have columns of these names that mean something else.
_ONLY_IN_EXPORTS = (
    *(field.name for field in (*fields(Readings), *fields(Extras))),
    *(
        "task",
        "card",
        "pool",
        "nodes",
        "cause",
        "fix",
        "flags",
        "flag_reason",
        "words_per_s",
        "training_s",
        "gb_per_s",
        "share_of_ceiling",
        "pilot_ms",
        "forward_pilot_ms",
    ),
)
_SYNONYMS = {
    "device": ("gpu", "hardware"),
    "framework": ("library",),
    "network": ("net",),
    "batch": ("batch size", "minibatch"),
    "ms": ("time (ms)", "ms per batch", "ms/batch", "milliseconds", "total (ms)"),
}
_UNIT = re.compile(r"[(\[]\s*ms\s*[)\]]|[ _]ms$", re.IGNORECASE)
_BATCH = re.compile(r"[(\[]\s*(?:batch\s*)?(\d{1,9})\s*[)\]]", re.IGNORECASE)


@dataclass(frozen=True)
class NetworkColumn:
    index: int
    network: str
    batch: int | None


@dataclass(frozen=True)
class Columns:
    fields: dict[str, int]
    # In the wide layout, the columns that hold times.
    networks: list[NetworkColumn]
    unused: list[str]
    unnamed: list[int]


@lru_cache(maxsize=1024)
def squeezed(name: str) -> str:
    """Case, spaces and punctuation do not tell names apart."""
    return "".join(filter(str.isalnum, name.casefold()))


_BY_NAME = {squeezed(name): name for name in (*_FIELDS, *_ONLY_IN_EXPORTS)}
_BY_SYNONYM = {squeezed(word): name for name, words in _SYNONYMS.items() for word in words}


@cache
def known_networks() -> dict[str, Network]:
    return {
        squeezed(name): network
        for network in shipped_networks()
        for name in (network.name, network.title, *network.aliases)
    }


def header_score(cells: list[str]) -> int:
    found = {_BY_NAME.get(name) or _BY_SYNONYM.get(name) for name in map(squeezed, cells)}
    return len(found & set(_SYNONYMS))


def read_header(header: list[str]) -> Columns:
    """Raises ValueError with the cause."""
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
    # `model` is the device's, unless nothing else names the network.
    if {"ms", "model"} <= set(found) and "network" not in found:
        found["network"] = found.pop("model")
    others = [index for index, name in enumerate(names) if name and index not in found.values()]
    is_wide = bool(others) and not {"network", "ms"} & set(found)
    for required in ("device", "framework", *(() if is_wide else ("network", "ms"))):
        if required not in found:
            near = [header[i] for i in others if "did you" in suggestion(header[i], [required])]
            hint = f"; is '{near[0]}' meant to be it?" if near else ""
            raise ValueError(f"there is no column '{required}'{hint}")
    return Columns(
        fields=found,
        networks=[_network_column(index, header[index]) for index in others] if is_wide else [],
        unused=[] if is_wide else [header[index] for index in others],
        unnamed=[index for index, name in enumerate(names) if not name],
    )


def _network_column(index: int, heading: str) -> NetworkColumn:
    batch = _BATCH.search(heading)
    name = _BATCH.sub("", _UNIT.sub("", heading)).strip()
    if re.search(r"[(\[]", name) and squeezed(name) not in known_networks():
        raise ValueError(f"the column '{heading}' may have only a batch size or `ms` in brackets")
    # Otherwise a column of prices or years would pass for times.
    if not batch and squeezed(name) not in known_networks():
        nearest = suggestion(name, [network.name for network in shipped_networks()])
        raise ValueError(
            f"the column '{heading}' is no known network ({nearest}); for one of your own, add its "
            f"batch size, as in '{name} (32)'"
        )
    return NetworkColumn(index, name, int(batch[1]) if batch else None)
