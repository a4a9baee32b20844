"""The kinds of measurement. Each is a folder of `kinds`, and other code knows only its traits.

Beside the `TRAITS` in its `__init__.py`, a folder holds one module for each stage:

- `planning.py` has `subjects` and `cases`, as `planning.cases.Planning` describes them;
- `measuring.py` has `measure`, as `running.attempts.Measuring` describes it;
- `views.py` has `views`, which gives a report's tables and figures of its cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

# In the order of a plan and of a report. A name is the `task` that is stored with a case.
KINDS = ("network", "largest-batch", "transfer", "script", "accuracy", "image-folder")


@dataclass(frozen=True)
class Traits:
    # Heads its cases in a plan.
    title: str
    # Its times fill the main table, and enter averages and speedups.
    is_averaged: bool = False
    # Its time is its result. So its interval is narrowed, and machines are ranked by it.
    is_timing: bool = False
    # It runs a network at some batch, and holds it to the network's reference.
    has_batch: bool = False
    # It looks for something, with many starts of the worker, and is not repeated.
    is_search: bool = False
    # dlmarks can neither verify it nor tell how long it will take.
    is_users_own: bool = False
    # On a CPU, its cases are stored as unsupported.
    needs_gpu: bool = False
    # What asks for it on the command line, where naming its subject does not.
    flag: str | None = None
    # Requirements that it needs on top of a stack, by framework.
    packages: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@cache
def traits_of(task: str) -> Traits:
    traits: Traits = part_of(task).TRAITS
    return traits


def part_of(task: str, *stage: str) -> Any:
    """Imported by name and only when needed, so that a report loads no container engine."""
    return import_module(".".join(["dlmarks.kinds", task.replace("-", "_"), *stage]))


def known_task(task: str) -> str:
    if task not in KINDS:
        raise ValueError(f"the task '{task}' is none of {', '.join(KINDS)}")
    return task
