"""Xids, the driver's reports of errors: those raised from now on, and those that were logged."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pynvml

from dlmarks.hardware.host_health import ROOT
from dlmarks.hardware.nvidia.health import Card
from dlmarks.hardware.nvidia.nvml import optional

# A record of /dev/kmsg: priority, number and microseconds since boot, then the text.
_LOGGED = re.compile(r"^\d+,\d+,(\d+),[^;]*;NVRM: Xid \((?:PCI:)?([\w:]+)[.\d]*\): (\d+)", re.M)
# An older one may be of a card that has been reset since.
_RECENT_S = 24 * 3600
_MOST_EVENTS = 1000
_RECORD_BYTES = 8192


@contextmanager
def listening(card: Card) -> Iterator[Callable[[], list[int] | None]]:
    """Yields a call that gives all the Xids so far, or None where the driver will not tell."""
    with ExitStack() as stack:
        try:
            events = pynvml.nvmlEventSetCreate()
            stack.callback(optional, pynvml.nvmlEventSetFree, events)
            kinds = pynvml.nvmlEventTypeXidCriticalError
            pynvml.nvmlDeviceRegisterEvents(card.handle, kinds, events)
        except pynvml.NVMLError:
            events = None
        heard: list[int] = []

        def so_far() -> list[int] | None:
            if events is None:
                return None
            while len(heard) < _MOST_EVENTS and (
                event := optional(pynvml.nvmlEventSetWait_v2, events, 0)
            ):
                heard.append(int(event.eventData))
            return list(heard)

        yield so_far


def logged_xids(root: Path = ROOT) -> dict[str, list[int]] | None:
    """Of the last day, by the card's address. None where this user may not read the log."""
    try:
        text = "".join(_records(root / "dev/kmsg"))
    except OSError:
        return None
    found: dict[str, list[int]] = {}
    for microseconds, address, xid in _LOGGED.findall(text):
        if time.monotonic() - int(microseconds) / 1e6 < _RECENT_S:
            found.setdefault(f"{address.lower()}.0", []).append(int(xid))
    return found


def _records(path: Path) -> Iterator[str]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            # That error says that the kernel has overwritten the next record.
            with suppress(BrokenPipeError):
                if not (record := os.read(descriptor, _RECORD_BYTES)):
                    return
                yield record.decode(errors="replace")
    except BlockingIOError:
        return
    finally:
        os.close(descriptor)
