"""The processes that follow a pilot, to bring each case's interval within the target.

Their number depends on the pilot's spread and on the time left, never on how narrow the
interval has become meanwhile.
"""

import statistics
from collections.abc import Mapping, Sequence
from itertools import count

from dlmarks.catalog.study import Timing
from dlmarks.estimates import processes_needed
from dlmarks.results.records import RETRIED, TIMED, Record

MOST_PROCESSES = 50

# A case's latest records, by the number of their process.
Processes = Mapping[int, Record]


def seconds_left(cases: Sequence[Processes], timing: Timing) -> float:
    spent_s = sum(record.wall_s for records in cases for record in records.values())
    return timing.case_budget_s * len(cases) - spent_s


def further_processes(
    cases: Sequence[Processes], timing: Timing, wasted_s: float = 0
) -> list[tuple[int, int]]:
    """Each as its case's position and its own number, in rounds across the cases."""
    left_s = seconds_left(cases, timing) - wasted_s
    wanted = [_wanted(records, timing) for records in cases]
    further: list[tuple[int, int]] = []
    for process in count(timing.processes + 1):
        due = [index for index, number in enumerate(wanted) if number >= process]
        if not due:
            break
        for index in due:
            record = cases[index].get(process)
            if record:
                # Its failure spoils the cell, so it is tried again whatever the time.
                further += [(index, process)] if record.status in RETRIED else []
            elif (cost_s := _typical_seconds(cases[index])) <= left_s:
                further.append((index, process))
                left_s -= cost_s
    return further


def _wanted(records: Processes, timing: Timing) -> int:
    pilot = [records.get(process) for process in range(1, timing.processes + 1)]
    medians = [statistics.median(r.step.samples_ms) for r in pilot if r and r.step]
    is_sound = all(record.status in TIMED + RETRIED for record in records.values())
    if not (timing.target_percent and is_sound and len(medians) == len(pilot) > 1):
        return 0
    return min(processes_needed(medians, timing.target_percent / 100), MOST_PROCESSES)


def _typical_seconds(records: Processes) -> float:
    """The first process may have compiled or searched, which the next will not."""
    return statistics.median_low(r.wall_s for r in records.values() if r.status in TIMED)
