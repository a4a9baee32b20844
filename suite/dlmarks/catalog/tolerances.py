"""How far a case may be from its reference. docs/limits.md has the measurements behind these."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlmarks.catalog.graph import Network, walk
from dlmarks.catalog.shapes import Node


@dataclass(frozen=True)
class Tolerance:
    """Relative L2 errors."""

    logits: float
    gradients: float
    # Of a weight's change; of batch norm's statistics too, unless `logits` is wider.
    update: float = 1e-3
    # Of the last layer's weights, where `gradients` is too wide to show a skipped sample.
    last_gradients: float | None = None
    # A gradient's error is a share of its own and the reference's length together. Rounding that
    # turns it by 60 degrees then counts 0.7, where it would count 1, as dropping it does.
    against_both_lengths: bool = False


CPU_TOLERANCE = Tolerance(logits=5e-5, gradients=0.05)
GPU_TOLERANCE = Tolerance(logits=1e-3, gradients=0.05)
# For 10 bits of fraction, and for the 13x13 Winograd tiles of 5x5 convolutions, which keep no more.
_ROUGH = Tolerance(0.01, 0.5, last_gradients=0.02)
# From so many layers in a plain chain on. Some TF32 kernels truncate, which adds up faster.
_REDUCED = {
    0: {"tf32": _ROUGH, "fp16": _ROUGH, "bf16": Tolerance(0.02, 0.7, last_gradients=0.1)},
    13: {
        "tf32": Tolerance(0.04, 0.5, last_gradients=0.05),
        "fp16": _ROUGH,
        "bf16": Tolerance(0.035, 0.7, last_gradients=0.1),
    },
    36: {
        "tf32": Tolerance(0.08, 0.75, last_gradients=0.12, against_both_lengths=True),
        "fp16": Tolerance(0.01, 0.6, last_gradients=0.02),
        "bf16": Tolerance(0.055, 0.85, last_gradients=0.1, against_both_lengths=True),
    },
}
# For a transformer with no ReLU or max pool for rounding to flip. Its last layer may be tied, and
# then only this limit shows a skipped sample.
_SMOOTH = {
    "tf32": Tolerance(5e-3, 0.05, last_gradients=0.02),
    "fp16": Tolerance(5e-3, 0.05, last_gradients=0.02),
    "bf16": Tolerance(0.02, 0.15, last_gradients=0.1),
}
# For Llama's family, whose gates multiply two rounded values in each of some thirty blocks.
_GATED = {
    "tf32": Tolerance(0.02, 0.05),
    "fp16": Tolerance(0.02, 0.05),
    "bf16": Tolerance(0.06, 0.15),
}


def tolerance_of(precision: str, *, on_gpu: bool, network: Network | None = None) -> Tolerance:
    return tolerance_of_layers(precision, network.layers if network else (), on_gpu=on_gpu)


def tolerance_of_layers(precision: str, layers: Sequence[Node], *, on_gpu: bool) -> Tolerance:
    nodes = list(walk(layers))
    has_large_tiles = any(
        (n["kernel"], n["stride"]) == (5, 1) for n in nodes if n["type"] == "conv"
    )
    parts = {name for node in nodes for name in (node["type"], node.get("activation"))}
    attends = bool(parts & {"attention", "rotary-attention"})
    is_smooth = attends and not (parts & {"relu", "max-pool"} or has_large_tiles)
    # Layers inside a block do not count: its shortcut or its other branches dilute their errors.
    depth = sum(node["type"] in ("conv", "dense") for node in layers)
    tier = max(least for least in _REDUCED if least <= depth)
    reduced = _SMOOTH if is_smooth and not tier else _REDUCED[tier]
    if is_smooth and "swiglu" in parts:
        reduced = _GATED
    if precision in reduced:
        return reduced[precision]
    if not on_gpu:
        return CPU_TOLERANCE
    return _ROUGH if has_large_tiles else GPU_TOLERANCE
