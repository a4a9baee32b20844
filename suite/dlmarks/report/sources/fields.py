"""Reading a row's fields, among them those that only dlmarks' own export has."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar, get_args

from dlmarks.errors import suggestion
from dlmarks.report.cells.conditions import FLAGS, Readings
from dlmarks.report.cells.extras import Extras
from dlmarks.report.cells.real_data import RealData
from dlmarks.report.sources.numerals import plain_number

Fields = dict[str, str]
Value = TypeVar("Value")


def parsed(given: Fields, name: str, parse: Callable[[str], Value]) -> Value | None:
    try:
        return parse(given[name]) if name in given else None
    except ValueError as error:
        column = given["network"] if name == "ms" else name
        raise ValueError(f"{column}: {error}") from None


_PARSERS: dict[type, Callable[[str], Any]] = {
    float: plain_number,
    int: lambda text: round(plain_number(text)),
    str: str,
}
_GROUPS = {
    name: (kind, {field.name: _PARSERS[get_args(field.type)[0]] for field in fields(kind)})
    for name, kind in (("readings", Readings), ("extras", Extras), ("real_data", RealData))
}


def exported_fields(given: Fields) -> dict[str, Any]:
    """As arguments for a Cell."""
    flags = tuple(given.get("flags", "").split())
    for flag in flags:
        if flag not in FLAGS:
            raise ValueError(f"unknown flag '{flag}'; {suggestion(flag, FLAGS)}")
    groups = {
        group: kind(**{name: parsed(given, name, read) for name, read in parsers.items()})
        for group, (kind, parsers) in _GROUPS.items()
    }
    texts = {name: given.get(name) for name in ("cause", "fix", "flag_reason")}
    return {"flags": flags, **groups, **texts}
