"""Searching for a case's fastest verified settings, one kind of setting at a time."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

from dlmarks.launching.worker_process import Answer
from dlmarks.planning.plan import Case
from dlmarks.planning.settings import lack_of, precisions_in
from dlmarks.results.records import Settings, Status, Trial, Tuning

# Trials are short, so a lead smaller than this leaves the plainer settings in place.
_CLEAR_LEAD = 1.03


def with_settings(case: Case, settings: Settings) -> Case:
    return replace(case, precision=settings.precision, mode=settings.mode, options=settings.options)


@dataclass
class Search:
    case: Case
    measure: Callable[[Case], Answer]
    trials: list[Trial] = field(default_factory=list)
    # That of the first trial, which explains a search that finds nothing.
    first_answer: Answer = field(default_factory=Answer)
    _best: Trial | None = None
    _other_options: list[dict[str, str | bool]] = field(default_factory=list)

    def run(self) -> Tuning:
        for precision in precisions_in(self.case.precision):
            self._try(Settings(precision=precision, mode="standard"))
        if self._best and not self.case.stack.family.always_compiles:
            self._try(Settings(precision=self._best.settings.precision, mode="compiled"))
        for change in list(self._other_options):
            assert self._best
            best = self._best.settings
            self._try(best.model_copy(update={"options": best.options | change}))
        return Tuning(chosen=self._best.settings if self._best else None, trials=self.trials)

    def _try(self, settings: Settings) -> None:
        if lack_of(settings.precision, settings.mode, self.case.stack, self.case.device):
            return
        answer = self.measure(with_settings(self.case, settings))
        self.first_answer = self.first_answer or answer
        is_verified = answer["status"] == "verified"
        trial = Trial(
            settings=settings.model_copy(update={"options": answer.get("options", {})}),
            status=cast(Status, answer["status"]),
            reason=answer.get("reason"),
            ms=statistics.median(answer["step"]["samples_ms"]) if is_verified else None,
        )
        self.trials.append(trial)
        best_ms = self._best.ms if self._best else None
        if trial.ms and (not best_ms or trial.ms * _CLEAR_LEAD < best_ms):
            self._best, self._other_options = trial, answer.get("other_options", [])
