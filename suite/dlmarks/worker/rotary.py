"""The angles of rotary embeddings, which every framework gets as tables."""

from functools import lru_cache
from typing import Tuple

import numpy as np

from .messages import Json
from .seeded import Array

# Llama 3 keeps the turns whose wavelength is under the first, and fully stretches those over the
# second. Both are in tokens.
_SHORT_WAVE, _LONG_WAVE = 2048, 8192


def settings_of(node: Json) -> Tuple[int, int, float, float]:
    return node["input"][0], node["width"], node["theta"], node["stretch"]


def turns(node: Json) -> Tuple[Array, Array]:
    """Cosines and signed sines, as tokens x width in float64.

    A head is turned as `head * cosines + its halves swapped * sines`, which pairs value j with
    value j + width / 2, as Hugging Face's checkpoints do.
    """
    return _turns(*settings_of(node))


@lru_cache(maxsize=4)
def _turns(tokens: int, width: int, theta: float, stretch: float) -> Tuple[Array, Array]:
    frequencies = float(theta) ** (-np.arange(0, width, 2) / width)
    waves = _LONG_WAVE * frequencies / (2 * np.pi)
    kept = np.clip((waves - 1) / (_LONG_WAVE / _SHORT_WAVE - 1), 0, 1)
    angles = np.outer(np.arange(tokens), frequencies * (kept + (1 - kept) / stretch))
    cosines, sines = np.cos(angles), np.sin(angles)
    return np.hstack([cosines, cosines]), np.hstack([-sines, sines])
