"""Arranging cells into grids, one for each machine and setting, and giving each a short name."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from dlmarks.catalog.versions import versions_in
from dlmarks.dimensions import WORK
from dlmarks.report.analysis.laggards import Lag, lags_among
from dlmarks.report.cells.cell import Cell, Setting, Software, Source, Workload

# What tells two grids of one device apart, most telling first.
_TELLING = ("host", "card", "label", "threads", *WORK, "runtime", "driver", "source")
_QUALIFIERS = ("sender", *_TELLING, *(f.name for f in fields(Setting) if f.name not in _TELLING))


@dataclass(eq=False)
class Grid:
    """One setting's cells: software down, workloads across."""

    setting: Setting
    columns: dict[Workload, dict[Software, Cell]] = field(default_factory=dict)
    # The device's name, with as much added as makes it unique in its report: p100@node7.
    name: str = ""
    # The runs or tables that fill it.
    sources: list[str] = field(default_factory=list)

    @property
    def cells(self) -> Iterator[Cell]:
        return (cell for column in self.columns.values() for cell in column.values())

    @property
    def is_shared(self) -> bool:
        return any(cell.is_shared for cell in self.cells)

    @cached_property
    def rows(self) -> dict[Software, str]:
        """Each row's software and its label."""
        rows = dict.fromkeys(row for column in self.columns.values() for row in column)
        uses = Counter(row.title for row in rows)
        labels = {row: row.title if uses[row.title] == 1 else _full_title(row) for row in rows}
        # People know an image of their own by its name, and not by the version inside.
        in_images = {cell.software for cell in self.cells if "image" in cell.environment}
        return labels | {row: f"{row.stack} ({row.title})" for row in in_images}

    @cached_property
    def counted(self) -> dict[Workload, dict[str, list[Cell]]]:
        """The cells that enter averages, by framework, newest version first."""
        counted: dict[Workload, dict[str, list[Cell]]] = {}
        for cell in self.cells:
            if cell.counts:
                versions = counted.setdefault(cell.workload, {}).setdefault(
                    cell.software.framework, []
                )
                versions.append(cell)
        for frameworks in counted.values():
            for versions in frameworks.values():
                if len(versions) > 1:
                    versions.sort(key=_newness, reverse=True)
        return counted

    @cached_property
    def _lags(self) -> dict[tuple[Workload, Software], Lag]:
        found = (entry for own in self.columns.values() for entry in lags_among([*own.values()]))
        return {(cell.workload, cell.software): lag for cell, lag in found}

    def lag_of(self, cell: Cell) -> Lag | None:
        return self._lags.get((cell.workload, cell.software))

    def add(self, cell: Cell) -> None:
        self.columns.setdefault(cell.workload, {})[cell.software] = cell

    def overlaps(self, other: "Grid") -> bool:
        return any(cell.software in self.columns.get(cell.workload, ()) for cell in other.cells)


def grids_of(sources: Sequence[Source]) -> list[Grid]:
    """Runs on one host fill one grid together, unless both measured the same case."""
    grids: list[Grid] = []
    by_machine: dict[Setting, Grid] = {}
    taken: set[Setting] = set()
    for source in sources:
        for grid in _grids_in(source):
            first = by_machine.setdefault(replace(grid.setting, source=""), grid)
            if first is not grid and grid.setting.host and not first.overlaps(grid):
                for cell in grid.cells:
                    first.add(cell)
                first.sources += grid.sources
                first.setting = replace(first.setting, source=" + ".join(first.sources))
                continue
            if grid.setting in taken:  # two exports of runs in folders of the same name
                grid.setting = replace(grid.setting, source=f"{source.name}: {grid.setting.source}")
            taken.add(grid.setting)
            grids.append(grid)
    by_device = defaultdict(list)
    for grid in grids:
        by_device[grid.setting.device, grid.setting.task].append(grid)
    for (device, _), namesakes in by_device.items():
        _name(namesakes, device, "@", _QUALIFIERS)
    return grids


def _grids_in(source: Source) -> list[Grid]:
    grids: dict[Setting, Grid] = {}
    for cell in source.cells:
        own = cell.setting
        setting = replace(own, host=own.pool) if own.pool else own
        grid = grids.get(setting)
        if grid is None:
            grid = grids[setting] = Grid(setting, sources=[setting.source])
        grid.add(cell)
    return list(grids.values())


def _name(grids: list[Grid], name: str, joint: str, qualifiers: Sequence[str]) -> None:
    for position, qualifier in enumerate(qualifiers if len(grids) > 1 else ()):
        groups = defaultdict(list)
        for grid in grids:
            groups[_qualifier_text(grid, qualifier)].append(grid)
        if len(groups) > 1:
            for text, group in groups.items():
                _name(group, f"{name}{joint}{text}", "/", qualifiers[position + 1 :])
            return
    for grid in grids:
        grid.name = name


def _qualifier_text(grid: Grid, qualifier: str) -> str:
    setting = grid.setting
    # People know a shared file by its name, and not by the alias of its host.
    if qualifier == "sender" and grid.is_shared:
        path = Path(setting.source)
        return path.name if path.parts[2:] else setting.source
    if qualifier in ("sender", "host"):
        return setting.host or setting.source.removeprefix("published:")
    value = getattr(setting, qualifier)
    return value if isinstance(value, str) else f"{qualifier}={value}"


def _full_title(software: Software) -> str:
    libraries = {"CUDA": software.cuda, "cuDNN": software.cudnn}
    named = (f"{name} {version}" for name, version in libraries.items() if version)
    return software.stack or ", ".join([software.title, *named])


def _newness(cell: Cell) -> list[list[Version]]:
    versions = (cell.software.version, cell.software.cuda, cell.software.cudnn)
    return [versions_in(version or "") for version in versions]
