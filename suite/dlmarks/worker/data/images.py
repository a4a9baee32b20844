"""The user's own images, in the order in which a loader is to take them."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple

import numpy as np

from .. import seeded
from ..adapter import CaseError
from ..seeded import Array
from .listing import class_folders, images_below

# Near those of photographs, on the scale of 0 to 255.
PIXEL_MEAN, PIXEL_DEVIATION = 115.0, 58.0


class Form(NamedTuple):
    """What a network takes."""

    channels: int
    height: int
    width: int
    classes: int


class Images:
    """A sequence without an end, which goes through the shuffled files again and again."""

    def __init__(self, root: Path, form: Form, seed: int) -> None:
        self.root, self.form = root, form
        # Why, by their paths in the folder.
        self.unreadable: Dict[str, str] = {}
        found = [
            (name, label % form.classes)
            for label, folder in enumerate(class_folders(str(root)))
            for name in images_below(str(root), folder, self.unreadable)
        ]
        order = seeded.stream(seed, "images").permutation(len(found))
        self.names: List[str] = [found[n][0] for n in order]
        self.labels = np.array([found[n][1] for n in order], np.int64)
        self.count = len(found)

    def __len__(self) -> int:
        return 1 << 40

    def __getitem__(self, place: int) -> Tuple[Array, int, int]:
        """The next readable image stands in for an unreadable one, so that batches stay whole."""
        for taken in range(place, place + self.count):
            with suppress(Exception):  # a decoder raises whatever the damage leads to
                return self.decoded(taken), self.labels[taken % self.count], taken
        raise CaseError("none of the images can be read any more")

    def path(self, place: int) -> Path:
        return self.root / self.names[place % self.count]

    def read(self, place: int) -> bytes:
        return self.path(place).read_bytes()

    def decoded(self, place: int) -> Array:
        """Its middle square, scaled to the network's size, with the channels last."""
        from PIL import Image

        form = self.form
        image = Image.open(io.BytesIO(self.read(place))).convert(
            "RGB" if form.channels > 1 else "L"
        )
        side = min(image.size)
        left, top = ((length - side) // 2 for length in image.size)
        box = (left, top, left + side, top + side)
        pixels = np.array(image.resize((form.width, form.height), 2, box), np.float32)  # bilinear
        pixels -= PIXEL_MEAN
        pixels /= PIXEL_DEVIATION
        return pixels.reshape(form.height, form.width, form.channels)

    def evict(self, place: int) -> None:
        """From this host's page cache, where an earlier case would have left it."""
        with suppress(OSError), self.path(place).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
