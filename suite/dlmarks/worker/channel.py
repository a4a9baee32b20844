"""The answer goes in a file of its own, so that a framework's chatter cannot corrupt it."""

import json
import resource
from pathlib import Path
from typing import TYPE_CHECKING

from .messages import Answer

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Channel:
    """Rewritten as the case proceeds, so that the driver can tell how far a dead worker got."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "answer.json"
        self.answer: Answer = {}

    def read(self) -> Answer:
        """What another process has sent to this folder."""
        try:
            answer: Answer = json.loads(self._path.read_text(encoding="utf-8"))
        except OSError:
            return {}
        return answer

    def send(self, **fields: "Unpack[Answer]") -> None:
        self.answer.update(fields)
        draft = self._path.with_suffix(".part")
        draft.write_text(json.dumps(self.answer), encoding="utf-8")
        draft.replace(self._path)

    def send_peak_memory(self) -> None:
        """Only the first call counts."""
        if "peak_memory" not in self.answer:
            self.send(peak_memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
