"""Searching for a case's fastest verified settings, one kind of setting at a time."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from dlmarks.launching.worker_process import Answer
from dlmarks.planning.language import shortage_of
from dlmarks.planning.plan import Case
from dlmarks.planning.settings import lack_of, precisions_in
from dlmarks.results.records import Settings, Status, Trial, Tuning

# Trials are short, so a lead smaller than this leaves the plainer settings in place.
_CLEAR_LEAD = 1.03


def with_settings(case: Case, settings: Settings) -> Case:
    return replace(case, precision=settings.precision, mode=settings.mode, options=settings.options)


class _Verified(NamedTuple):
    settings: Settings
    # A trial has few blocks, and a heap that still grows can slow half of them.
    fastest_ms: float
    other_options: list[dict[str, str | bool]]


@dataclass
class Search:
    case: Case
    measure: Callable[[Case], Answer]
    trials: list[Trial] = field(default_factory=list)
    # That of the first trial, which explains a search that finds nothing.
    first_answer: Answer = field(default_factory=Answer)

    def run(self) -> Tuning:
        standard = None
        for precision in precisions_in(self.case.precision):
            standard = _faster(standard, self._try(Settings(precision=precision, mode="standard")))
        if not standard:
            return Tuning(chosen=None, trials=self.trials)
        # Each mode has options of its own, with which the standard one may still come first.
        best = self._with_best_options(standard)
        if not self.case.stack.family.always_compiles:
            compiled = self._try(Settings(precision=standard.settings.precision, mode="compiled"))
            if compiled and _faster(standard, compiled) is compiled:
                best = _faster(best, self._with_best_options(compiled)) or best
        return Tuning(chosen=best.settings, trials=self.trials)

    def _with_best_options(self, start: _Verified) -> _Verified:
        best = start
        for change in start.other_options:
            changed = best.settings.model_copy(update={"options": best.settings.options | change})
            best = _faster(best, self._try(changed)) or best
        return best

    def _try(self, settings: Settings) -> _Verified | None:
        if lack_of(settings.precision, settings.mode, self.case.stack, self.case.device):
            return None
        if shortage_of(with_settings(self.case, settings)) and not shortage_of(self.case):
            return None  # a narrower precision fits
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
        if not trial.ms:
            return None
        fastest_ms = min(answer["step"]["samples_ms"])
        return _Verified(trial.settings, fastest_ms, answer.get("other_options", []))


def _faster(plainer: _Verified | None, other: _Verified | None) -> _Verified | None:
    if plainer and other:
        return other if other.fastest_ms * _CLEAR_LEAD < plainer.fastest_ms else plainer
    return plainer or other
