"""Timing copies between the host and the GPU."""

from dlmarks.kind import Traits

TRAITS = Traits("Copies", is_timing=True, needs_gpu=True)
