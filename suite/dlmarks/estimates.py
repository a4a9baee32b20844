"""Estimates with 95% intervals. Times vary by factors, so all arithmetic is on logarithms."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

CONFIDENCE = 0.95
_MANY_PROCESSES = 1000
# Keeps exp() finite; an interval this wide says nothing either way.
_WIDEST = 100

# An estimate, and the power that it is raised to in a product.
Power = tuple["Estimate", float]
# The variance of a logarithm, and its degrees of freedom.
Spread = tuple[float, float]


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
    # Its value in each round of its pilot, and its number of processes. Whatever the machine did
    # in a round it did to all cases, so these show how far two cells err together.
    pilot: tuple[float, ...] = field(default=(), compare=False, repr=False)
    processes: int = field(default=0, compare=False, repr=False)
    # Of a mean or a ratio: the cells that it is made from.
    terms: tuple[Power, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of_interval(
        cls,
        value: float,
        low: float,
        high: float,
        processes: int | None,
        pilot: Sequence[float] = (),
    ) -> "Estimate":
        freedom = processes - 1 if processes and processes > 1 else _MANY_PROCESSES
        # Of a lopsided interval the longer side counts, so that nothing derived is too narrow.
        deviation = math.log(max(high / value, value / low)) / _t_quantile(freedom)
        count = max(processes or 0, len(pilot))
        return cls(value, deviation**2, freedom, (low, high), pilot=tuple(pilot), processes=count)

    @classmethod
    def of_processes(cls, medians: Sequence[float]) -> "Estimate":
        if len(medians) == 1:
            return cls(medians[0])
        logs = [math.log(median) for median in medians]
        mean = statistics.fmean(logs)
        variance = math.fsum((log - mean) ** 2 for log in logs) / (len(logs) - 1) / len(logs)
        return cls(
            math.exp(mean), variance, len(logs) - 1, pilot=tuple(medians), processes=len(medians)
        )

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
        wider = max(staged, whole, key=lambda estimate: estimate.factor or 0)
        return replace(wider, pilot=first.pilot, processes=len(medians))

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


def _product(powers: Sequence[Power]) -> Estimate:
    """The cells on one side of the fraction may have drifted together.

    The two sides count as independent. Drift that they share cancels, so this errs wide.
    """
    value = math.exp(math.fsum(power * math.log(estimate.value) for estimate, power in powers))
    if any(estimate.variance is None for estimate, _ in powers):
        return Estimate(value)
    terms = tuple(
        (cell, power * inner)
        for estimate, power in powers
        for cell, inner in estimate.terms or ((estimate, 1),)
        if cell.variance
    )
    if not terms:
        return Estimate(value, 0, sum(estimate.degrees_of_freedom for estimate, _ in powers))
    sides = ([term for term in terms if term[1] > 0], [term for term in terms if term[1] < 0])
    parts = [_spread_of_side(side) for side in sides if side]
    if any(cell.is_staged for cell, _ in terms):
        return Estimate(value, *_staged(parts), is_staged=True, terms=terms)
    return Estimate(value, *_welch(parts), terms=terms)


def _spread_of_side(terms: Sequence[Power]) -> Spread:
    """Where rounds are unknown or cannot be matched, the cells are taken to err as one."""
    by_rounds: dict[int, list[Power]] = defaultdict(list)
    for term in terms:
        pilot = term[0].pilot
        by_rounds[len(pilot) if len(set(pilot)) > 1 else 0].append(term)
    width = math.fsum(
        _half_width_by_rounds(group) if rounds and group[1:] else sum(map(_half_width, group))
        for rounds, group in by_rounds.items()
    )
    freedom = min(cell.degrees_of_freedom for cell, _ in terms)
    return (width / _t_quantile(freedom)) ** 2, freedom


def _half_width(term: Power) -> float:
    cell, power = term
    return abs(power) * _t_quantile(cell.degrees_of_freedom) * math.sqrt(cell.variance or 0)


def _half_width_by_rounds(terms: Sequence[Power]) -> float:
    """With equal numbers of processes, this is Student's interval on each round's mean.

    Otherwise two cells share only some rounds: their covariance is that of one round over the
    larger of their numbers. Taking the cells by rising number sums that for all pairs.
    """
    ordered = sorted(terms, key=lambda term: term[0].processes)
    shares = [*(1 / cell.processes for cell, _ in ordered), 0]
    rounds, square = [0.0] * len(ordered[0][0].pilot), 0.0
    for position, term in enumerate(ordered):
        logs = [math.log(median / term[0].pilot[0]) for median in term[0].pilot]
        mean = statistics.fmean(logs)
        deviations = [log - mean for log in logs]
        scale = _half_width(term) * math.sqrt(term[0].processes) / math.hypot(*deviations)
        rounds = [total + scale * own for total, own in zip(rounds, deviations, strict=True)]
        square += (shares[position] - shares[position + 1]) * math.hypot(*rounds) ** 2
    # A pilot that saw little drift ends early and shows little correlation, both by the same luck.
    is_uneven = shares[0] != shares[-2]
    return max(math.sqrt(square), math.hypot(*map(_half_width, terms)) if is_uneven else 0)


def _welch(parts: Sequence[Spread]) -> Spread:
    """Of independent errors, with Welch and Satterthwaite's degrees of freedom."""
    variance = math.fsum(part for part, _ in parts)
    if variance == 0:
        return 0, sum(freedom for _, freedom in parts)
    return variance, 1 / math.fsum((part / variance) ** 2 / freedom for part, freedom in parts)


def _staged(parts: Sequence[Spread]) -> Spread:
    """Degrees of freedom cannot be pooled where a target set them.

    Each error keeps the heavy tails of its pilot, so half-widths add as squares (Banerjee's rule).
    """
    squares = math.fsum(_t_quantile(freedom) ** 2 * variance for variance, freedom in parts)
    freedom = min(freedom for _, freedom in parts)
    return squares / _t_quantile(freedom) ** 2, freedom


@lru_cache(maxsize=1024)
def _t_quantile(degrees_of_freedom: float) -> float:
    return float(_inverse_t()(degrees_of_freedom, (1 + CONFIDENCE) / 2))


@cache
def _inverse_t() -> Callable[[float, float], float]:
    # Imported late: SciPy is slow to load, and many reports have no interval.
    from scipy.special import stdtrit

    return stdtrit  # type: ignore[no-any-return]
