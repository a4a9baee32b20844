"""What a decoder's step computes, reads and holds. docs/language.md gives the definitions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dlmarks.catalog.graph import Network, walk
from dlmarks.catalog.shapes import Node, macs_of
from dlmarks.catalog.subject import Facts

# Of a weight in fp32, beside itself and its gradient.
_SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2, "adadelta": 2}
_FP32 = 4


def width_of(precision: str) -> int:
    """The bytes of a matrix's value in serving, and of most activations."""
    return 2 if precision in ("bf16", "fp16") else _FP32


def facts_of_step(network: Network, step: str) -> Facts:
    """Of one sample. A prefill gives the logits of its last token alone."""
    facts, tokens = network.facts, network.input[0]
    if step == "decode":
        return facts._replace(macs=network.macs // tokens, tokens=1)
    if step == "prefill":
        head = macs_of(network.layers[-1])
        return facts._replace(macs=network.macs - head + head // tokens)
    return facts


def values_read(network: Network, batch: int) -> int:
    """By a decoding step. Of a table that is not tied to the last layer, it reads only rows."""
    is_tied = any("tied" in node for node in walk(network.layers))
    unread = 0 if is_tied else _size(network.layers[0])
    return network.parameters - unread + batch * _cached_values(network)


class Setup(NamedTuple):
    step: str
    precision: str
    # Of one rank.
    batch: int
    # The ranks that the weights are spread over.
    shards: int
    fuses_attention: bool


def memory_needed(network: Network, setup: Setup) -> int:
    """An estimate of the bytes on one device, without the libraries' own."""
    width, tokens = width_of(setup.precision), network.input[0]
    kept = [_kept_of_a_token(node, setup) for node in walk(network.layers)]
    if setup.step in ("prefill", "decode"):
        # Two prompts fill the cache of any batch that is to be decoded.
        prompts = setup.batch if setup.step == "prefill" else min(setup.batch, 2)
        held = width * (network.parameters + setup.batch * _cached_values(network))
        return held + prompts * tokens * max(kept)
    logits = network.classes * (width + 2 * _FP32)
    if setup.step == "forward":
        return _FP32 * network.parameters // setup.shards + setup.batch * tokens * max(
            *kept, logits
        )
    slots = _SLOTS[network.training.optimiser.type] if setup.step.endswith("update") else 0
    weights = network.parameters * _FP32 // setup.shards
    rounded = network.parameters * width // setup.shards if width < _FP32 else 0
    activations = setup.batch * tokens * (sum(kept) + logits)
    # The gradients take the place of the activations, as those are used up.
    return (1 + slots) * weights + max(weights, rounded + activations)


def _kept_of_a_token(node: Node, setup: Setup) -> int:
    """The bytes that a layer keeps for the backward pass."""
    width, features = width_of(setup.precision), node["input"][-1]
    if node["type"] in ("rms-norm", "layer-norm"):
        return int(_FP32 * features)
    if node["type"] == "swiglu":
        return int(width * (features + 4 * node["units"]))
    if node["type"] == "rotary-attention":
        scores = 0 if setup.fuses_attention else node["heads"] * node["input"][0]
        return int(width * 5 * features + scores * (_FP32 + width % _FP32))
    return int(width * features) if node["type"] == "dense" else 0


def _cached_values(network: Network) -> int:
    """Of one sequence."""
    return sum(2 * n["input"][0] * n["kv_heads"] * n["width"] for n in _attentions(network))


def _attentions(network: Network) -> Iterator[Node]:
    return (node for node in walk(network.layers) if node["type"] == "rotary-attention")


def _size(node: Node) -> int:
    return sum(math.prod(weight["shape"]) for weight in node["weights"])
