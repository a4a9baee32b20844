"""Timing a network's step while the framework's own loader feeds it from the user's images."""

from dlmarks.kind import Traits

TRAITS = Traits(
    "Fed from a folder of images",
    is_timing=True,
    has_batch=True,
    packages={"pytorch": ("pillow",), "jax": ("grain", "pillow")},
)
