"""A user's own program as part of a study, and the metrics to read from its output."""

import re
from pathlib import PurePath
from string import Formatter
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from dlmarks.catalog.framework import Framework
from dlmarks.catalog.yaml_file import Name, Schema

_Word = Annotated[str, WithJsonSchema({"type": ["string", "number"]})]
_Words = Annotated[tuple[_Word, ...], Field(min_length=1)]


class Metric(Schema):
    # It may quote the pattern's named groups, as in "test {id}", to give a metric for each match.
    name: str
    # Its group `value`, or else its first group, is the number. Of several matches the last counts.
    pattern: str
    unit: str | None = None
    # Without it, a comparison shows the metric but cannot judge it.
    better: Literal["higher", "lower"] | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> "Metric":
        try:
            pattern = re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression: {error}") from None
        if not pattern.groups:
            raise ValueError("the pattern needs a group in brackets around the number")
        for _, field, layout, conversion in Formatter().parse(self.name):
            if field is not None and (field not in pattern.groupindex or layout or conversion):
                raise ValueError(f"the name quotes {{{field}}}, which is no group of the pattern")
        return self


def _within_the_folder(pattern: str) -> str:
    path = PurePath(pattern)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        raise ValueError(f"'{pattern}' does not lie within the study's folder")
    if any("**" in part and part != "**" for part in path.parts):
        raise ValueError(f"in '{pattern}', ** must stand alone between slashes")
    return pattern


class Script(Schema):
    name: Name
    title: str | None = None
    command: _Words
    quick_command: _Words | None = None
    metrics: tuple[Metric, ...] = ()
    # To be kept with the run, beside those that are found. Each may have wildcards.
    files: tuple[Annotated[str, AfterValidator(_within_the_folder)], ...] = ()
    # Where it runs: in these frameworks' containers, in the first of these stacks that fits the
    # device, or in this image. By default in each of the study's frameworks.
    frameworks: tuple[Framework, ...] = ()
    stacks: tuple[str, ...] = ()
    image: str | None = None
    # It may run only where the network is cut off.
    offline: bool = False

    @model_validator(mode="after")
    def _runs_in_one_kind_of_place(self) -> "Script":
        if sum(map(bool, (self.frameworks, self.stacks, self.image))) > 1:
            raise ValueError("give only one of `frameworks`, `stacks` and `image`")
        return self
