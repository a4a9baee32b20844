"""Holding a prefill or a decoding step to the float64 model, which has no cache."""

import math
from typing import Dict, List, Optional

import numpy as np

from .. import seeded
from ..adapter import Outputs
from ..messages import Json, MeasuringJob
from ..observation import relative_error
from ..precision import confirm_logits
from ..verification import logits_error
from .digests import cache_digests
from .server import Server, window_of


class ServingVerification:
    """Decoding is checked at both ends of the cache.

    At its start, each key and the mask decide much of the result. At its end, the angles are large
    and the whole cache is read. The known tokens are fed in, since rounding may change a choice.
    """

    def __init__(self, server: Server, job: MeasuringJob) -> None:
        self._server, self._job = server, job
        self._expected: Json = job["expected"]
        self._counts: List[int] = self._expected["counts"]
        self._window, self._length = window_of(job["network"]), job["network"]["input"][0]
        self._known = seeded.known_batch(job["seed"], job["network"], self._counts)
        self._errors: Dict[str, float] = {}
        self._where = ""
        self._chose_wrongly = False
        self._start()

    def _start(self) -> None:
        if self._server.decodes:
            self._server.seek(0)
            self._server.feed(self._known.inputs[:, 0])
        else:
            self._server.load(self._known)

    def settled(self, outputs: Outputs) -> Outputs:
        for _ in range(self._server.settling_steps):
            self._start()
            outputs = self._server.step()
        return outputs

    def check_first_step(self, outputs: Outputs) -> None:
        self._check_logits(outputs, 0 if self._server.decodes else self._length - 1)

    def check_later_steps(self) -> None:
        if self._server.decodes:
            self._decode(range(1, self._window))
            self._fill_with_wrong_ending()
            self._server.seek(self._length - self._window)
            self._decode(range(self._length - self._window, self._length))
        rows = [0, sum(self._counts) - 1] if self._counts[1] else [0]
        for row, sample in zip(rows, self._expected["samples"]):
            for name, digest in cache_digests(self._server.cached(row), self._window).items():
                self._note("cache", relative_error(digest, sample["cache"][name]))
        if self._server.decodes:
            # The timed steps go round and round the last places, so the way back is checked too.
            self._decode(range(self._length - self._window, self._length)[:1])

    def _fill_with_wrong_ending(self) -> None:
        """So that only the decoding steps can put the right keys and values there."""
        rows = np.repeat([0, 1], self._counts)
        prompts = self._known.inputs[np.unique(rows, return_index=True)[1]]
        ending = prompts[:, -self._window :]
        ending[:] = (ending + 1) % self._job["network"]["vocabulary"]
        self._server.fill(prompts, rows)

    def _decode(self, positions: range) -> None:
        for position in positions:
            self._server.feed(self._known.inputs[:, position])
            self._check_logits(self._server.step(), position)

    def _check_logits(self, outputs: Outputs, position: int) -> None:
        logits = self._server.to_host(outputs.logits)
        confirm_logits(logits, self._job["precision"])
        expected = [sample["logits"][str(position)] for sample in self._expected["samples"]]
        error = logits_error(logits, expected, self._counts, [self._job["network"]["classes"]])
        if error > self._errors.get("logits", -1.0):
            self._where = f" at position {position}"
        self._note("logits", error)
        if math.isfinite(error):
            # A compiler may choose before it rounds the logits, and so break a tie.
            of_chosen = logits[np.arange(len(logits)), self._server.chosen()]
            self._chose_wrongly |= bool((of_chosen < logits.max(1)).any())

    def _note(self, kind: str, error: float) -> None:
        self._errors[kind] = max(error, self._errors.get(kind, 0.0))

    def complaint(self) -> Optional[str]:
        limit = self._expected["tolerance"]["logits"]
        faults = ["a chosen token has not the largest logit"] if self._chose_wrongly else []
        for kind, error in self._errors.items():
            where = self._where if kind == "logits" else ""
            if math.isinf(error):
                faults.append(f"{kind} not finite or of the wrong shape{where}")
            elif error > limit:
                faults.append(f"{kind} off by {error:.2g}{where} (limit {limit:g})")
        return "; ".join(faults) or None

    def doubt(self) -> Optional[str]:
        return None

    def summary(self) -> Json:
        errors = {k + "_error": e if math.isfinite(e) else None for k, e in self._errors.items()}
        return dict(errors, route=self._expected["route"], loss_error=None)
