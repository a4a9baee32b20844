"""A heat map as data: speeds around 1, for each unit and case."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HeatMap:
    name: str
    title: str
    # Slowest first.
    rows: list[str]
    columns: list[str]
    values: list[list[float | None]]

    @property
    def description(self) -> str:
        """For readers who cannot see it."""
        return f"{self.title} in each case. The slowest are {', '.join(self.rows[:5])}."
