"""The batches of one pass over a data set.

Every random choice is drawn here, so that all frameworks' loaders give the very same batches.
"""

import math
from typing import Dict, List, Optional, Tuple

import numpy as np

from .. import seeded
from ..messages import Json
from ..seeded import Array, Batch


class Batches:
    """`draws` has a row for each batch, with the `index` of each sample and how it is changed."""

    def __init__(self, samples: Batch, draws: Dict[str, Array], pixels: Optional[Json]) -> None:
        self.samples, self.draws = samples, draws
        # Their `mean` and `deviation`. With None, each image has its own.
        self.pixels = pixels
        self.has_images = samples.inputs.ndim == 4

    def __len__(self) -> int:
        return len(self.draws["index"])

    def __getitem__(self, number: int) -> Tuple[Array, Array]:
        draws = {name: values[number] for name, values in self.draws.items()}
        index = draws["index"]
        inputs, labels = self.samples.inputs[index], self.samples.labels[index]
        return self._prepared(inputs, draws) if self.has_images else inputs, labels

    def _prepared(self, images: Array, draws: Dict[str, Array]) -> Array:
        if "rows" in draws:
            each = np.arange(len(images))[:, None, None]
            images = images[each, draws["rows"][:, :, None], draws["columns"][:, None, :]]
        images = images.astype(np.float32)
        if "brightness" in draws:
            images += draws["brightness"]
        if "contrast" in draws:
            means = images.mean((1, 2), keepdims=True)
            images = (images - means) * draws["contrast"] + means
        if self.pixels:
            images -= self.pixels["mean"]
            images /= self.pixels["deviation"]
            return images
        images -= images.mean((1, 2, 3), keepdims=True)
        deviations = images.std((1, 2, 3), keepdims=True)
        return images / np.maximum(deviations, np.float32(1 / math.sqrt(images[0].size)))


def in_sequences(text: Array, batch: int, tokens: int) -> Batch:
    """Each place in a batch goes on where it was in the last, and each word's label is the next."""
    streams = text[: len(text) // batch * batch].reshape(batch, -1)
    steps = (streams.shape[1] - 1) // tokens
    shifted = (streams[:, n : n + steps * tokens].reshape(batch, steps, tokens) for n in (0, 1))
    return Batch(*(part.swapaxes(0, 1).reshape(-1, tokens) for part in shifted))


def training_batches(
    samples: Batch, schedule: Json, epoch: int, batch: int, shape: List[int]
) -> Batches:
    """`shape` is that of the network's input. Larger images are cut to it at random."""
    random, has_images = seeded.stream(schedule["seed"], f"epoch {epoch}"), len(shape) == 3
    count, size = len(samples.labels), (schedule["steps_per_epoch"], batch)
    order = random.permutation(count) if schedule["shuffle"] and has_images else np.arange(count)
    draws = {"index": order[: size[0] * batch].reshape(size)}
    if not has_images:
        return Batches(samples, draws, None)
    augment, spare = schedule["augment"], np.subtract(samples.inputs.shape[1:3], shape[1:])
    if spare.any() or augment["flip"]:
        for name, room, side in zip(("rows", "columns"), spare, shape[1:]):
            draws[name] = random.randint(0, room + 1, (*size, 1)) + np.arange(side)
    if augment["flip"]:
        is_flipped = random.randint(0, 2, (*size, 1))
        draws["columns"] = np.where(is_flipped, draws["columns"][..., ::-1], draws["columns"])
    for name, middle in (("brightness", 0), ("contrast", 1)):
        if augment[name]:
            values = middle + random.uniform(-augment[name], augment[name], (*size, 1, 1, 1))
            draws[name] = values.astype(np.float32)
    return Batches(samples, draws, schedule["pixels"])


def held_out_batches(samples: Batch, schedule: Json, batch: int, shape: List[int]) -> Batches:
    """In order, and from the middle of each image. The first samples fill up the last batch."""
    count = len(samples.labels)
    index = (np.arange(math.ceil(count / batch) * batch) % count).reshape(-1, batch)
    if len(shape) == 3:
        top, left = np.subtract(samples.inputs.shape[1:3], shape[1:]) // 2
        middles = samples.inputs[:, top : top + shape[1], left : left + shape[2]]
        samples = Batch(np.ascontiguousarray(middles), samples.labels)
    return Batches(samples, {"index": index}, schedule["pixels"])
