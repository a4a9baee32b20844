"""The options of an acceptance test, which `report` and `submit` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from dlmarks.errors import DlmarksError
from dlmarks.report.sources.hints import NO_HINTS

_POSITIVE = click.IntRange(min=1)


def expectation_options(handler: Callable[..., Any]) -> Callable[..., Any]:
    """The handler gets them as one `expectation`, or None."""

    @click.option(
        "--expect", metavar="RUN", help="Pass or fail each host and GPU against this run."
    )
    @click.option(
        "--tolerance",
        type=click.FloatRange(min=0, max=1e4),
        metavar="PERCENT",
        help="How much slower than expected passes; by default 5.",
    )
    @click.option(
        "--expect-gpus", type=_POSITIVE, metavar="N", help="The GPUs that a node must have."
    )
    @click.option(
        "--expect-link-width", type=_POSITIVE, metavar="LANES", help="Its least PCIe width."
    )
    @functools.wraps(handler)
    def with_expectation(
        *arguments: Any,
        expect: str | None,
        tolerance: float | None,
        expect_gpus: int | None,
        expect_link_width: int | None,
        **options: Any,
    ) -> Any:
        expectation = None
        if expect:
            from dlmarks.report.analysis.acceptance import Expectation
            from dlmarks.report.sources.loading import load_source

            reference = load_source(expect, options.get("hints", NO_HINTS))
            percent = 5 if tolerance is None else tolerance
            expectation = Expectation(reference, percent, expect_gpus, expect_link_width)
        elif (tolerance, expect_gpus, expect_link_width) != (None, None, None):
            raise DlmarksError("a tolerance, GPU count or link width needs --expect RUN")
        return handler(*arguments, expectation=expectation, **options)

    return with_expectation
