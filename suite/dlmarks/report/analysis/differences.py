"""What else differs between the two sides of a verdict, besides what it is about."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from dlmarks.report.cells.cell import Cell

# How a case was run, as against what it ran on and with. The most telling come first.
METHOD = ("timing", "cores", "threads", "ranks", "usable cores", "runtime")
# Bookkeeping, which differs between any two machines or builds.
_IDENTIFIERS = ("host", "GPU UUID", "GPU serial", "nodes", "image id")
_IN_A_SENTENCE = 5
_OF_THE_SETTING = ("cores", "threads", "ranks", "model", "driver", "runtime", "host", "label")


@dataclass(frozen=True)
class EnvironmentChange:
    what: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.what} ({self.old} -> {self.new})"


def differences(
    pairs: Sequence[tuple[Cell, Cell]],
    *,
    only: Container[str] | None = None,
    across_machines: bool = False,
) -> list[EnvironmentChange]:
    frameworks: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for before, after in pairs:
        old, new = _facts(before), _facts(after)
        for name in (name for name in old if name in new and old[name] != new[name]):
            if (only is None or name in only) and not (across_machines and name in _IDENTIFIERS):
                frameworks[name, old[name], new[name]][after.software.framework] = None
    everyone = {after.software.framework for _, after in pairs}
    return [
        EnvironmentChange(
            name if set(whose) == everyone else f"{name} of {', '.join(whose)}", old, new
        )
        for (name, old, new), whose in frameworks.items()
    ]


def in_brief(found: Sequence[object]) -> str:
    """For a sentence. A list beside it has them all."""
    more = len(found) - _IN_A_SENTENCE
    return ", ".join(map(str, found[:_IN_A_SENTENCE])) + (f" and {more} more" if more > 0 else "")


def disturbances_of(cells: Iterable[Cell]) -> str:
    return " or ".join(dict.fromkeys(word for cell in cells for word in cell.disturbances))


def _facts(cell: Cell) -> dict[str, str]:
    """What one side does not know is not a change."""
    setting, software = cell.setting, cell.software
    facts = {
        "timing": "quick" if setting.quick else "full",
        **{name: getattr(setting, name) for name in _OF_THE_SETTING},
        # Each shared file has aliases of its own, even for the same host.
        "host": None if cell.is_shared else setting.host,
        "software generation": setting.published or ("measured by dlmarks" if cell.run else None),
        "framework version": software.version,
        "CUDA": software.cuda,
        "cuDNN": software.cudnn,
        "tuned settings": cell.extras.tuned_settings,
        **cell.environment,
    }
    return {name: str(value) for name, value in facts.items() if value}
