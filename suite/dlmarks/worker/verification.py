"""Holding the functions that will be timed to the float64 reference."""

import math
from typing import Dict, List, Optional

import numpy as np

from . import seeded
from .adapter import Adapter, Named, Outputs
from .messages import Json, MeasuringJob
from .observation import (
    MAX_COPIED_LOGITS,
    batch_statistics,
    groups_of,
    logits_digest,
    relative_error,
)
from .precision import confirm_logits
from .seeded import Array
from .sketch import sketch
from .update_check import UpdateCheck

# Some gradients are zero but for rounding, as that of a bias before batch norm is. They are
# judged against a share of the largest gradient.
_ZERO_GRADIENT = 1e-10
_SHARE_FOR_ZERO_GRADIENT = 0.01
_DROPOUT_VALUES = 1 << 18
_DROPOUT_SIGMAS = 6
# A tiny network may draw the same masks several times by chance.
_DROPOUT_TRIES = 50


class Verification:
    """Readies the adapter for its first step, and collects the worst error of each kind."""

    def __init__(self, adapter: Adapter, job: MeasuringJob) -> None:
        self._adapter, self._job = adapter, job
        self._expected: Json = job["expected"]
        self._trains = job["step"] != "forward"
        self._errors: Dict[str, float] = {}
        self._worst: Dict[str, str] = {}
        self._faults: List[str] = []
        self._missing: Optional[str] = None
        self._update: Optional[UpdateCheck] = None
        if job["step"] == "forward-backward-update":
            limit = self._expected["tolerance"]["gradients"]
            self._update = UpdateCheck(job["network"]["training"], adapter.own_weights(), limit)
        # The weights stay the reference's, while the optimiser's state fills as it always does.
        adapter.control(rate=0, dropout=False)
        self._load_known_batch()

    def settled(self, outputs: Outputs) -> Outputs:
        """The first step over again, once the framework runs it as it will the timed ones."""
        for _ in range(self._adapter.settling_steps):
            self._follow(outputs)
            self._adapter.restore()
            self._load_known_batch()
            outputs = self._adapter.step()
        return outputs

    def check_first_step(self, outputs: Outputs) -> None:
        if not self._trains:
            self._check_outputs(outputs, self._expected["inference"])
            return
        self._check_outputs(outputs, self._expected)
        for gradients in self._adapter.gradients_of_ranks(outputs):
            self._check_gradients(gradients)
        if "statistics" in self._expected:
            share = self._job["batch"] // self._job.get("ranks", 1)
            found = batch_statistics(self._adapter, self._job, share)
            self._note("statistics", relative_error(found, self._expected["statistics"]))
        self._follow(outputs)

    def check_later_steps(self) -> None:
        """What only a second step can show, and then inference."""
        if not self._trains:
            return
        adapter = self._adapter
        if "carried" in self._expected:
            self._check_outputs(self._follow(adapter.step()), self._expected["carried"])
        if seeded.nodes_of(self._job["network"], "dropout"):
            self._check_dropout()
        if self._update:
            self._check_update(self._update)
        adapter.restore()
        # Inference must ignore the switch.
        adapter.control(rate=0, dropout=True)
        for _ in range(adapter.settling_steps + 1):
            self._check_outputs(adapter.forward(), self._expected["inference"])

    def _load_known_batch(self) -> None:
        job = self._job
        self._adapter.load(
            seeded.known_batch(job["seed"], job["network"], self._expected["counts"])
        )

    def _follow(self, outputs: Outputs) -> Outputs:
        if self._update:
            self._update.follow(self._adapter.own_gradients(outputs), self._adapter.clipping_norm())
        return outputs

    def _note(self, kind: str, error: float, tensor: Optional[str] = None) -> None:
        if error > self._errors.get(kind, -1.0):
            self._errors[kind] = error
            if tensor:
                self._worst[kind] = tensor

    def _check_outputs(self, outputs: Outputs, expected: Json) -> None:
        logits, loss = map(self._adapter.to_host, (outputs.logits, outputs.loss))
        confirm_logits(logits, self._job["precision"])
        counts, shape = self._expected["counts"], self._job["network"]["layers"][-1]["output"]
        self._note("logits", logits_error(logits, expected["logits"], counts, shape))
        self._note("loss", relative_error(loss, expected["loss"]))

    def _check_gradients(self, gradients: Named) -> None:
        found = {name: sketch(gradient) for name, gradient in gradients}
        expected = self._expected["gradients"]
        largest = max(float(np.linalg.norm(digest)) for digest in expected.values())
        last = self._last_weights()
        for name, digest in expected.items():
            if name not in found:
                self._missing = name
                self._note("gradient", math.inf, name)
                return
            is_zero = np.linalg.norm(digest) < _ZERO_GRADIENT * largest
            least = _SHARE_FOR_ZERO_GRADIENT * largest if is_zero else 0.0
            if name in last:
                self._note("last_gradient", relative_error(found[name], digest, least), name)
            if self._expected["tolerance"].get("against_both_lengths"):
                least = max(least, math.hypot(np.linalg.norm(found[name]), np.linalg.norm(digest)))
            self._note("gradient", relative_error(found[name], digest, least), name)

    def _last_weights(self) -> List[str]:
        """No ReLU lies between them and the loss, so their gradients stay exact in few bits."""
        if not self._expected["tolerance"].get("last_gradients"):
            return []
        return [weight["name"] for weight in self._job["network"]["layers"][-1]["weights"]]

    def _check_dropout(self) -> None:
        """No two frameworks draw the same masks, so dropout is held to its statistics."""
        self._adapter.control(rate=0, dropout=True)
        for node in seeded.nodes_of(self._job["network"], "dropout"):
            rate = node["rate"]
            dropped = self._adapter.drop(node["name"], np.ones((1, _DROPOUT_VALUES), np.float32))
            share = float(np.mean(dropped == 0))
            if abs(share - rate) > _DROPOUT_SIGMAS * math.sqrt(rate * (1 - rate) / dropped.size):
                self._faults.append(f"{node['name']} drops {share:.3g} of its values, not {rate:g}")
            elif not np.allclose(dropped[dropped != 0], 1 / (1 - rate), rtol=1e-3):
                self._faults.append(f"{node['name']} does not scale the values that it keeps")
        first, limit = self._logits_with_dropout(), self._expected["tolerance"]["logits"]
        others = (self._logits_with_dropout() for _ in range(_DROPOUT_TRIES))
        if not any(relative_error(other, first) > limit for other in others):
            self._faults.append("the step draws no fresh dropout masks")

    def _logits_with_dropout(self) -> Array:
        # Carried state would make the steps differ too.
        self._load_known_batch()
        return sketch(self._adapter.to_host(self._follow(self._adapter.step()).logits))

    def _check_update(self, update: UpdateCheck) -> None:
        """On another batch: with the same gradient twice, Adam's state would not show."""
        adapter, job = self._adapter, self._job
        adapter.load_timed_batch()
        adapter.control(job["network"]["training"]["optimiser"]["rate"], dropout=True)
        self._follow(adapter.step())
        self._note("update", *update.worst(adapter.own_weights()))
        self._load_known_batch()

    def complaint(self) -> Optional[str]:
        """What exceeds its tolerance, if anything."""
        tolerance = self._expected["tolerance"]
        limits = {
            "logits": tolerance["logits"],
            "loss": tolerance["logits"],
            "gradient": tolerance["gradients"],
            "last_gradient": tolerance.get("last_gradients"),
            "statistics": max(tolerance["update"], tolerance["logits"]),
            "update": tolerance["update"],
        }
        faults = list(self._faults)
        for kind, error in self._errors.items():
            name = f"{kind} of {self._worst[kind]}" if kind in self._worst else kind
            name = name.replace("last_gradient of", "gradient of", 1)
            if kind == "gradient" and self._missing:
                faults.append("no gradient for " + self._missing)
            elif math.isinf(error):
                faults.append(name + " not finite or of the wrong shape")
            elif error > limits[kind]:
                faults.append(f"{name} off by {error:.2g} (limit {limits[kind]:g})")
        return "; ".join(dict.fromkeys(faults)) or None

    def doubt(self) -> Optional[str]:
        """A network's limits are known to tell right from wrong."""
        return None

    def summary(self) -> Json:
        summary: Json = {"route": self._expected["route"]}
        for kind, error in self._errors.items():
            summary[kind + "_error"] = error if math.isfinite(error) else None
        summary.update(("worst_" + kind, name) for kind, name in self._worst.items())
        return summary


def logits_error(
    logits: Array, expected: List[Array], counts: List[int], shape: List[int]
) -> float:
    """Of a batch that holds each known sample `counts` times. `shape` is that of one's logits."""
    if logits.shape != (sum(counts), *shape):
        return math.inf
    if logits[0].size <= MAX_COPIED_LOGITS:
        rows = np.repeat(expected, counts, axis=0)
        return relative_error(logits.reshape(len(logits), -1), rows)
    # One row of each sample is sketched, and its repeats are compared with that row.
    errors = []
    digests = [digest for digest, count in zip(expected, counts) if count]
    for group, digest in zip(groups_of(logits, counts), digests):
        errors.append(relative_error(logits_digest(group[0]), digest))
        errors += [_distance(row, group[0]) for row in group[1:]]
    return max(errors)


def _distance(row: Array, first: Array) -> float:
    """As `relative_error`, without float64 copies of rows that may hold 50 million values."""
    error = float(np.linalg.norm(row - first) / np.linalg.norm(first))
    return error if math.isfinite(error) else math.inf
