"""Searching for the largest batch of a network that fits."""

from dlmarks.kind import Traits

TRAITS = Traits("Largest batch", has_batch=True, is_search=True, flag="--largest-batch")
