"""Estimates with 95% intervals. Times vary by factors, so all arithmetic is on logarithms."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

CONFIDENCE = 0.95
_MANY_PROCESSES = 1000
# Keeps exp() finite; an interval this wide says nothing either way.
_WIDEST = 100


@dataclass(frozen=True)
class Estimate:
    value: float
    # Of log(value). None where nothing is known of the spread, as with a single process.
    variance: float | None = None
    degrees_of_freedom: float = 0
    # An interval read from a table, which is given back as it was written.
    bounds: tuple[float, float] | None = None
    # Its processes ended because it was narrow enough, so its width says nothing of the noise.
    is_staged: bool = False

    @classmethod
    def of_interval(
        cls, value: float, low: float, high: float, processes: int | None
    ) -> "Estimate":
        freedom = processes - 1 if processes and processes > 1 else _MANY_PROCESSES
        # Of a lopsided interval the longer side counts, so that nothing derived is too narrow.
        deviation = math.log(max(high / value, value / low)) / _t_quantile(freedom)
        return cls(value, deviation**2, freedom, (low, high))

    @classmethod
    def of_processes(cls, medians: Sequence[float]) -> "Estimate":
        if len(medians) == 1:
            return cls(medians[0])
        logs = [math.log(median) for median in medians]
        mean = statistics.fmean(logs)
        variance = math.fsum((log - mean) ** 2 for log in logs) / (len(logs) - 1) / len(logs)
        return cls(math.exp(mean), variance, len(logs) - 1)

    @classmethod
    def of_two_stages(cls, medians: Sequence[float], pilot: int) -> "Estimate":
        """Where the first `pilot` processes decided how many there would be.

        This is Stein's interval: the mean of all, with the pilot's spread and degrees of freedom.
        The ordinary one would be too narrow, and is used only if it is the wider.
        """
        whole, first = cls.of_processes(medians), cls.of_processes(medians[:pilot])
        if len(medians) <= pilot or first.variance is None:
            return whole
        staged = cls(whole.value, first.variance * pilot / len(medians), pilot - 1)
        return max(staged, whole, key=lambda estimate: estimate.factor or 0)

    def is_wider_than(self, percent: float) -> bool:
        return (self.factor or 1) > 1 + percent / 100

    def aimed_at(self, target_percent: float | None) -> "Estimate":
        """Given the target that its processes were chosen for."""
        is_met = target_percent and self.factor and not self.is_wider_than(target_percent)
        return replace(self, is_staged=True) if is_met else self

    def scaled(self, factor: float) -> "Estimate":
        bounds = (factor * self.bounds[0], factor * self.bounds[1]) if self.bounds else None
        return replace(self, value=factor * self.value, bounds=bounds)

    @cached_property
    def factor(self) -> float | None:
        """The interval runs from value / factor to value * factor."""
        if self.variance is None:
            return None
        half_width = _t_quantile(self.degrees_of_freedom) * math.sqrt(self.variance)
        return math.exp(min(half_width, _WIDEST))

    @property
    def low(self) -> float | None:
        if self.bounds:
            return self.bounds[0]
        return self.value / factor if (factor := self.factor) else None

    @property
    def high(self) -> float | None:
        if self.bounds:
            return self.bounds[1]
        return self.value * factor if (factor := self.factor) else None


def processes_needed(pilot: Sequence[float], target: float) -> int:
    """For Stein's interval to lie within a factor of 1 + `target`."""
    factor = Estimate.of_processes(pilot).factor or 1
    return max(len(pilot), math.ceil(len(pilot) * (math.log(factor) / math.log1p(target)) ** 2))


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    if len(estimates) == 1:
        return estimates[0]
    return _product([(estimate, 1 / len(estimates)) for estimate in estimates])


def ratio(numerator: Estimate, denominator: Estimate) -> Estimate:
    return _product([(numerator, 1), (denominator, -1)])


def _product(powers: Sequence[tuple[Estimate, float]]) -> Estimate:
    """Of independent estimates, with Welch and Satterthwaite's degrees of freedom."""
    value = math.exp(math.fsum(power * math.log(estimate.value) for estimate, power in powers))
    parts = [
        (power**2 * estimate.variance, estimate.degrees_of_freedom)
        for estimate, power in powers
        if estimate.variance is not None
    ]
    if len(parts) < len(powers):
        return Estimate(value)
    variance = math.fsum(part for part, _ in parts)
    if variance == 0:
        return Estimate(value, 0, sum(freedom for _, freedom in parts))
    if any(estimate.is_staged for estimate, _ in powers):
        return _staged(value, parts)
    return Estimate(
        value, variance, 1 / math.fsum((part / variance) ** 2 / freedom for part, freedom in parts)
    )


def _staged(value: float, parts: Sequence[tuple[float, float]]) -> Estimate:
    """From variances and their degrees of freedom, which cannot be pooled where a target set them.

    Each error keeps the heavy tails of its pilot, so half-widths add as squares (Banerjee's rule).
    """
    squares = math.fsum(_t_quantile(freedom) ** 2 * variance for variance, freedom in parts)
    freedom = min(freedom for _, freedom in parts)
    return Estimate(value, squares / _t_quantile(freedom) ** 2, freedom, is_staged=True)


@lru_cache(maxsize=1024)
def _t_quantile(degrees_of_freedom: float) -> float:
    return float(_inverse_t()(degrees_of_freedom, (1 + CONFIDENCE) / 2))


@cache
def _inverse_t() -> Callable[[float, float], float]:
    # Imported late: SciPy is slow to load, and many reports have no interval.
    from scipy.special import stdtrit

    return stdtrit  # type: ignore[no-any-return]
