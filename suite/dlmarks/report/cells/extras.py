"""What only some cells have: a whole training, a place on a curve, ceilings, a timeline."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

from dlmarks.results.records import Metric as StoredMetric
from dlmarks.results.records import NetworkInfo, PlannedCase, Record, Samples, Settings

# A laptop's burst was over in some seven seconds, so a share of a long run would miss it.
BURST_S = 3
_TIMELINE_POINTS = 240


@dataclass(frozen=True)
class Extras:
    # In one sample, for a language model.
    tokens: int | None = None
    # Of one copy.
    bytes: int | None = None
    training_steps: int | None = None
    # Only where every process really took that many steps.
    measured_training_s: float | None = None
    curve_axis: str | None = None
    curve_position: float | None = None
    # Of a sustained run: a step's mean time at the start, and over the last third.
    sustained_s: float | None = None
    burst_ms: float | None = None
    steady_ms: float | None = None
    communication_share: float | None = None
    # Of the framework's version.
    released: str | None = None
    # What each step did in this framework, and not in others, to give the same result.
    extra_work: str | None = None
    layout: str | None = None
    # What a tuned case chose.
    tuned_precision: str | None = None
    tuned_settings: str | None = None
    # The first step less a timed one, with an empty compile cache and with a filled one.
    compile_s: float | None = None
    cached_compile_s: float | None = None
    # The best on the same device, in the same precision and with as many threads.
    ceiling_tflops: float | None = None
    ceiling_gb_per_s: float | None = None
    # The half-width that its interval was to have.
    target_percent: float | None = None
    # What its network computes. The optimiser is None unless the step has an update.
    layers_hash: str | None = None
    optimiser: str | None = None
    convolutions: int | None = None
    # Those that XLA used on a CPU. Runs that do not say left the choice to XLA.
    kernels: str | None = None
    # What it was verified against: a network as "dlmarks" builds it, or a model's "own" code.
    reference: str | None = None
    # The kernel of its attention, where the framework has told.
    attention: str | None = None
    # The weights and the cache that one decoding step reads.
    bytes_read: int | None = None


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Metric:
    """The median, lowest and highest of what a script's processes printed."""

    name: str
    unit: str | None
    value: float
    lowest: float
    highest: float
    better: Literal["higher", "lower"] | None = None
    # One for each process.
    values: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.name}, {self.unit}" if self.unit else self.name


def extras_of(
    case: PlannedCase, subject: NetworkInfo, timed: Sequence[Samples], is_sustained: bool
) -> Extras:
    axis, position = case.curve or (None, None)
    totals = [_time_of_first(case.training_steps or 0, samples) for samples in timed]
    is_measured = bool(case.training_steps and totals and all(totals))
    phases = [_burst_and_steady(samples) for samples in timed if is_sustained]
    sustained: list[Any] = list(map(statistics.geometric_mean, zip(*phases, strict=True)))
    return Extras(
        subject.tokens,
        subject.bytes,
        case.training_steps,
        statistics.geometric_mean(totals) if is_measured else None,
        axis,
        position,
        *sustained,
    )


def settings_of(records: Sequence[Record]) -> dict[str, Any]:
    """The fields of `Extras` that say how a case's timed processes were run."""
    if not records:
        return {}
    first = records[0]
    chosen = first.tuning.chosen if first.tuning else None
    ceilings = next((record.ceilings for record in records if record.ceilings), None)
    return {
        "extra_work": "; ".join(first.extra_work) or None,
        "layout": first.provenance.layout or None,
        "attention": first.options.get("attention"),
        "kernels": first.options.get("kernels"),
        "tuned_precision": chosen.precision if chosen else None,
        "tuned_settings": _described(chosen) if chosen else None,
        "compile_s": _compile_seconds(r for r in records if r.had_cache is False),
        "cached_compile_s": _compile_seconds(r for r in records if r.had_cache),
        "ceiling_tflops": ceilings.tflops if ceilings else None,
        "ceiling_gb_per_s": ceilings.gb_per_s if ceilings else None,
    }


def _described(settings: Settings) -> str:
    options = (
        name.replace("_", " ") if value is True else value
        for name, value in settings.options.items()
    )
    return ", ".join([settings.precision, settings.mode, *(text for text in options if text)])


def _compile_seconds(records: Iterable[Record]) -> float | None:
    seconds = [
        max(record.first_step_ms - statistics.median(record.step.samples_ms), 0) / 1e3
        for record in records
        if record.step and record.first_step_ms
    ]
    return statistics.median(seconds) if seconds else None


def communication_share(records: Sequence[Record]) -> float | None:
    """What a step saves without its all-reduce. A share that noise takes below zero is zero."""
    ratios = [
        statistics.median(record.local_step.samples_ms) / statistics.median(record.step.samples_ms)
        for record in records
        if record.step and record.local_step
    ]
    return max(1 - statistics.geometric_mean(ratios), 0.0) if ratios else None


def _time_of_first(steps: int, samples: Samples) -> float:
    """In seconds; 0 if fewer steps were timed."""
    if samples.steps < steps:
        return 0
    blocks, rest = divmod(steps, samples.steps_per_block)
    whole = samples.steps_per_block * sum(samples.samples_ms[:blocks])
    return (whole + (rest * samples.samples_ms[blocks] if rest else 0)) / 1e3


def _ends_s(samples: Samples) -> list[float]:
    return list(accumulate(ms * samples.steps_per_block / 1e3 for ms in samples.samples_ms))


def _burst_and_steady(samples: Samples) -> tuple[float, float, float]:
    ends = _ends_s(samples)
    blocks = list(zip(ends, samples.samples_ms, strict=True))
    burst = [ms for end, ms in blocks if end <= min(BURST_S, ends[-1] / 5)]
    steady = [ms for end, ms in blocks if end > 2 * ends[-1] / 3]
    return ends[-1], statistics.fmean(burst or samples.samples_ms[:1]), statistics.fmean(steady)


def timeline_of(samples: Samples) -> tuple[tuple[float, float], ...]:
    """Seconds since the start, and a step's time then; neighbouring blocks are averaged."""
    ends, size = _ends_s(samples), -(-len(samples.samples_ms) // _TIMELINE_POINTS)
    return tuple(
        (ends[start : start + size][-1], statistics.fmean(samples.samples_ms[start : start + size]))
        for start in range(0, len(ends), size)
    )


def metrics_of(records: Sequence[Record]) -> tuple[Metric, ...]:
    printed: dict[tuple[str, str | None], list[StoredMetric]] = {}
    for metric in (metric for record in records for metric in record.metrics):
        printed.setdefault((metric.name, metric.unit), []).append(metric)
    return tuple(map(_over_processes, printed.values()))


def _over_processes(printed: Sequence[StoredMetric]) -> Metric:
    last, values = printed[-1], tuple(metric.value for metric in printed)
    middle = statistics.median(values)
    return Metric(last.name, last.unit, middle, min(values), max(values), last.better, values)
