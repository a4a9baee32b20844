"""Holding the functions that will be timed to the model's own float64 results."""

import math
from typing import Dict, List, Optional

import numpy as np

from ..adapter import CaseError, Named, Outputs, Unsupported
from ..messages import Json, ModelJob
from ..seeded import Array
from ..update_check import UpdateCheck
from . import limits
from .adapter import ModelAdapter
from .known_batch import known_order, samples_of
from .limits import UNJUDGED, Miss

# Results in 16 bits are never this many times closer than their rounding would have them.
_TOO_EXACT = 100
# Below fp32, equal values round alike, which a sum that nearly cancels feels more than random
# errors. So this share of the gradients can pass their limits in a correct run.
_MOST_STRAYS = 0.05


class ModelVerification:
    """As `Verification`. Without a reference, it only asks that the results be finite."""

    def __init__(self, adapter: ModelAdapter, job: ModelJob) -> None:
        self._adapter, self._job, self._expected = adapter, job, job["expected"]
        self._trains = job["step"] != "forward"
        self._rate = job["network"]["training"]["optimiser"]["rate"]
        self._obstacle: Optional[str] = self._expected.get("obstacle")
        if not (self._obstacle or _is_same(adapter.identity, self._expected["identity"])):
            self._obstacle = (
                "it gets other weights or inputs each time that it is built; "
                "draw both on the CPU, from the global random generators"
            )
        self._worst: Dict[str, Miss] = {}
        self._faults: List[str] = []
        self._unjudged, self._has_many_strays = 0, False
        self._has_dropout = self._trains and not self._obstacle and self._expected["has_dropout"]
        adapter.control(rate=0, dropout=not self._has_dropout)
        if self._obstacle:
            adapter.load_timed_batch()
            return
        share, distinct = job["batch"] // job["ranks"], self._expected["distinct"]
        orders = (
            np.repeat(known_order(distinct, r), share // distinct) for r in range(job["ranks"])
        )
        adapter.load_for_ranks([samples_of(adapter.program.inputs, share, o) for o in orders])

    def settled(self, outputs: Outputs) -> Outputs:
        for _ in range(self._adapter.settling_steps):
            self._adapter.restore()
            outputs = self._adapter.step()
        return outputs

    def check_first_step(self, outputs: Outputs) -> None:
        self._check_outputs(outputs, "step")
        if self._trains and not self._obstacle:
            for gradients in self._adapter.gradients_of_ranks(outputs):
                self._check_gradients(gradients)

    def check_later_steps(self) -> None:
        if not self._trains:
            return
        adapter = self._adapter
        if self._job["step"] == "forward-backward-update" and not self._obstacle:
            self._check_update()
        adapter.control(rate=0, dropout=True)
        # No two devices draw the same masks, so this step can only be seen to work.
        for _ in range(adapter.settling_steps + 1 if self._has_dropout else 0):
            self._require_finite(adapter.step())
        adapter.restore()
        for _ in range(adapter.settling_steps + 1):
            self._check_outputs(adapter.forward(), "inference")

    def _note(self, kind: str, miss: Miss) -> None:
        if kind not in self._worst or miss.share > self._worst[kind].share:
            self._worst[kind] = miss

    def _require_finite(self, outputs: Outputs) -> None:
        for _, loss, arrays in self._adapter.results_of_ranks(outputs):
            if not all(np.isfinite(values).all() for values in (loss, *arrays)):
                raise CaseError("the model or its loss gives NaN or infinity")

    def _check_outputs(self, outputs: Outputs, which: str) -> None:
        if self._obstacle:
            self._require_finite(outputs)
            return
        for rank, loss, arrays in self._adapter.results_of_ranks(outputs):
            targets = self._expected[which][min(rank, 1)]
            found = limits.output_digests(arrays, float(loss) if "loss" in targets else None)
            misses = limits.misses_of(found, targets)
            for miss in misses:
                self._note("loss" if miss.name == "loss" else "logits", miss)
            large = [m for m in misses if m.name in found and found[m.name].size > _TOO_EXACT]
            is_exact = all(_TOO_EXACT * m.error < targets[m.name]["moved"] < 1 for m in large)
            if large and is_exact and self._job["precision"] in ("bf16", "fp16"):
                raise Unsupported(f"the model computes nothing in {self._job['precision']}")

    def _check_gradients(self, gradients: Named) -> None:
        found, targets = limits.digests_of(gradients), self._expected["gradients"]
        judged = []
        for miss in limits.misses_of(found, targets):
            target = targets[miss.name]
            is_there = miss.name in found and found[miss.name].sketch.any()
            if not (is_there or target["is_zero"] or target["moved"] > 1):
                self._faults.append("no gradient for " + miss.name)
            elif is_there and not np.isfinite(found[miss.name].sketch).all():
                self._faults.append(f"gradient of {miss.name} not finite")
            elif miss.limit < UNJUDGED and not target["is_zero"]:
                judged.append(miss)
                self._note("gradient", miss)
        self._unjudged = len(targets) - len(judged)
        strays = sum(miss.share > 1 for miss in judged)
        self._has_many_strays |= strays > max(1, _MOST_STRAYS * len(judged))
        median = limits.median_miss(found, targets, self._expected["setup"])
        if median:
            self._note("median_gradient", median)

    def _check_update(self) -> None:
        adapter, least = self._adapter, self._expected["setup"]["least_limits"]
        training = self._job["network"]["training"]
        update = UpdateCheck(training, adapter.own_weights(), least["gradients"])
        adapter.control(self._rate, dropout=not self._has_dropout)
        update.follow(adapter.own_gradients(adapter.step()), None)
        error, name = update.worst(adapter.own_weights())
        self._note("update", Miss(error, least["update"], name))
        adapter.restore()

    def _excess(self, kind: str) -> Optional[str]:
        miss = self._worst.get(kind)
        if not miss or miss.share <= 1:
            return None
        name = f"{kind} of {miss.name}" if kind in ("gradient", "update") else miss.name
        if math.isinf(miss.error):
            return name + " not finite or of the wrong shape"
        return f"{name} off by {miss.error:.2g} (limit {miss.limit:.2g})"

    def complaint(self) -> Optional[str]:
        excuses_strays = self._job["precision"] != "fp32" and not self._has_many_strays
        kinds = (kind for kind in self._worst if kind != "gradient" or not excuses_strays)
        return "; ".join([*self._faults[:3], *filter(None, map(self._excess, kinds))]) or None

    def doubt(self) -> Optional[str]:
        """Why it is not verified, though nothing is known to be wrong."""
        stray = self._excess("gradient")
        if stray:
            return f"{stray}, which may be rounding, since nearly all the others match"
        return self._obstacle or self._expected["doubt"]

    def summary(self) -> Optional[Json]:
        if self._obstacle:
            return None
        route = f"{self._expected['distinct']} distinct samples"
        summary: Json = {"route": route, "reference": "own", "loss_error": None}
        summary["reference_loss"] = self._expected["loss"]
        for kind, miss in self._worst.items():
            summary[kind + "_error"] = miss.error if math.isfinite(miss.error) else None
            if kind != "loss":
                summary[kind + "_tolerance"] = miss.limit
            if kind in ("gradient", "update"):
                summary["worst_" + kind] = miss.name
        return dict(summary, unjudged_gradients=self._unjudged if self._trains else None)


def _is_same(found: Array, expected: List[float]) -> bool:
    return len(found) == len(expected) and np.allclose(found, expected, rtol=1e-3, atol=1e-4)
