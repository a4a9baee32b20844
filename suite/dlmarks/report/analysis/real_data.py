"""What real data has shown, in words: missed targets, slow loaders and unreadable files."""

from collections.abc import Iterator, Sequence

from dlmarks.dimensions import phrases_of
from dlmarks.progress import count_of, first_of, significant
from dlmarks.report.cells.cell import Cell
from dlmarks.report.cells.real_data import RealData

_MOST_SENTENCES = 4


def target_text(data: RealData) -> str:
    if data.target_perplexity:
        return f"a perplexity of {data.target_perplexity:g}"
    return f"an accuracy of {100 * (data.target_accuracy or 0):g}%"


def score_text(data: RealData) -> str | None:
    """None if a seed has diverged."""
    if data.accuracy is not None:
        return f"{data.accuracy:.2%}"
    return significant(data.perplexity, 4) if data.perplexity else None


def _named(cell: Cell) -> str:
    settings = phrases_of(cell.setting, "threads", "task", "step", "feed", "loader_workers")
    return " in ".join([cell.software.title, *settings[:1]]) + "".join(
        f", {s}" for s in settings[1:]
    )


def _by_case(cells: Sequence[Cell]) -> list[list[Cell]]:
    """The cells from the user's folder that differ only in their workers."""
    sweeps: dict[object, list[Cell]] = {}
    for cell in (cell for cell in cells if cell.real_data.image_files and cell.ms):
        key = cell.setting.machine, cell.setting.threads, _named(cell), cell.workload
        sweeps.setdefault(key, []).append(cell)
    return [sorted(own, key=lambda c: c.real_data.workers_used or 0) for own in sweeps.values()]


def real_data_answer(cells: Sequence[Cell], titles: dict[str, str]) -> list[str]:
    trainings: dict[tuple[str, str], list[Cell]] = {}
    for cell in (cell for cell in cells if cell.real_data.seeds_on_target is not None):
        key = titles[cell.workload.network], target_text(cell.real_data)
        trainings.setdefault(key, []).append(cell)
    sentences = [_reaching(*key, own) for key, own in trainings.items()]
    return [*sentences, *map(_keeping_busy, _by_case(cells))][:_MOST_SENTENCES]


def _reaching(title: str, target: str, cells: Sequence[Cell]) -> str:
    """It names no winner, since times to a target differ widely from seed to seed."""
    times = sorted(filter(None, (cell.real_data.seconds_to_target for cell in cells)))
    if not times:
        return f"{title} missed {target} in {count_of(len(cells), 'case')}."
    span = " to ".join(dict.fromkeys(map(significant, (times[0], times[-1]))))
    share = f", in {len(times)} of {len(cells)} cases" if cells[1:] else ""
    return f"{title} reached {target} after {span} s{share}."


def _keeping_busy(sweep: Sequence[Cell]) -> str:
    fed = next((cell for cell in sweep if cell.real_data.limited_by == "device"), None)
    cell = fed or min(sweep, key=lambda cell: cell.real_data.data_wait_share or 0)
    workers = count_of(cell.real_data.workers_used or 0, "worker")
    what = f"the {cell.setting.device} busy with {cell.workload.network} in {_named(cell)}"
    return f"The folder keeps {what}, with {workers}." if fed else f"The folder cannot keep {what}."


def real_data_warnings(cells: Sequence[Cell]) -> Iterator[str]:
    for cell in cells:
        data = cell.real_data
        if data.seeds_on_target is not None and not data.seconds_to_target:
            seeds = cell.processes or 1
            end = f"It ended at {score}" if (score := score_text(data)) else "It diverged"
            yield (
                f"Missed its target: {_where(cell)} did not reach {target_text(data)} with "
                f"{seeds - data.seeds_on_target} of {count_of(seeds, 'seed')}. {end}."
            )
    # Of a sweep, only the best matters: too few workers are bound to be slow.
    best = (min(own, key=lambda c: c.real_data.data_wait_share or 0) for own in _by_case(cells))
    for cell in (*(cell for cell in cells if not cell.real_data.image_files), *best):
        if cell.real_data.limited_by in ("cpu", "disk"):
            yield _limit(cell)
    yield from _unreadable(cells)


def _where(cell: Cell) -> str:
    return f"{cell.workload.network} with {_named(cell)} on {cell.setting.device}"


def _limit(cell: Cell) -> str:
    data = cell.real_data
    seen = (
        f"{_where(cell)} waited for data {data.data_wait_share:.0%} of the time, with "
        f"{count_of(data.workers_used or 0, 'worker')}."
    )
    if data.limited_by == "disk":
        return f"The disk is the limit: {seen} Put the files on a faster or local disk."
    return f"The CPU is the limit: {seen} Give the loader more --workers, and cores for them."


def _unreadable(cells: Sequence[Cell]) -> Iterator[str]:
    """Frameworks have different decoders, so they need not agree."""
    found: dict[tuple[str | None, str], list[Cell]] = {}
    for cell in cells:
        if names := cell.real_data.unreadable_names:
            found.setdefault((cell.real_data.dataset, names), []).append(cell)
    for (folder, names), own in found.items():
        data = max((cell.real_data for cell in own), key=lambda data: data.tried_files or 0)
        frameworks = " and ".join(dict.fromkeys(cell.software.framework for cell in own))
        tried = "" if data.tried_files == data.image_files else " that were tried"
        log = f" {own[0].log} has each with its reason." if own[0].log else ""
        yield (
            f"Unreadable in {frameworks}, and passed over: {data.unreadable_files} of the "
            f"{data.tried_files:,} files{tried} in {folder}: {first_of(names.split(', '))}.{log}"
        )
