"""What a case measures: a network, or whatever another kind of measurement puts in its place."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dlmarks.catalog.dataset import Dataset


class Facts(NamedTuple):
    """What a report needs to turn a time into a rate."""

    parameters: int | None = None
    macs: int | None = None
    tokens: int | None = None
    # That each step copies to or from the GPU.
    bytes: int | None = None


class Subject(ABC):
    # A subclass may have these as fields, which would take a real property for their default.
    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...

        @property
        def title(self) -> str: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when what it does changes, so that a run is not resumed with another."""

    @property
    def facts(self) -> Facts:
        return Facts()

    @property
    def runs(self) -> "Subject":
        """The network that it trains, or else itself."""
        return self

    @property
    def dataset(self) -> Dataset | None:
        """What must be fetched before it can run."""
        return None

    @property
    def own_file(self) -> Path | None:
        """What --network takes in place of its name, unless the study defines it."""
        return None

    def options(self, spell: Callable[[Path], str]) -> list[str]:
        """The words that select it, in which `spell` writes any path."""
        return ["--network", spell(self.own_file) if self.own_file else self.name]

    def files(self) -> dict[str, Path]:
        """Those that a run keeps among its inputs, by their names there."""
        return {}

    def frameworks(self, of_study: tuple[str, ...]) -> tuple[str, ...]:
        """Those whose images it runs in. With none, it brings a stack of its own."""
        return of_study

    def packages(self, framework: str) -> tuple[str, ...]:
        """Requirements that it needs on top of a stack of this framework."""
        return ()
