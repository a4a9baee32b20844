"""Choices that answer a misspelling with the nearest right word."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from dlmarks.errors import suggestion

Handler = TypeVar("Handler", bound=Callable[..., Any])


class NearestChoice(click.Choice[str]):
    def __init__(self, *choices: str) -> None:
        super().__init__(choices, case_sensitive=False)

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"'{value}' is unknown; {suggestion(str(value), self.choices)}"


def format_option(*formats: str) -> Callable[[Handler], Handler]:
    return click.option(
        "--format",
        "output_format",
        type=NearestChoice(*formats),
        default=formats[0],
        help=f"By default {formats[0]}.",
    )
