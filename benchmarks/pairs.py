"""Ratios from interleaved pairs, and the rows of the benchmark's table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dlmarks.estimates import Estimate
from dlmarks.progress import significant


@dataclass(frozen=True)
class Row:
    measure: str
    # None if it cannot be measured here.
    found: Estimate | None
    lowest: float | None = None
    highest: float | None = None
    unit: str = ""
    note: str = ""

    def cells(self) -> list[str]:
        target = f"{self.lowest:g} to {self.highest:g}" if self.lowest and self.highest else None
        target = target or (f"≥ {self.lowest:g}" if self.lowest else f"≤ {self.highest:g}")
        if not self.found:
            return [self.measure, target + self.unit, "", "", "not measured", self.note]
        low, high = self.found.low, self.found.high
        interval = f"{significant(low)} to {significant(high)}" if low and high else ""
        value = significant(self.found.value) + self.unit
        return [self.measure, target + self.unit, value, interval, self._verdict(), self.note]

    def _verdict(self) -> str:
        assert self.found
        low, high = self.found.low or self.found.value, self.found.high or self.found.value
        lowest, highest = self.lowest or 0, self.highest or float("inf")
        if lowest <= low and high <= highest:
            return "met"
        return "missed" if high < lowest or low > highest else "lost in noise"


def interleaved(sides: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Every other round runs backwards, so that a steady drift favours no side."""
    found: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            found[name].append(sides[name]())
    return found


def paired(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    return Estimate.of_processes([a / b for a, b in zip(numerators, denominators, strict=True)])
