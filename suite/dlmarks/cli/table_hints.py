"""The options that say what a table does not, which `report` and `compare` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from dlmarks.cli.choices import NearestChoice
from dlmarks.errors import DlmarksError
from dlmarks.report.sources.hints import SETTABLE, UNITS, Hints


def hint_options(handler: Callable[..., Any]) -> Callable[..., Any]:
    """The handler gets them as one `hints`."""

    @click.option(
        "--unit",
        type=NearestChoice(*UNITS),
        help="Of a table's bare numbers: the time of a batch, or samples a second.",
    )
    @click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="FIELD=VALUE",
        help=f"What a table leaves unsaid: {', '.join(SETTABLE)}. It can repeat.",
    )
    @functools.wraps(handler)
    def with_hints(
        *arguments: Any, unit: str | None, settings: tuple[str, ...], **rest: Any
    ) -> Any:
        fields: dict[str, str] = {}
        for name, _, value in (setting.partition("=") for setting in settings):
            if fields.setdefault(name.strip().lower(), value) != value:
                raise DlmarksError(f"--set gives the {name} two values")
        return handler(*arguments, hints=Hints(unit, fields), **rest)

    return with_hints
