"""Language models: a table for each step, and tokens a second by batch and by length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dlmarks.estimates import Estimate
from dlmarks.progress import significant
from dlmarks.report.analysis.aggregates import Geomean
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.analysis.language import tokens_per_joule, utilisation
from dlmarks.report.analysis.model import Report
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.common import Part, alike_but_for, curves, per_second, timed_cells
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import describe_grid, flag_marks, legend_of


class _Words(NamedTuple):
    title: str
    time: str
    share: str
    remarks: tuple[str, ...] = ()


_WORDS = {
    "forward-backward-update": _Words("Training", "ms a step", "MFU"),
    "forward-backward": _Words("Training without an update", "ms a step", "MFU"),
    "forward": _Words("Inference", "ms a step", "MFU"),
    "prefill": _Words(
        "Prefill", "first token, ms", "MFU", ("Tokens/s counts the prompts' tokens.",)
    ),
    "decode": _Words("Decoding", "ms a token", "bandwidth", ("Tokens/s is for the whole batch.",)),
}
_MEANINGS = {
    "MFU": "MFU is the share of the peak arithmetic that the model's operations use.",
    "bandwidth": "Bandwidth is the share of the memory's peak that reading weights and cache uses.",
}


def is_of_language(grid: Grid) -> bool:
    return bool(grid.setting.sequence) and grid.setting.step in _WORDS


def language_views(report: Report) -> Iterator[Part]:
    grids = list(filter(is_of_language, report.grids))
    for group in alike_but_for(grids, "sequence"):
        yield _table(report, group)
    yield from _figures(report, grids)


def _rate(cell: Cell, ms: Estimate) -> Estimate:
    return per_second(cell.workload.batch * (cell.extras.tokens or 1), ms)


def _table(report: Report, grids: Sequence[Grid]) -> Table:
    first, words = grids[0], _WORDS[grids[0].setting.step]
    headers = ["model", "batch x length", "framework", "tokens/s", words.time, words.share]
    title = f"{words.title} on {first.setting.device}: {describe_grid(first)}".removesuffix(": ")
    table = Table(
        title, [*headers, "tokens/J", "attention"], labels=3, minor=("tokens/J", "attention")
    )
    means = {(mean.grid, mean.workload): mean for mean in report.geomeans}
    places = [(grid, workload) for grid in grids for workload in grid.columns]
    order = list(dict.fromkeys(workload.network for _, workload in places))
    places.sort(key=lambda at: (order.index(at[1].network), at[0].setting.sequence, at[1].batch))
    for grid, workload in places:
        rows = [
            [Entry(grid.rows[software]), *_entries(cell, table)]
            for software, cell in grid.columns[workload].items()
        ]
        if (mean := means.get((grid, workload))) and len(mean.cells) > 1:
            rows.append(_mean_entries(mean, len(rows), table))
        labels = [report.titles[workload.network], f"{workload.batch} x {grid.setting.sequence}"]
        for row in rows:
            table.rows.append(Row([*map(Entry, labels), *row]))
            labels = ["", ""]
    cells = [cell for grid in grids for cell in grid.cells]
    table.legend = legend_of(first.setting, cells, "") + list(words.remarks)
    table.legend += [_MEANINGS[words.share]] * any(map(utilisation, cells))
    return table.without_empty_columns()


def _entries(cell: Cell, table: Table) -> list[Entry]:
    if not (cell.ms and cell.counts and cell.extras.tokens):
        time = Entry(with_margin(cell.ms)) if cell.ms else NOTHING
        return [Entry(cell.status), time, NOTHING, NOTHING, NOTHING]
    marks = flag_marks(table, [cell])
    marks += table.mark(f"{cell.extras.tuned_settings}.") if cell.extras.tuned_settings else ()
    share, per_joule = utilisation(cell), tokens_per_joule(cell)
    is_measured = share and share.peak == "measured"
    basis = ["Of the run's measured ceiling, since no data sheet gives a peak."] * bool(is_measured)
    return [
        Entry(with_margin(_rate(cell, cell.ms)), marks=marks),
        Entry(significant(cell.ms.value)),
        Entry(f"{share.value:.0%}", marks=table.mark(*basis)) if share else NOTHING,
        Entry(significant(per_joule)) if per_joule else NOTHING,
        Entry(cell.extras.attention) if cell.extras.attention else NOTHING,
    ]


def _mean_entries(mean: Geomean, rows: int, table: Table) -> list[Entry]:
    partial = [f"Over {', '.join(mean.frameworks)} only."] * (len(mean.cells) < rows)
    marks = table.mark(*partial) + flag_marks(table, mean.cells)
    rate = Entry(with_margin(_rate(mean.cells[0], mean.ms)), marks=marks)
    return [Entry("geometric mean"), rate, Entry(significant(mean.ms.value)), *[Entry("")] * 3]


def _figures(report: Report, grids: list[Grid]) -> Iterator[Part]:
    setups = alike_but_for(grids, "sequence", "step")
    names = {grid: _setup_name(group[0], setups) for group in setups for grid in group}
    by_batch, by_length = [], []
    for grid, cell, ms in timed_cells(grids):
        batch, length = cell.workload.batch, grid.setting.sequence or 0
        what = f"{report.titles[cell.workload.network]}, {grid.setting.step}"
        what = what.replace("forward-backward-update", "training")
        line, rate = grid.rows[cell.software] + names[grid], _rate(cell, ms)
        if cell.extras.tokens:
            by_batch.append((cell, f"{what}, {length} long", line, (batch, rate)))
            by_length.append((cell, f"{what}, batch {batch}", line, (length, rate)))
    for points, name, axis in (
        (by_batch, "batch", "batch size"),
        (by_length, "sequence", "sequence length"),
    ):
        texts = (f"tokens-by-{name}", f"Tokens a second by {axis}", axis, "tokens a second")
        yield from curves(points, *texts, doubling_x=True, log_y=len(setups) > 1)


def _setup_name(grid: Grid, setups: Sequence[Sequence[Grid]]) -> str:
    """The grid's name without its step and its length, which the panels give."""
    if len(setups) == 1:
        return ""
    device, _, rest = grid.name.partition("@")
    unsaid = (grid.setting.step, f"sequence={grid.setting.sequence}")
    return " on " + " ".join([device, *(part for part in rest.split("/") if part not in unsaid)])
