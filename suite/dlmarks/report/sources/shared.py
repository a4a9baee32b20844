"""The file that `dlmarks share` writes: a run's cells, in JSON. Its keys are never renamed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pydantic

from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate
from dlmarks.files import json_sha256
from dlmarks.kind import known_task
from dlmarks.report.cells.cell import SHARED_RUN, Cell, Source
from dlmarks.report.cells.conditions import FLAGS
from dlmarks.results.records import Stored
from dlmarks.results.run_folder import read_stored

_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_MARK = b'"dlmarks_shared"'
LEFT_OUT = "Left out: "
MOST_BYTES = 20_000_000
_SMALLEST, _LARGEST = 1e-9, 1e15


class SharedRun(Stored):
    model_config = pydantic.ConfigDict(extra="ignore")

    dlmarks_shared: bool
    format_version: int
    dlmarks_version: str
    # The day alone.
    date: str
    titles: dict[str, str]
    warnings: list[str]
    cells: list[Cell] = pydantic.Field(min_length=1)

    @pydantic.model_validator(mode="after")
    def _numbers_are_usable(self) -> "SharedRun":
        """These files come from strangers, and one of them must not bring a whole table down."""
        for cell in self.cells:
            known_task(cell.setting.task)
            if not all(_SMALLEST <= number <= _LARGEST for number in _positive_numbers(cell)):
                raise ValueError(f"a figure of {cell.workload.network} is out of range")
            if not FLAGS.keys() >= set(cell.flags):
                raise ValueError(f"it has flags that are unknown here: {', '.join(cell.flags)}")
            if cell.workload.network not in self.titles:
                raise ValueError(f"{cell.workload.network} has no title")
        return self


def _positive_numbers(cell: Cell) -> Iterator[float]:
    yield from (cell.workload.batch, cell.setting.ranks, cell.setting.nodes, cell.pace.clock_share)
    optional = (cell.macs, cell.readings.energy_j, cell.extras.tokens, cell.setting.threads)
    yield from filter(None, (*optional, cell.pace.tflops, cell.pace.gb_per_s))
    parts = (cell.readings, cell.extras, cell.real_data)
    counts = (value for part in parts for value in vars(part).values() if isinstance(value, int))
    yield from filter(None, counts)
    for estimate in filter(None, (cell.ms, cell.forward_ms)):
        yield from _of_estimate(estimate)


def _of_estimate(estimate: Estimate) -> Iterator[float]:
    yield from (estimate.value, *estimate.pilot, *(estimate.bounds or ()))
    if estimate.variance is not None:
        yield from (
            estimate.degrees_of_freedom,
            estimate.processes,
            1 + estimate.variance if estimate.variance >= 0 else 0,
        )


def shared_id(run: str) -> str:
    """By this a run knows its own shared copy, which does not lead back to it."""
    return f"{SHARED_RUN}{json_sha256(run)[:12]}"


def is_shared_file(path: Path) -> bool:
    """By its contents, since people give it any name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(256)
        if path.suffix.lower() == ".json" and (b"{" + _MARK).startswith(head):
            return True  # cut off before its mark, as by a failed upload
        return bool(_OPENING.match(head)) and _MARK in head + file.read(MOST_BYTES)


def load_shared(path: Path) -> Source:
    if path.stat().st_size > MOST_BYTES:
        raise DlmarksError(f"{path} is larger than the {MOST_BYTES:,} bytes of a shared file")
    stored = read_stored(path, SharedRun)
    return Source(
        str(path),
        [replace(c, setting=replace(c.setting, source=str(path))) for c in stored.cells],
        warnings=[f"{path.name}: {warning}" for warning in stored.warnings],
        titles=stored.titles,
        shared_on=stored.date,
    )


def load_collection(folder: Path, among: Sequence[Path] = ()) -> list[Source]:
    """Its shared files. Others, such as the page that was made of them, are passed over.

    `among` is all that the report was given.
    """
    others = {path.resolve() for path in among if path.is_dir()} - {folder.resolve()}
    sources, damaged = [], []
    for path in filter(is_shared_file, sorted(folder.iterdir())):
        try:
            source = load_shared(path)
        except DlmarksError as error:
            damaged.append(error)
            continue
        # A page that is published should not show where the folder lay.
        has_namesake = any(is_shared_file(other / path.name) for other in others)
        name = f"{folder.resolve().name}/{path.name}" if has_namesake else path.name
        cells = [replace(c, setting=replace(c.setting, source=name)) for c in source.cells]
        sources.append(replace(source, name=name, cells=cells, is_listed=True))
    if damaged and not sources:
        raise damaged[0]
    for source in sources[:1]:
        source.warnings += [f"{LEFT_OUT}{e.seen.removeprefix(f'{folder}/')}" for e in damaged]
        source.warnings += [
            f"{LEFT_OUT}the shared files in {inner.name}/. Name that folder too to include them."
            for inner in sorted(folder.iterdir())
            if inner.resolve() not in others and any(map(is_shared_file, inner.glob("*")))
        ]
    return sources
