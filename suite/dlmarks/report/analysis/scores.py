"""One number for a device: its speed on fixed cases, where the published P100 has 100."""

from dataclasses import dataclass
from functools import cache

from dlmarks.catalog.lookup import find_network
from dlmarks.dimensions import Dimensions, work_of
from dlmarks.estimates import Estimate, geometric_mean, ratio
from dlmarks.progress import count_of
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import Cell, Workload
from dlmarks.report.sources.identity import Identity

# Any change to the five constants below makes a new version.
VERSION = 1
# It alone has a stack for every GPU: the K80 has no JAX, and the GH200 no TensorFlow.
FRAMEWORK = "pytorch"
WORK = work_of(Dimensions(precision="fp32", mode="standard", step="forward-backward"))
# The fastest of the P100's times in `published:microway`, which are Torch's.
REFERENCE_MS = {
    Workload("alexnet", 128): 44,
    Workload("overfeat", 128): 107,
    Workload("googlenet", 128): 247,
    Workload("vgg-a", 64): 222,
}
REFERENCE = "the P100 as published with CUDA 8"
REFERENCE_SCORE = 100


@dataclass(frozen=True)
class Score:
    grid: Grid
    # None if it `lacks` something.
    value: Estimate | None
    lacks: str | None = None
    cells: tuple[Cell, ...] = ()


def score_of(grid: Grid) -> Score:
    if lack := _unfit(grid):
        return Score(grid, None, lack)
    cells = {workload: _cell_for(grid, workload) for workload in REFERENCE_MS}
    gaps: dict[str, list[str]] = {}
    for workload, cell in cells.items():
        if gap := _gap(cell):
            gaps.setdefault(gap, []).append(f"{workload.network} at batch {workload.batch}")
    if list(gaps) == [_gap(None)] and not any(cells.values()):
        return Score(grid, None, f"PyTorch's {count_of(len(cells), 'case')} of the study deepmarks")
    if gaps:
        listed = "; ".join(f"{', '.join(cases)} ({gap})" for gap, cases in gaps.items())
        return Score(grid, None, f"PyTorch's {listed}")
    found = tuple(filter(None, cells.values()))
    speeds = [
        ratio(Estimate(REFERENCE_SCORE * REFERENCE_MS[cell.workload], 0, 1), cell.ms)
        for cell in found
        if cell.ms
    ]
    return Score(grid, geometric_mean(speeds), cells=found)


def _unfit(grid: Grid) -> str | None:
    setting = grid.setting
    if not any(cell.run for cell in grid.cells):
        return "times that dlmarks has verified"
    if setting.work != WORK or setting.ranks > 1:
        return "the study deepmarks, in plain fp32 on one device"
    if setting.quick:
        if {w.network for w in REFERENCE_MS} <= {w.network for w in grid.columns}:
            return "full-size batches, which a quick run does not have"
        return "the whole study deepmarks, and not a quick run"
    return None


def _cell_for(grid: Grid, workload: Workload) -> Cell | None:
    """The newest version that has a time, or else one that says why there is none."""
    tried = (
        c for c in grid.columns.get(workload, {}).values() if c.software.framework == FRAMEWORK
    )
    return next(iter(grid.counted.get(workload, {}).get(FRAMEWORK, tried)), None)


def _gap(cell: Cell | None) -> str | None:
    if not cell:
        return "not run"
    if cell.status != "verified" or not cell.ms:
        return cell.status
    if cell.is_unfinished:
        return "unfinished"
    return None if _is_shipped_network(cell) else "another network of that name"


def _is_shipped_network(cell: Cell) -> bool:
    macs, layers_hash = _definition(cell.workload.network)
    return cell.macs == macs and cell.extras.layers_hash in (None, layers_hash)


@cache
def _definition(name: str) -> tuple[int, str]:
    network = find_network(name)
    return network.macs, Identity(network).extras("")["layers_hash"]
