"""One check of `test-gpu` in one framework."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dlmarks.checks.findings import Finding
from dlmarks.checks.probes import Prober
from dlmarks.kinds.transfer.subject import Transfer
from dlmarks.launching.worker_process import Answer

# In less, a framework would hardly have opened the GPU.
_LEAST_TIME_S = 20


class Untested(Exception):
    """The check cannot be made here."""


class OutOfTime(Untested):
    """With more time it could be made."""


@dataclass
class Trial:
    prober: Prober
    answers: list[Answer] = field(default_factory=list)
    # Until the deadline that all the trials share.
    seconds_left: Callable[[], float] = lambda: math.inf

    def measure(self, *arguments: Any, **changes: Any) -> Answer:
        return self.keep(self._until_deadline().measure(*arguments, **changes))

    def transfer(self, transfer: Transfer) -> Answer:
        return self.keep(self._until_deadline().transfer(transfer))

    def keep(self, answer: Answer) -> Answer:
        self.answers.append(answer)
        if answer["status"] == "timeout":
            phase = answer.get("phase", "starting")
            if self.seconds_left() < _LEAST_TIME_S:
                raise OutOfTime(f"the time ran out while {phase}")
            raise Untested(f"still {phase} after the {self.prober.timeout_s:g} s of one process")
        return answer

    def require_gpu(self) -> None:
        if not self.prober.device.is_gpu:
            raise Untested("it needs a GPU")

    def _until_deadline(self) -> Prober:
        left_s = self.seconds_left()
        if left_s < _LEAST_TIME_S:
            raise OutOfTime("the time ran out")
        return replace(self.prober, timeout_s=min(self.prober.timeout_s, left_s))


Check = Callable[[Trial, str], Iterator[Finding]]
