"""A decoder's float64 reference, with the weights of only one layer in memory at a time."""

from typing import Any, Dict, List, Tuple

import torch
from torch.nn import functional

from ... import seeded
from ...host import release_free_memory
from ...messages import Json, NetworkJob
from ...observation import logits_digest
from ...seeded import Array
from ...serving.digests import cache_digests
from ...serving.server import window_of
from ...sketch import sketch
from . import settings
from .layers import Builder
from .llama import RotaryAttention


def reference_of(job: NetworkJob) -> Json:
    settings.configure(job)
    tokens, labels = seeded.known_batch(job["seed"], job["network"], (1, 1))
    take = _served if job["network"]["serves"] else _trained
    return {"samples": [take(job, *map(_one_row, pair)) for pair in zip(tokens, labels)]}


def _one_row(numbers: Array) -> Any:
    return torch.from_numpy(numbers).long()[None]


def _built(job: NetworkJob, node: Json) -> Tuple[Any, Dict[str, Any]]:
    """The layer, and its weights by name."""
    release_free_memory()  # the gaps that earlier layers have left are seldom used again
    parts = Builder(job["seed"], torch.device("cpu"), torch.float64, compiles=False, mixed=False)
    if any("tied" in inner for inner in seeded.walk([node])):
        parts.sequence(job["network"]["layers"][:1])
    return parts.sequence([node]), parts.weights


def _served(job: NetworkJob, values: Any, labels: Any) -> Json:
    """One plain pass over the whole prompt, with no cache."""
    *body, head = job["network"]["layers"]
    length, window = values.shape[1], window_of(job["network"])
    keys_and_values: List[Tuple[Array, Array]] = []

    def note(layer: RotaryAttention, inputs: Tuple[Any]) -> None:
        _, key, value = layer.heads_of(inputs[0], layer.turns)
        keys_and_values.append((key[0].numpy().copy(), value[0].numpy().copy()))

    def through(node: Json, inputs: Any) -> Any:
        module, _ = _built(job, node)
        for layer in module.modules():
            if isinstance(layer, RotaryAttention):
                layer.register_forward_pre_hook(note)
        with torch.no_grad():
            return module(inputs)

    for node in body:
        values = through(node, values)
    positions = sorted({*range(window), *range(length - window, length)})
    logits = through(head, values[:, positions])[0].numpy()
    cache = cache_digests(keys_and_values, window)
    return {
        "logits": {str(at): logits_digest(row).tolist() for at, row in zip(positions, logits)},
        "cache": {name: digest.tolist() for name, digest in cache.items()},
    }


def _trained(job: NetworkJob, tokens: Any, labels: Any) -> Json:
    """Each layer's input is kept, and the layer is built and run again on the way back."""
    *body, head = job["network"]["layers"]
    inputs, found = [tokens], {}
    sketches: Dict[str, Array] = {}

    def back_through(node: Json, above: Any) -> Any:
        (module, weights), below = _built(job, node), inputs.pop()
        outputs = module(below.requires_grad_(below.is_floating_point()))
        if above is None:
            found["logits"] = logits_digest(outputs[0].detach().numpy()).tolist()
            reduction = job["network"]["training"]["token_loss"]
            outputs = functional.cross_entropy(outputs[0], labels[0], reduction=reduction)
            found["loss"] = outputs.item()
        outputs.backward(above)
        for name, weight in weights.items():
            # A sketch is linear, so the two gradients of a tied table can be added as sketches.
            sketches[name] = sketches.get(name, 0) + sketch(weight.grad.numpy())
        return below.grad

    with torch.no_grad():
        for node in body:
            inputs.append(_built(job, node)[0](inputs[-1]))
    gradient = None
    for node in (head, *reversed(body)):
        gradient = back_through(node, gradient)
    return dict(found, gradients={name: digest.tolist() for name, digest in sketches.items()})
