"""Sampling a GPU from the host while a worker uses it."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count

from dlmarks.hardware.sensors import GpuLostError, Limits, Reading, Sensors, Tenants
from dlmarks.hardware.vendor import open_sensors

INTERVAL_S = 0.1
# Listing processes is the slowest query, so only some readings include it.
_READINGS_PER_LISTING = 3
# A call on a dying GPU may never return.
_JOIN_S = 5


@dataclass
class Watch:
    readings: list[Reading] = field(default_factory=list)
    tenants: list[tuple[float, Tenants]] = field(default_factory=list)
    # Those that were there before the worker started.
    residents: Tenants | None = None
    limits: Limits = field(default_factory=Limits)
    lost: threading.Event = field(default_factory=threading.Event)


@contextmanager
def watching(uuid: str | None, interval_s: float = INTERVAL_S) -> Iterator[Watch]:
    """Without a GPU or its driver, the watch stays empty."""
    watch = Watch()
    with ExitStack() as stack:
        with _noting_loss(watch):
            if uuid and (sensors := stack.enter_context(open_sensors(uuid))):
                watch.limits, watch.residents = sensors.limits(), sensors.tenants()
                stack.enter_context(_sampling(sensors, watch, interval_s))
        yield watch


@contextmanager
def _sampling(sensors: Sensors, watch: Watch, interval_s: float) -> Iterator[None]:
    done = threading.Event()

    def sample() -> None:
        with _noting_loss(watch):
            for number in count():
                # One more after the worker has ended, so that its window has a reading each side.
                is_last = done.is_set()
                watch.readings.append(sensors.read())
                if number % _READINGS_PER_LISTING == 0 and (tenants := sensors.tenants()):
                    watch.tenants.append((time.time(), tenants))
                if is_last:
                    watch.limits = sensors.limits()  # for the errors that the work brought on
                    return
                done.wait(interval_s)

    thread = threading.Thread(target=sample, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_JOIN_S)


@contextmanager
def _noting_loss(watch: Watch) -> Iterator[None]:
    try:
        yield
    except GpuLostError:
        watch.lost.set()
