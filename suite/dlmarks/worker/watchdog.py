"""Ends a rank that has stopped making progress, and says how far it had got."""

import os
import threading
import time
from typing import Callable, List

from .channel import Channel
from .messages import Json

_BEAT_S = 0.5


class Watchdog:
    """While it runs, it alone writes to the channel. It sends `found` as that grows."""

    def __init__(
        self, channel: Channel, found: Json, position: Callable[[], List[int]], patience_s: float
    ) -> None:
        self.patience_s, self.phase = patience_s, "starting"
        self._channel, self._found, self._position = channel, found, position
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Watchdog":
        self._send(self._position(), 0)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._send(self._position(), 0)

    def _send(self, position: List[int], stalled_s: float) -> None:
        health = dict(self._found, position=position, stalled_s=stalled_s)
        self._channel.send(phase=self.phase, health=health)

    def _watch(self) -> None:
        last, since = self._position(), time.monotonic()
        while not self._done.wait(_BEAT_S):
            position = self._position()
            if position != last:
                last, since = position, time.monotonic()
            stalled_s = time.monotonic() - since
            self._send(position, stalled_s)
            if stalled_s > self.patience_s:
                reason = f"no progress for {self.patience_s:g} s {self.phase}"
                self._channel.send(status="failed", reason=reason, has_hung=True)
                # The main thread may be deep in a library that no signal interrupts.
                os._exit(0)
