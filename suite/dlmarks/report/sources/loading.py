"""Opening sources by name, so that no measurement is counted twice."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from dlmarks.catalog.lookup import locate, shipped
from dlmarks.catalog.published import load_published
from dlmarks.catalog.study import Workload, load_study
from dlmarks.dimensions import all_but_threads
from dlmarks.errors import DlmarksError
from dlmarks.progress import count_of
from dlmarks.report.cells.cell import Cell, Source
from dlmarks.report.sources.hints import NO_HINTS, Hints
from dlmarks.report.sources.runs import load_run
from dlmarks.report.sources.shared import is_shared_file, load_collection, load_shared, shared_id
from dlmarks.report.sources.submitted import load_submitted
from dlmarks.report.sources.table_file import load_table
from dlmarks.results.evidence import RUN, unpacked_run
from dlmarks.results.run_folder import MANIFEST, RunFolder
from dlmarks.results.submission import SubmittedRun

PUBLISHED = "published:"


def load_source(name: str | Path, hints: Hints = NO_HINTS) -> Source:
    if isinstance(name, str) and name.lower().startswith(PUBLISHED):
        return _load_published(name[len(PUBLISHED) :])
    path = Path(name)
    if SubmittedRun(path).exists:
        return load_submitted(path)
    if path.is_dir():
        if _collection_in(path):
            raise DlmarksError(f"{path} is a folder of shared files", fix="name one of them")
        return load_run(path)
    if is_shared_file(path):
        return load_shared(path)
    if not path.exists():
        raise DlmarksError(
            f"there is no run folder or table {path}",
            fix="give a run folder, a table or published:NAME (see `dlmarks list published`)",
        )
    if path.name == MANIFEST:
        return load_run(path.parent)
    if path.suffix.lower() == ".zip":
        with unpacked_run(path) as folder:
            return load_run(path / RUN, folder)
    source = load_table(path, hints)
    # An export of a published table keeps its credit.
    origins = {cell.setting.source for cell in source.cells if cell.setting.published}
    tables = [
        found for name, found in shipped("published table").items() if PUBLISHED + name in origins
    ]
    source.credit = "; ".join(load_published(found).credit for found in tables) or None
    return source


def load_sources(names: Sequence[str | Path], hints: Hints = NO_HINTS) -> list[Source]:
    paths = list(map(Path, names))
    sources = [
        source
        for name in dict.fromkeys(names)
        for source in _collection_in(Path(name), paths) or [load_source(name, hints)]
    ]
    if len(sources) > 1:
        _drop_copies(sources)
    return sources


def _collection_in(path: Path, among: Sequence[Path] = ()) -> list[Source]:
    is_run = RunFolder(path).exists or SubmittedRun(path).exists
    return load_collection(path, among) if path.is_dir() and not is_run else []


def _load_published(name: str) -> Source:
    path = locate("published table", name)
    table = load_published(path)
    source = load_table(path.with_suffix(".csv"))
    source.name, source.credit = PUBLISHED + table.name, table.credit
    source.notes += [f"{table.name}: {note}" for note in table.notes]
    source.cells = [
        replace(
            c,
            setting=replace(
                c.setting,
                model=table.models[c.setting.device],
                source=source.name,
                published=table.generation,
            ),
        )
        for c in source.cells
    ]
    if table.study:
        workloads = {w.network: w for w in load_study(locate("study", table.study)).workloads}
        source.cells = [_placed(c, workloads[c.workload.network]) for c in source.cells]
    return source


def _placed(cell: Cell, workload: Workload) -> Cell:
    """Such a table's step times come from the times of whole trainings."""
    axis, position = next(iter(workload.curve.items()), (None, None))
    steps = workload.training.steps_at(cell.workload.batch) if workload.training else None
    seconds = steps * cell.ms.value / 1e3 if steps and cell.ms else None
    extras = replace(
        cell.extras,
        training_steps=steps,
        measured_training_s=seconds,
        curve_axis=axis,
        curve_position=position,
    )
    return replace(cell, extras=extras)


def _drop_copies(sources: Sequence[Source]) -> None:
    """Run folders and published tables know more than a CSV copy of them, so they are kept."""
    owners: dict[Hashable, Source] = {}
    originals = {shared_id(c.run): s for s in sources if not s.shared_on for c in s.cells if c.run}
    for source in sorted(
        sources,
        key=lambda s: (
            not (s.manifest or s.name.startswith(PUBLISHED)),
            s.is_listed,
            -len(s.cells),
        ),
    ):
        whole = frozenset((*_case(c), c.ms.value if c.ms else None) for c in source.cells)
        kept, copied_from = [], None
        for cell in source.cells:
            # Without a run's id, equal times prove nothing unless the whole table is the same.
            identity = (cell.run, cell.setting.threads, *_case(cell)) if cell.run else whole
            owner = originals.get(cell.run or "") or owners.setdefault(identity, source)
            if owner is source:
                kept.append(cell)
            else:
                copied_from = owner
        if copied_from:
            copies = count_of(len(source.cells) - len(kept), "cell")
            source.notes.append(
                f"{source.name} repeats {copies} of {copied_from.name}, counted once."
            )
            source.cells = kept


def _case(cell: Cell) -> tuple[Hashable, ...]:
    setting, software = cell.setting, cell.software
    where = (setting.host, setting.card, setting.device, setting.label)
    return (where, all_but_threads(setting), software.stack or software.title, cell.workload)
