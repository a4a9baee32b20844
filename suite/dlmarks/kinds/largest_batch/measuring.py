"""Finding the largest batch that fits, with a fresh process for each try."""

import math
import os
from collections.abc import Callable
from dataclasses import replace

from dlmarks.kinds.network.measuring import verify_and_time
from dlmarks.kinds.network.own_reference import survey_of
from dlmarks.launching.jobs import BRIEF
from dlmarks.launching.watched_job import failure_by_loss
from dlmarks.launching.worker_process import Answer, Outcome
from dlmarks.planning.plan import Case
from dlmarks.running.attempts import Attempts, Inherited, Series

# The search ends within this share of the answer.
_RESOLUTION = 1 / 16
# A batch that holds the known samples three to one verifies batch norm too.
_MULTIPLE = 4
# The host holds a few copies of a batch's input, so a search keeps that to a share of its memory.
_INPUT_SHARE_OF_HOST = 1 / 8


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    series = Series(timeout_s)

    def try_out(batch: int) -> Answer:
        outcome = verify_and_time(attempts, replace(case, batch=batch), BRIEF, series.left_s)
        return series.keep(f"batch {batch}", outcome)

    host_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    ceiling = int(_INPUT_SHARE_OF_HOST * host_memory / _sample_bytes(attempts, case, timeout_s))
    answer = find_largest_batch(try_out, case.batch, max(ceiling, 1))
    if case.device in attempts.lost:
        answer = failure_by_loss("during the search")
    return Outcome(answer, series.log)


def _sample_bytes(attempts: Attempts, case: Case, timeout_s: float) -> int:
    if case.graph:
        return 4 * math.prod(case.graph.input)
    survey = survey_of(attempts, case, timeout_s).answer.get("survey")
    return max(survey["input_bytes"], 1) if survey else 1


def find_largest_batch(try_out: Callable[[int], Answer], start: int, ceiling: int) -> Answer:
    """The answer of the largest batch that verifies, or else of the smallest that was tried."""
    fits, too_large = 0, None
    answers: dict[int, Answer] = {}
    batch: int | None = min(start, ceiling)
    while batch:
        answers[batch] = try_out(batch)
        if "step" in answers[batch]:
            fits = batch
        elif answers[batch]["status"] in ("mismatch", "timeout") or (
            not fits and not _is_too_large(answers[batch])
        ):
            return answers[batch]
        else:
            too_large = batch
        batch = _next_batch(fits, too_large, ceiling)
    if not fits:
        return answers[min(answers)]
    reason = "no larger batch was tried, for lack of the host's memory"
    if too_large:
        reason = f"{answers[too_large]['status']} at {too_large}: {answers[too_large]['reason']}"
    return answers[fits] | {"found_batch": fits, "reason": reason}


def _is_too_large(answer: Answer) -> bool:
    return answer["status"] == "out-of-memory"


def _next_batch(fits: int, too_large: int | None, ceiling: int) -> int | None:
    if too_large is None:
        return 2 * fits if 2 * fits <= ceiling else None
    middle = (fits + too_large) // 2
    if too_large > 2 * _MULTIPLE:
        middle -= middle % _MULTIPLE
    is_close = too_large - fits <= _RESOLUTION * fits
    return middle if fits < middle and not is_close else None
