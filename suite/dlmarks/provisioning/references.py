"""Float64 references: shipped for the built-in networks, computed once and cached for others."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dlmarks.catalog.graph import Network
from dlmarks.catalog.paths import RECIPES
from dlmarks.files import write_atomically
from dlmarks.home import Home

_THREE_TO_ONE = "three-to-one"


@dataclass(frozen=True)
class Reference:
    """The loss, logits and gradient sketches of two samples, each taken alone.

    A sample also holds `inference` if that differs from training, `carried` for a second step
    from carried state, and batch norm's `statistics`. For serving it has only the `logits` at some
    positions, and the `cache`.
    """

    fingerprint: str
    samples: list[dict[str, Any]]
    # Batch norm mixes the samples, so there the batch A, A, A, B is taken as a whole too.
    whole_batch: dict[str, Any] | None = None

    def expected(self, batch: int) -> dict[str, Any]:
        """What a step must give on the known batch of this size."""
        counts, name = sample_counts(batch), route(batch)
        if "cache" in self.samples[0]:
            return {"counts": counts, "route": name, "samples": self.samples}
        training: dict[str, Any]
        if not self.whole_batch:
            training = _combined(self.samples, counts)
        elif name == _THREE_TO_ONE:
            training = self.whole_batch
        else:
            counts, name = (batch, 0), "one-sample"
            training = _combined([self.samples[0]] * 2, counts)
        inference = [sample.get("inference", sample) for sample in self.samples]
        outputs = [{key: sample[key] for key in ("loss", "logits")} for sample in inference]
        return training | {"counts": counts, "route": name, "inference": _combined(outputs, counts)}

    def save(self, path: Path) -> None:
        text = json.dumps({key: value for key, value in asdict(self).items() if value})
        # Nine digits are 10,000 times finer than the tightest tolerance.
        rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))
        lines = re.sub(r'(\],|\{)(?=")', "\\1\n", json.dumps(rounded, separators=(",", ":")))
        write_atomically(path, lines + "\n")


def _combined(pair: Sequence[Any], counts: tuple[int, int]) -> Any:
    """Where no layer mixes samples, a batch has their logits and the mean of all else."""
    first, second = pair
    if isinstance(first, dict):
        return {
            key: [first[key], second[key]]
            if key == "logits"
            else _combined([first[key], second[key]], counts)
            for key in first
        }
    if isinstance(first, list):
        return [_combined(values, counts) for values in zip(first, second, strict=True)]
    return (counts[0] * first + counts[1] * second) / sum(counts)


def sample_counts(batch: int) -> tuple[int, int]:
    """A, A, A, B, stretched: with equal shares, a skipped half-batch would go unnoticed."""
    second = max(1, batch // 4) if batch > 1 else 0
    return batch - second, second


def route(batch: int) -> str:
    first, second = sample_counts(batch)
    return _THREE_TO_ONE if first == 3 * second else f"weighted {first}:{second}"


def reference_path(network: Network, home: Home) -> Path:
    """Where `dlmarks reference` puts it."""
    if network.path.is_relative_to(RECIPES):
        return RECIPES / "references" / f"{network.reference_name}.json"
    return cache_path(network, home)


def cache_path(network: Network, home: Home) -> Path:
    return home.root / "references" / f"{network.fingerprint()}.json"


def find_reference(network: Network, home: Home) -> Reference | None:
    # A copy of a shipped network, as a run folder holds, has the shipped reference.
    shipped = RECIPES / "references" / f"{network.reference_name}.json"
    for path in (shipped, cache_path(network, home)):
        # A damaged file is as good as none: the reference is computed again.
        with suppress(OSError, ValueError, TypeError):
            reference = Reference(**json.loads(path.read_bytes()))
            if reference.fingerprint == network.fingerprint():
                return reference
    return None
