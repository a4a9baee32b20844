"""Comparing a framework's outputs with the float64 reference, and computing that reference."""

import math
from typing import Dict, Optional

import numpy as np

from . import seeded
from .adapter import Adapter, Outputs
from .seeded import Array, Json
from .sketch import sketch


def compute_reference(adapter: Adapter, job: Json) -> Json:
    samples = []
    for counts in ([1, 0], [0, 1]):
        adapter.load(seeded.known_batch(job["seed"], job["network"], counts))
        outputs = adapter.step()
        gradients = adapter.gradients(outputs)
        samples.append(
            {
                "loss": float(adapter.to_host(outputs.loss)),
                "logits": adapter.to_host(outputs.logits)[0].tolist(),
                "gradients": {name: sketch(gradient).tolist() for name, gradient in gradients},
            }
        )
    return {"samples": samples}


def relative_error(found: Array, expected: Array) -> float:
    """Relative L2 error; infinite for a wrong shape or a value that is not finite."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    if found.shape != expected.shape or not np.isfinite(found).all():
        return math.inf
    distance, length = np.linalg.norm(found - expected), np.linalg.norm(expected)
    if length == 0:
        return math.inf if distance else 0.0
    return float(distance / length)


class Verification:
    """Collects the worst errors of the timed functions on the known batch."""

    def __init__(self, adapter: Adapter, expected: Json) -> None:
        self._adapter = adapter
        self._expected = expected
        self._errors: Dict[str, float] = {"logits": 0.0, "loss": 0.0}
        self._gradient_errors: Dict[str, float] = {}
        self._missing: Optional[str] = None

    def check_forward(self, outputs: Outputs) -> None:
        expected = self._expected
        wanted = {
            "logits": np.repeat(expected["logits"], expected["counts"], axis=0),
            "loss": expected["loss"],
        }
        for name, value in wanted.items():
            error = relative_error(self._adapter.to_host(getattr(outputs, name)), value)
            self._errors[name] = max(self._errors[name], error)

    def check_step(self, outputs: Outputs) -> None:
        self.check_forward(outputs)
        found = {name: sketch(gradient) for name, gradient in self._adapter.gradients(outputs)}
        for name, expected in self._expected["gradients"].items():
            if name in found:
                self._gradient_errors[name] = relative_error(found[name], expected)
            else:
                self._gradient_errors[name] = math.inf
                self._missing = name

    def complaint(self) -> Optional[str]:
        """What exceeds its tolerance, if anything."""
        tolerance, worst = self._expected["tolerance"], self._worst_gradient()
        checks = [
            ("logits", self._errors["logits"], tolerance["logits"]),
            ("loss", self._errors["loss"], tolerance["logits"]),
        ]
        faults = ["no gradient for " + self._missing] if self._missing else []
        if not self._missing:
            checks.append(
                ("gradient of " + worst, self._gradient_errors[worst], tolerance["gradients"])
            )
        for name, error, limit in checks:
            if math.isinf(error):
                faults.append(name + " not finite or of the wrong shape")
            elif error > limit:
                faults.append(f"{name} off by {error:.2g} (limit {limit:g})")
        return "; ".join(faults) or None

    def summary(self) -> Json:
        worst = self._worst_gradient()
        errors = dict(self._errors, gradient=self._gradient_errors[worst])
        summary: Json = {
            name + "_error": error if math.isfinite(error) else None
            for name, error in errors.items()
        }
        return dict(summary, worst_gradient=worst)

    def _worst_gradient(self) -> str:
        return max(self._gradient_errors, key=self._gradient_errors.__getitem__)
