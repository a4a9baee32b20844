"""What the user says of a table, where the table itself does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dlmarks.dimensions import STEPS
from dlmarks.errors import DlmarksError, unknown_name

UNITS = ("ms", "s", "per-second")
SETTABLE = ("device", "framework", "network", "batch", "precision", "step", "version", "host")


@dataclass(frozen=True)
class Hints:
    """The table's own units and cells come first."""

    unit: str | None = None
    fields: Mapping[str, str | int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.unit not in (None, *UNITS):
            raise unknown_name("unit", str(self.unit), UNITS)
        for name, value in self.fields.items():
            if name not in SETTABLE:
                raise unknown_name("field", name, SETTABLE)
            if not str(value).strip():
                raise DlmarksError(f"the {name} has no value", fix=f"give --set {name}=VALUE")
        if (step := self.fields.get("step")) not in (None, *STEPS):
            raise unknown_name("step", str(step), STEPS)


NO_HINTS = Hints()
