"""Which grid each grid's speedups are against."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.report.analysis.grids import Grid
from dlmarks.report.cells.cell import device_key

_NAMES_IN_A_MESSAGE = 8


def choose_baselines(
    grids: Sequence[Grid], named: str | None, notes: list[str]
) -> dict[Grid, list[Grid]]:
    """Several where a baseline was measured in several ways, as in a sweep over threads."""
    if named:
        chosen = _named(grids, named)
        offered = {grid: chosen for grid in grids if grid not in chosen}
    else:
        offered = _nearest_cpus(grids, notes)
    baselines, settings = {}, {grid.setting for grid in grids}
    for grid, candidates in offered.items():
        baselines[grid] = [g for g in candidates if g.setting.work == grid.setting.work]
        # A run times the CPU with only one of several feeds.
        sibling = replace(grid.setting, feed=candidates[0].setting.feed)
        if not baselines[grid] and not (sibling != grid.setting and sibling in settings):
            notes.append(
                f"No speedup of {grid.name} over {candidates[0].name}: they differ in precision, "
                "mode or timed step."
            )
    return baselines


def grids_named(grids: Sequence[Grid], name: str, role: str) -> list[Grid]:
    wanted = name.casefold()
    fitting = (
        [grid for grid in grids if grid.name == name]
        or [grid for grid in grids if grid.name.casefold() == wanted]
        or [grid for grid in grids if grid.name.casefold().startswith((f"{wanted}@", f"{wanted}/"))]
        or [grid for grid in grids if grid.setting.device_key == device_key(name)]
        or _of_source(grids, name)
    )
    if not fitting:
        raise unknown_name(role, name, [grid.name for grid in grids][:100])
    return fitting


def _of_source(grids: Sequence[Grid], name: str) -> list[Grid]:
    """A run or a file stands for its GPU, if it has one."""
    parts = Path(name).parts
    found = [g for g in grids if any(Path(s).parts[-len(parts) :] == parts for s in g.sources)]
    return [grid for grid in found if grid.setting.device != CPU] or found


def _named(grids: Sequence[Grid], name: str) -> list[Grid]:
    fitting = grids_named(grids, name, "baseline")
    if _is_several_machines(fitting):
        raise DlmarksError(
            f"the baseline '{name}' fits several machines", fix=f"say which: {_listed(fitting)}"
        )
    return fitting


def _nearest_cpus(grids: Sequence[Grid], notes: list[str]) -> dict[Grid, list[Grid]]:
    """The CPU of the same run, else of the same host, else the only one there is.

    A shared file is a stranger's, so its devices are paired only with each other.
    """
    cpus = [grid for grid in grids if grid.setting.device == CPU]
    by_place = defaultdict(list)
    for cpu in cpus:
        setting = cpu.setting
        for source in cpu.sources:
            by_place[setting.host, source].append(cpu)
        if setting.host:
            by_place[setting.host, ""].append(cpu)
    unshared = [cpu for cpu in cpus if not cpu.is_shared]
    is_ambiguous = _is_several_machines(unshared)
    offered, undecided = {}, []
    for grid in (grid for grid in grids if grid.setting.device != CPU):
        host = grid.setting.host
        own = (cpu for source in grid.sources for cpu in by_place.get((host, source), ()))
        near = list(dict.fromkeys(own)) or by_place.get((host, ""))
        if not near and (grid.is_shared or not unshared):
            continue
        if _is_several_machines(near) if near else is_ambiguous:
            undecided.append(grid)
        else:
            offered[grid] = near or unshared
    if undecided:
        notes.append(
            f"No speedups for {_listed(undecided)}: choose a --baseline from {_listed(cpus)}."
        )
    return offered


def _is_several_machines(grids: Sequence[Grid]) -> bool:
    return any(grid.setting.machine != grids[0].setting.machine for grid in grids)


def _listed(grids: Sequence[Grid]) -> str:
    more = len(grids) - _NAMES_IN_A_MESSAGE
    names = ", ".join(grid.name for grid in grids[:_NAMES_IN_A_MESSAGE])
    return f"{names} and {more} more" if more > 0 else names
