"""Float64 references: shipped for the built-in networks, computed once and cached for others."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlmarks.catalog.graph import Network
from dlmarks.catalog.paths import RECIPES
from dlmarks.files import json_sha256, write_atomically
from dlmarks.home import Home

SEED = 2017
# Raised whenever the worker's generator or sketch changes, which outdates every reference.
_SCHEME = 1


@dataclass(frozen=True)
class Tolerance:
    """Relative L2 errors. docs/method.md has the measurements behind them."""

    logits: float
    gradients: float


CPU_TOLERANCE = Tolerance(logits=5e-5, gradients=0.05)
# Winograd and FFT convolutions round differently, and the tighter bound is untried on a GPU.
GPU_TOLERANCE = Tolerance(logits=1e-3, gradients=0.05)


@dataclass(frozen=True)
class Reference:
    """The loss, logits and gradient sketches of two samples, each taken alone."""

    fingerprint: str
    samples: list[dict[str, Any]]

    def expected(self, batch: int) -> dict[str, Any]:
        """No layer mixes samples, so a batch's loss and gradients are the samples' means."""
        counts = sample_counts(batch)
        first, second = self.samples

        def mean(a: float, b: float) -> float:
            return (counts[0] * a + counts[1] * b) / batch

        return {
            "counts": counts,
            "logits": [first["logits"], second["logits"]],
            "loss": mean(first["loss"], second["loss"]),
            "gradients": {
                name: list(map(mean, sketch, second["gradients"][name]))
                for name, sketch in first["gradients"].items()
            },
        }

    def save(self, path: Path) -> None:
        text = json.dumps({"fingerprint": self.fingerprint, "samples": self.samples})
        # Nine digits are 10,000 times finer than the tightest tolerance.
        rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))
        lines = re.sub(r'(\],|\{)(?=")', "\\1\n", json.dumps(rounded, separators=(",", ":")))
        write_atomically(path, lines + "\n")


def sample_counts(batch: int) -> tuple[int, int]:
    """A, A, A, B, stretched: with equal shares, a skipped half-batch would go unnoticed."""
    second = max(1, batch // 4) if batch > 1 else 0
    return batch - second, second


def route(batch: int) -> str:
    first, second = sample_counts(batch)
    return "three-to-one" if first == 3 * second else f"weighted {first}:{second}"


def fingerprint(network: Network) -> str:
    return json_sha256([_SCHEME, SEED, network.graph()])


def reference_path(network: Network, home: Home) -> Path:
    """Where `dlmarks reference` puts it."""
    if network.path.is_relative_to(RECIPES):
        return RECIPES / "references" / f"{network.name}.json"
    return cache_path(network, home)


def cache_path(network: Network, home: Home) -> Path:
    return home.root / "references" / f"{fingerprint(network)}.json"


def find_reference(network: Network, home: Home) -> Reference | None:
    for path in (reference_path(network, home), cache_path(network, home)):
        # A damaged file is as good as none: the reference is computed again.
        with suppress(OSError, ValueError, TypeError):
            reference = Reference(**json.loads(path.read_bytes()))
            if reference.fingerprint == fingerprint(network):
                return reference
    return None
