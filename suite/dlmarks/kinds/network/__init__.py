"""Timing a network's step."""

from dlmarks.kind import Traits

TRAITS = Traits("Networks", is_averaged=True, is_timing=True, has_batch=True)
