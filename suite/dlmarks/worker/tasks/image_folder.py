"""Verify a step, and then time it while the framework's loader feeds it from a folder."""

import math
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Callable, Iterable, List, Set, cast

import numpy as np

from ..adapter import CaseError, Outputs, Unsupported, open_adapter
from ..channel import Channel
from ..data.fed import FedAdapter, FedJob, Feed, data_folder
from ..data.images import Form, Images
from ..messages import Json, Samples
from ..models.adapter import ModelAdapter
from ..other_load import job_meter
from ..timing import MIN_BLOCKS, Timer
from .measure import time_synthetic_step

# A loader's pace is uneven, so a block is longer than one of synthetic steps.
_BLOCK_S = 0.5
_READING_S = 1.0
# For decoding the files that the timed steps did not reach.
_CHECKING_S = 10.0
# Each worker has this many batches under way.
_BATCHES_AHEAD = 2


def run(job: FedJob, channel: Channel) -> None:
    adapter = cast(FedAdapter, open_adapter(job, channel))
    images = Images(data_folder(), _form_of(adapter, job), job["seed"])
    _require_readable(adapter, images)
    result = time_synthetic_step(adapter, job, channel)
    if not result:
        return
    channel.send(phase="timing with the images")
    synthetic, traces = result["step"], adapter.trace_count()
    timed = _TimedFeed(adapter, images, job, statistics.median(synthetic["samples_ms"]) / 1e3)
    samples = result["step"] = timed.measure()
    if adapter.trace_count() != traces:
        raise CaseError("the framework built or compiled its graph again for the real images")
    channel.send(phase="reading and checking the images")
    steps = samples["steps_per_block"] * len(samples["samples_ms"])
    seconds = samples["window"][1] - samples["window"][0]
    reading_s = steps * job["batch"] * _seconds_to_read(images, timed.reached, adapter.workers)
    result["feeding"] = timed.feed.summary(steps, seconds, synthetic, reading_s)
    result["image_files"] = _checked(adapter, images, timed, job)
    channel.send(**result)


def _form_of(adapter: FedAdapter, job: FedJob) -> Form:
    if not isinstance(adapter, ModelAdapter):
        channels, height, width = job["network"]["input"]
        return Form(channels, height, width, job["network"]["classes"])
    first, *others = adapter.program.inputs
    if not others and first.ndim == 4 and first.dtype.kind == "f" and len(first) == job["batch"]:
        # A model makes up its own labels.
        if first.shape[1] in (1, 3):
            adapter.takes_channels_first = True
            return Form(first.shape[1], first.shape[2], first.shape[3], 1)
        if first.shape[3] in (1, 3):
            adapter.takes_channels_first = False
            return Form(first.shape[3], first.shape[1], first.shape[2], 1)
    raise Unsupported("the model's input is not one batch of grey or colour images")


def _require_readable(adapter: FedAdapter, images: Images) -> None:
    """A loader that passes over every file would never return."""
    if not any(_can_decode(adapter, images, place) for place in range(images.count)):
        first = next(iter(images.unreadable.items()), None)
        example = "; {}: {}".format(*first) if first else ""
        raise CaseError(_printable(f"no image in the folder can be read{example}"))


def _can_decode(adapter: FedAdapter, images: Images, place: int) -> bool:
    try:
        adapter.decode(images, place)
    except Unsupported:
        raise
    except Exception as error:
        images.unreadable[images.names[place]] = adapter.why_unreadable(error)
        return False
    return True


class _TimedFeed:
    def __init__(self, adapter: FedAdapter, images: Images, job: FedJob, step_s: float) -> None:
        self._adapter, self._images, self._job, self._step_s = adapter, images, job, step_s
        self.feed = Feed(adapter)
        self._places: List[Any] = []

    def measure(self) -> Samples:
        # Workers finish their batches together, so a block holds a whole number of such rounds.
        round_steps, budget_s = max(self._adapter.workers, 1), self._job["timing"]["step_s"]
        warmup_steps = _BATCHES_AHEAD * round_steps
        most_steps = (budget_s + MIN_BLOCKS * _BLOCK_S) / self._step_s + 4 * warmup_steps
        wanted = range(min(self._images.count, int(most_steps * self._job["batch"])))
        _in_threads(self._images.evict, wanted, self._job["threads"])
        timer = Timer(self._step, self._adapter.wait)
        self.feed.start(partial(self._adapter.stream_of, self._images))
        timer.block(warmup_steps)
        steps = round_steps * math.ceil(_BLOCK_S / timer.block(round_steps))
        meter, self.feed.waited_s = job_meter(), 0.0
        if meter:
            meter.start()
        blocks: List[float] = []
        while len(blocks) < MIN_BLOCKS or sum(blocks) < budget_s:
            blocks.append(timer.block(steps))
        ended, other_load = time.time(), meter.stop() if meter else None
        self.feed.stop()
        assert timer.last is not None
        if not np.isfinite(self._adapter.to_host(timer.last.loss)).all():
            raise CaseError("the loss was not finite on the real images")
        return Samples(
            warmup_steps=warmup_steps + round_steps,
            steps_per_block=steps,
            samples_ms=[1e3 * seconds / steps for seconds in blocks],
            window=(ended - sum(blocks), ended),
            other_load=other_load,
        )

    def _step(self) -> Outputs:
        outputs = self.feed.step()
        # A copy, since a DataLoader's tensor holds a file open.
        self._places.append(np.array(np.asarray(self.feed.last[2])))
        return outputs

    @property
    def reached(self) -> int:
        """The number of places in the order that the steps have come past."""
        return int(max(places.max() for places in self._places)) + 1

    def delivered(self) -> Set[int]:
        return set((np.concatenate(self._places) % self._images.count).tolist())


def _seconds_to_read(images: Images, reached: int, workers: int) -> float:
    """For each image, with as many readers as the loader had, and from the file system itself."""

    def read(place: int) -> None:
        with suppress(OSError):
            images.read(place)

    threads, spent, done = max(workers, 1), 0.0, 0
    chunk = 16 * threads
    while spent < _READING_S and done < images.count:
        # A file server may remember those that were just read, so others come first.
        places = range(reached + done, reached + min(done + chunk, images.count))
        _in_threads(images.evict, places, threads)
        started = time.perf_counter()
        _in_threads(read, places, threads)
        spent, done = spent + time.perf_counter() - started, done + len(places)
    return spent / done


def _checked(adapter: FedAdapter, images: Images, timed: _TimedFeed, job: FedJob) -> Json:
    """Names every file that the loader passed over, and tries the rest while there is time."""
    check, threads = partial(_can_decode, adapter, images), job["threads"]
    tried, delivered = min(timed.reached, images.count), timed.delivered()
    _in_threads(check, (place for place in range(tried) if place not in delivered), threads)
    deadline = time.perf_counter() + _CHECKING_S
    while tried < images.count and time.perf_counter() < deadline:
        places = range(tried, min(tried + 16 * threads, images.count))
        _in_threads(check, places, threads)
        tried += len(places)
    unreadable = {_printable(k): _printable(v) for k, v in sorted(images.unreadable.items())}
    for name, reason in unreadable.items():
        print(f"Unreadable: {name}: {reason}")
    unlisted = len(images.unreadable.keys() - set(images.names))
    return {
        "count": images.count + unlisted,
        "tried": tried + unlisted,
        "unreadable": unreadable,
        "passes": timed.reached / images.count,
    }


def _in_threads(work: Callable[[int], Any], places: Iterable[int], threads: int) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, places))


def _printable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")
