"""What the views of real data share."""

from collections.abc import Sequence

from dlmarks.dimensions import phrases_of
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell
from dlmarks.report.views.common import alike_but_for
from dlmarks.report.views.table import NOTHING, Entry
from dlmarks.report.views.tables import describe_grid

# These stand beside the framework's name, or in a column of their own.
_SETTINGS = ("precision", "mode", "loader_workers")
WAITING_LEGEND = (
    "Waiting is the share of the steps' time in which the device had no data. From 10% on, the "
    "limit is the loader: its disk, or else its CPU."
)


class Labels:
    """With one machine, a table's title names it and no row needs to."""

    def __init__(self, grids: Sequence[Grid], *, with_workers: bool) -> None:
        self._is_several = len(alike_but_for(grids, *_SETTINGS)) > 1
        self._has_precisions = len({grid.setting.precision for grid in grids}) > 1
        self._unsaid = ["threads", "task", "step", "feed", "precision"]
        self._unsaid += [] if with_workers else ["loader_workers"]
        self._names = {
            grid: min((other.name for other in group), key=len).partition("/loader_workers")[0]
            for group in alike_but_for(grids, "loader_workers")
            for grid in group
        }
        is_one = grids and not self._is_several
        self.where = f" on {grids[0].setting.device}: {describe_grid(grids[0])}" if is_one else ""

    def of(self, grid: Grid, cell: Cell) -> str:
        setting = grid.setting
        says_precision = self._has_precisions or setting.precision != "fp32"
        words = [grid.rows[cell.software], *[setting.precision] * says_precision]
        label = ", ".join([*words, *phrases_of(setting, *self._unsaid)])
        name = self._names[grid].partition("@loader_workers")[0]
        return f"{label} on {name}" if self._is_several else label


def waiting_entries(cell: Cell) -> list[Entry]:
    data = cell.real_data
    if data.data_wait_share is None:
        return [NOTHING, NOTHING]
    limit = {"cpu": "loader's CPU"}.get(data.limited_by or "", data.limited_by or "-")
    return [Entry(f"{data.data_wait_share:.0%}"), Entry(limit)]
