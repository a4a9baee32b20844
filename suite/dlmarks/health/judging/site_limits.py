"""A site's own limits, which take the place of those from data sheets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import pydantic

from dlmarks.catalog.expected import CPU_SLOWER_PERCENT, GPU_SLOWER_PERCENT
from dlmarks.catalog.gpu import model_slug
from dlmarks.catalog.gpu_names import gpu_named
from dlmarks.catalog.yaml_file import Schema, YamlFile
from dlmarks.dimensions import CPU
from dlmarks.health.judging.measures import MEASURES

# In percent. Two GPUs of one model differ by up to about 10% at their power limit. The rate of a
# link also depends on which CPU socket is nearer.
TOLERANCES = {
    "slower_percent": GPU_SLOWER_PERCENT,
    "slower_link_percent": 40.0,
    "worse_percent": 5.0,
}
# A CPU shares its caches, its memory and often its cores.
TOLERANCES_OF_A_CPU = {
    "slower_percent": CPU_SLOWER_PERCENT,
    "slower_link_percent": 50.0,
    "worse_percent": 20.0,
}

_Percent = Annotated[float, pydantic.Field(ge=0, le=100)]
# Each may be left out, but not left empty.
_FIELDS: dict[str, Any] = {
    "gpu": (str, None),
    **dict.fromkeys(TOLERANCES, (_Percent, None)),
    **{m.setting: (pydantic.NonNegativeFloat, None) for m in MEASURES.values() if m.setting},
}
_Entry = pydantic.create_model("Entry", __base__=Schema, **_FIELDS)


class _File(Schema):
    limits: tuple[_Entry, ...]  # type: ignore[valid-type]


def read_limits(path: Path) -> list[dict[str, Any]]:
    file = YamlFile.read(path)
    entries = [e.model_dump(exclude_none=True) for e in file.parse(_File).limits]  # type: ignore[attr-defined]
    for number, entry in enumerate(entries):
        name = entry.get("gpu", CPU)
        if model_slug(name) != CPU and not gpu_named(name) and not _is_printed_name(name):
            raise file.error(
                ("limits", number, "gpu"),
                f"unknown GPU '{name}'",
                "give a name from `dlmarks list gpus`, the whole name in nvidia-smi, or cpu",
            )
    return [entry | {"source": path.name} for entry in entries]


def _is_printed_name(name: str) -> bool:
    """That of a card or a slice which the catalogue lacks."""
    return name.lower().startswith(("nvidia ", "tesla ", "grid "))


def settings_for(
    entries: Iterable[dict[str, Any]], model: str, memory: int | None, is_gpu: bool
) -> dict[str, tuple[float, str]]:
    """Each value with its source. A later entry wins."""
    return {
        key: (value, entry["source"])
        for entry in entries
        if _applies(entry.get("gpu"), model, memory, is_gpu)
        for key, value in entry.items()
        if key not in ("gpu", "source")
    }


def _applies(name: str | None, model: str, memory: int | None, is_gpu: bool) -> bool:
    if name is None or model_slug(name) == (model_slug(model) if is_gpu else CPU):
        return True
    named = gpu_named(name)
    return bool(is_gpu and named and named.includes(model, memory))
