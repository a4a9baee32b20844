"""Reading data sets' files. All are plain bytes or text, so nothing is unpickled."""

import struct
from collections import Counter
from pathlib import Path
from typing import List, Tuple

import numpy as np

from ..adapter import CaseError
from ..messages import Json
from ..seeded import Array, Batch

_IDX_IMAGES, _IDX_LABELS = 2051, 2049
_END_OF_LINE, _UNKNOWN = "<eos>", "<unk>"


def read_dataset(dataset: Json, folder: Path) -> Tuple[Batch, Batch]:
    """The samples for training and for testing. Images are bytes, with their channels last.

    A text is one row of words' numbers, which are its labels too.
    """
    splits = dataset["train"], dataset["test"]
    paths = [[folder / file["name"] for file in split["files"]] for split in splits]
    if dataset["format"] == "text":
        found = [Batch(words, words) for words in _numbered(*map(_words, paths))]
    else:
        read = _idx if dataset["format"] == "idx" else _cifar
        found = [read(own, *dataset["sample"]) for own in paths]
    for split, own, (inputs, labels) in zip(splits, paths, found):
        if not len(inputs) == len(labels) == split["samples"]:
            counts = f"{len(inputs)} samples and {len(labels)} labels"
            raise CaseError(f"{own[0].name} gives {counts}, not {split['samples']}")
        if labels.max() >= dataset["classes"]:
            raise CaseError(f"{own[-1].name} has more than {dataset['classes']} classes")
    return found[0], found[1]


def _idx(paths: List[Path], channels: int, height: int, width: int) -> Batch:
    images = _idx_records(paths[0], _IDX_IMAGES, (height, width), channels * height * width)
    labels = _idx_records(paths[1], _IDX_LABELS, (), 1)
    return Batch(images.reshape(-1, height, width, channels), labels.ravel().astype(np.int64))


def _idx_records(path: Path, magic: int, sides: Tuple[int, ...], size: int) -> Array:
    content, start = np.fromfile(str(path), np.uint8), 4 * (2 + len(sides))
    count = (len(content) - start) // size
    header = struct.pack(f">{2 + len(sides)}i", magic, count, *sides)
    if content[:start].tobytes() != header or len(content) != start + count * size:
        raise CaseError(f"{path.name} is no IDX file with samples of {size} bytes")
    return content[start:].reshape(count, size)


def _cifar(paths: List[Path], channels: int, height: int, width: int) -> Batch:
    content = np.concatenate([np.fromfile(str(path), np.uint8) for path in paths])
    size = 1 + channels * height * width
    if len(content) % size:
        raise CaseError(f"{paths[0].name} and the rest are not records of {size} bytes")
    records = content.reshape(-1, size)
    images = records[:, 1:].reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    return Batch(np.ascontiguousarray(images), records[:, 0].astype(np.int64))


def _words(paths: List[Path]) -> List[str]:
    text = "".join(path.read_text(encoding="utf-8-sig") for path in paths)
    return text.replace("\n", f" {_END_OF_LINE} ").split()


def _numbered(train: List[str], test: List[str]) -> List[Array]:
    """By falling count in the training text, and then by spelling, as the tutorial does."""
    counts = Counter(train)
    numbers = {word: n for n, word in enumerate(sorted(counts, key=lambda w: (-counts[w], w)))}
    unseen = next((word for word in test if word not in numbers), None)
    if unseen and _UNKNOWN not in numbers:
        raise CaseError(f"the test text has '{unseen}', and the training text not even {_UNKNOWN}")
    unknown = numbers.get(_UNKNOWN)
    return [np.array([numbers.get(w, unknown) for w in text], np.int64) for text in (train, test)]
