"""One copy: its direction, its kind of host memory and its size."""

from dataclasses import dataclass
from itertools import product

from dlmarks.catalog.subject import Facts, Subject
from dlmarks.files import json_sha256

_UNITS = ("B", "KiB", "MiB", "GiB")


@dataclass(frozen=True)
class Transfer(Subject):
    direction: str
    memory: str
    bytes: int

    @property
    def name(self) -> str:
        return f"{self.direction}-{self.memory}-{self._size.replace(' ', '').lower()}"

    @property
    def title(self) -> str:
        return f"{self._size} {self.direction.replace('-', ' ')}, {self.memory}"

    @property
    def facts(self) -> Facts:
        return Facts(bytes=self.bytes)

    def fingerprint(self) -> str:
        return json_sha256(
            {"direction": self.direction, "memory": self.memory, "bytes": self.bytes}
        )

    @property
    def _size(self) -> str:
        power = max(p for p in range(len(_UNITS)) if self.bytes % 1024**p == 0)
        return f"{self.bytes // 1024**power} {_UNITS[power]}"


def transfers_of(size: int) -> list[Transfer]:
    kinds = product(("to-device", "to-host"), ("pinned", "pageable"))
    return [Transfer(direction, memory, size) for direction, memory in kinds]
