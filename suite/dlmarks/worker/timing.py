"""The one timing loop."""

import math
import time
from typing import Callable, Generic, List, Optional, TypeVar

from .messages import Samples
from .other_load import LoadMeter

T = TypeVar("T")

BLOCK_S = 0.1
MIN_BLOCKS = 2
MIN_WARMUP_STEPS = 3
# Blocks are sized with room to spare, since steps often get a little faster once warm.
_BLOCK_MARGIN = 1.2
# After so long, getting faster is part of what a sustained run is to show, and no cause to restart.
_SETTLED_S = 5


class Timer(Generic[T]):
    """Times `call`, which may return before the device is done; `wait` blocks until it is.

    Every choice here follows from the blocks' times. So processes that `agree` on each of those
    take the same steps.
    """

    def __init__(
        self,
        call: Callable[[], T],
        wait: Callable[[T], None],
        clock: Callable[[], float] = time.perf_counter,
        agree: Callable[[float], float] = float,
        meter: Optional[LoadMeter] = None,
    ) -> None:
        self._call = call
        self._wait = wait
        self._clock = clock
        self._agree = agree
        self._meter = meter
        self.last: Optional[T] = None

    def block(self, steps: int) -> float:
        """Seconds for `steps` calls. The device is idle before, because every block ends so."""
        started = self._clock()
        for _ in range(steps):
            # Two sets of gradients must never be held at once.
            self.last = None
            self.last = self._call()
        assert self.last is not None
        self._wait(self.last)
        return self._agree(self._clock() - started)

    def measure(self, warmup_s: float, budget_s: float) -> Samples:
        """Expects one earlier call: the verified one, which paid for compiling and tuning."""
        self._start()
        seconds = self.block(1)
        if seconds >= max(warmup_s, budget_s / MIN_BLOCKS, BLOCK_S):
            # A step this slow has had warm-up enough, so this one already counts.
            return self._sample(1, budget_s, [seconds], warmup_steps=0)
        steps, warmup_steps, spent = 1, 1, seconds
        while spent < warmup_s or warmup_steps < MIN_WARMUP_STEPS or seconds < BLOCK_S:
            steps = _steps_to_fill_block(seconds / steps)
            seconds = self.block(steps)
            warmup_steps += steps
            spent += seconds
        return self._sample(_steps_to_fill_block(seconds / steps), budget_s, [], warmup_steps)

    def _start(self) -> None:
        if self._meter:
            self._meter.start()
        self._agree(0)  # to start together

    def _sample(
        self, steps: int, budget_s: float, blocks: List[float], warmup_steps: int
    ) -> Samples:
        while len(blocks) < MIN_BLOCKS or sum(blocks) < budget_s:
            if self._meter and not blocks:
                self._start()
            seconds = self.block(steps)
            if seconds >= BLOCK_S or sum(blocks) > _SETTLED_S:
                blocks.append(seconds)
                continue
            # The step has become faster, so it was not warm yet: start again with longer blocks.
            warmup_steps += steps * (len(blocks) + 1)
            steps, blocks = _steps_to_fill_block(seconds / steps), []
        ended = time.time()
        samples_ms = [1e3 * seconds / steps for seconds in blocks]
        return Samples(
            warmup_steps=warmup_steps,
            steps_per_block=steps,
            samples_ms=samples_ms,
            window=(ended - sum(blocks), ended),
            other_load=self._meter.stop() if self._meter else None,
        )


def _steps_to_fill_block(step_s: float) -> int:
    return math.ceil(BLOCK_S * _BLOCK_MARGIN / max(step_s, 1e-6))
