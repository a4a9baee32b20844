"""What a cell has from real data: what was learnt and how soon, and whether its loader kept up."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dlmarks.estimates import Estimate
from dlmarks.progress import first_of
from dlmarks.report.cells.extras import Metric
from dlmarks.results.records import Feeding, Learning, Record

# From this share of the time on, the loader is what sets the pace.
_LIMITING_WAIT = 0.1
# From this share of the waiting on, reading the files explains it.
_LIMITING_READS = 0.5
_MOST_NAMED = 100


@dataclass(frozen=True)
class RealData:
    """Over a cell's processes. None is unknown, or does not apply."""

    # Its name, or the user's own folder.
    dataset: str | None = None
    target_accuracy: float | None = None
    target_perplexity: float | None = None
    # On the test set, at the end of the training.
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    perplexity: float | None = None
    perplexity_low: float | None = None
    perplexity_high: float | None = None
    seeds_on_target: int | None = None
    # Only if every seed has reached it.
    seconds_to_target: float | None = None
    seconds_to_target_low: float | None = None
    seconds_to_target_high: float | None = None
    energy_to_target_j: float | None = None
    training_energy_j: float | None = None
    # The part of the whole training that went into tests.
    testing_s: float | None = None
    projected_training_s: float | None = None
    # The same step with no loader.
    synthetic_ms: float | None = None
    workers_used: int | None = None
    data_wait_share: float | None = None
    # "device", "cpu" or "disk".
    limited_by: str | None = None
    # Of the user's own folder.
    read_samples_per_s: float | None = None
    image_files: int | None = None
    tried_files: int | None = None
    unreadable_files: int | None = None
    unreadable_names: str | None = None
    folder_passes: float | None = None


NO_REAL_DATA = RealData()


def real_data_of(records: Sequence[Record], folder: str | None) -> RealData:
    """Of a case's timed processes."""
    feedings = [record.feeding for record in records if record.feeding]
    if not feedings:
        return NO_REAL_DATA
    synthetic_ms = statistics.geometric_mean(map(_synthetic_ms, feedings))
    fields = {"synthetic_ms": synthetic_ms, "workers_used": feedings[0].workers, **_limit(feedings)}
    if learnings := learnings_of(records):
        testing_s = (
            max(learning.tests[-1].seconds - feeding.seconds, 0)
            for learning, feeding in zip(learnings, feedings, strict=True)
        )
        projected_s = synthetic_ms * max(feeding.steps for feeding in feedings) / 1e3
        fields |= {"testing_s": statistics.fmean(testing_s), "projected_training_s": projected_s}
        return RealData(**fields, **_learnt(learnings))
    return RealData(dataset=folder, **fields, **_files(records, feedings))


def learnings_of(records: Sequence[Record]) -> tuple[Learning, ...]:
    return tuple(record.learning for record in records if record.learning)


def whole_seconds(learnings: Sequence[Learning]) -> float | None:
    """None if a seed has diverged, which ends its training."""
    ends = [learning.tests[-1] for learning in learnings]
    is_whole = ends and all(test.loss is not None for test in ends)
    return statistics.geometric_mean(test.seconds for test in ends) if is_whole else None


def _synthetic_ms(feeding: Feeding) -> float:
    return statistics.median(feeding.synthetic.samples_ms)


def _idle_seconds(feeding: Feeding) -> float:
    """A device with work queued is not idle while the host waits for the next batch.

    It can have been idle for no longer than the steps themselves leave over. Workers that share
    a CPU's cores hold its steps up unseen, so there all that is left over counts.
    """
    left_over_s = feeding.seconds - feeding.steps * _synthetic_ms(feeding) / 1e3
    idle_s = min(feeding.waited_s, left_over_s if feeding.runs_ahead else feeding.seconds)
    return max(idle_s, left_over_s if feeding.shares_cores else 0, 0)


def _limit(feedings: Sequence[Feeding]) -> dict[str, Any]:
    idle_s, reading_s = sum(map(_idle_seconds, feedings)), sum(f.reading_s for f in feedings)
    share = idle_s / sum(feeding.seconds for feeding in feedings)
    loader = "disk" if reading_s >= _LIMITING_READS * idle_s else "cpu"
    return {"data_wait_share": share, "limited_by": loader if share >= _LIMITING_WAIT else "device"}


def _learnt(learnings: Sequence[Learning]) -> dict[str, Any]:
    first, ends = learnings[0], [learning.tests[-1] for learning in learnings]
    arrivals = [learning.first_on_target for learning in learnings]
    seconds = _of_all([test and test.seconds for test in arrivals], Estimate.of_processes)
    return {
        "dataset": first.dataset,
        "target_accuracy": first.target.get("accuracy"),
        "target_perplexity": first.target.get("perplexity"),
        **_interval("accuracy", _of_all([test.accuracy for test in ends], _mean_share)),
        **_interval("perplexity", _of_all([t.perplexity for t in ends], Estimate.of_processes)),
        "seeds_on_target": sum(map(bool, arrivals)),
        **_interval("seconds_to_target", seconds),
        "energy_to_target_j": _of_all([t and t.energy_j for t in arrivals], statistics.fmean),
        "training_energy_j": _of_all([test.energy_j for test in ends], statistics.fmean),
    }


def _of_all(values: Sequence[Any], summary: Callable[[Sequence[float]], Any]) -> Any:
    """Nothing is published from the lucky seeds alone."""
    return None if None in values else summary(values)


def _mean_share(shares: Sequence[float]) -> Estimate:
    """A share may be 0, so its mean is the arithmetic one."""
    mean, factor = statistics.fmean(shares), Estimate.of_processes([*map(math.exp, shares)]).factor
    if factor is None:
        return Estimate(mean)
    return Estimate(mean, bounds=(max(mean - math.log(factor), 0), min(mean + math.log(factor), 1)))


def _interval(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    if not estimate:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _files(records: Sequence[Record], feedings: Sequence[Feeding]) -> dict[str, Any]:
    found = [record.image_files for record in records if record.image_files]
    if not found:
        return {}
    names = sorted({name for files in found for name in files.unreadable})
    samples = records[0].key.batch * sum(feeding.steps for feeding in feedings)
    return {
        "read_samples_per_s": samples / max(sum(f.reading_s for f in feedings), 1e-9),
        "image_files": max(files.count for files in found),
        "tried_files": max(files.tried for files in found),
        "unreadable_files": len(names),
        "unreadable_names": first_of(names, _MOST_NAMED) or None,
        "folder_passes": max(files.passes for files in found),
    }


def learning_metrics(learnings: Sequence[Learning]) -> tuple[Metric, ...]:
    """So that `compare` judges them."""
    ends = [learning.tests[-1] for learning in learnings]
    arrivals = [learning.first_on_target for learning in learnings]
    found: list[tuple[str, Literal["higher", "lower"], list[Any]]] = [
        ("accuracy", "higher", [test.accuracy for test in ends]),
        ("perplexity", "lower", [test.perplexity for test in ends]),
        ("seconds_to_target", "lower", [test and test.seconds for test in arrivals]),
    ]
    return tuple(
        Metric(name, None, statistics.median(values), min(values), max(values), better, (*values,))
        for name, better, values in found
        if values and None not in values
    )
