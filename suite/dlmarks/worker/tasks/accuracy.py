"""One seed of one training: verify the step, and then train with it on real data."""

import math
import time
from typing import List, cast

import numpy as np

from ..adapter import open_adapter
from ..channel import Channel
from ..data.batches import held_out_batches, in_sequences, training_batches
from ..data.fed import FedAdapter, FedJob, Feed, data_folder
from ..data.formats import read_dataset
from ..messages import Json, Learning, Samples
from ..other_load import job_meter
from ..seeded import Batch
from .measure import time_synthetic_step

# Beyond it, a perplexity is no longer a number that a record can hold.
_LARGEST_LOSS = 200


class AccuracyJob(FedJob):
    # As `catalog/dataset.py` has it.
    dataset: Json
    # As `kinds/accuracy/measuring.py` makes it.
    schedule: Json


def run(job: AccuracyJob, channel: Channel) -> None:
    adapter = cast(FedAdapter, open_adapter(job, channel))
    result = time_synthetic_step(adapter, job, channel)
    if not result:
        return
    channel.send(phase="training")
    adapter.compile_the_rest(averages=bool(job["schedule"]["weight_average"]))
    adapter.start_afresh(job["schedule"]["seed"], job["schedule"]["spreads"])
    meter, traces = job_meter(), adapter.trace_count()
    if meter:
        meter.start()
    training = Training(adapter, job)
    for epoch in range(len(job["schedule"]["rates"])):
        channel.send(phase=f"training in epoch {epoch + 1}")
        if not training.run_epoch(epoch):
            break
    if adapter.trace_count() != traces:
        result["extra_work"] = [*adapter.extra_work, "compiles again while it trains"]
    tests, synthetic = training.tests, result["step"]
    steps = tests[-1]["step"]
    result["step"] = Samples(
        warmup_steps=0,
        steps_per_block=round(steps / len(tests)),
        samples_ms=training.samples_ms,
        window=(training.began, training.began + tests[-1]["seconds"]),
        other_load=meter.stop() if meter else None,
    )
    result["feeding"] = training.feed.summary(
        steps, training.training_s, synthetic, training.reading_s
    )
    schedule = job["schedule"]
    result["learning"] = Learning(
        dataset=job["dataset"]["name"],
        seed=schedule["seed"],
        target=schedule["target"],
        tests=tests,
    )
    channel.send(**result)


class Training:
    """Its clock starts when it is made, before the data is read, and never pauses."""

    def __init__(self, adapter: FedAdapter, job: AccuracyJob) -> None:
        self._adapter, self._schedule = adapter, job["schedule"]
        self._batch, self._network = job["batch"], job["network"]
        self.began, self._started = time.time(), time.perf_counter()
        train, test = read_dataset(job["dataset"], data_folder())
        self.reading_s = time.perf_counter() - self._started
        train = Batch(*(part[self._schedule["leave_out"] :] for part in train))
        self._is_text, shape = job["dataset"]["format"] == "text", self._network["input"]
        if self._is_text:
            train, test = (in_sequences(s.inputs, self._batch, shape[0]) for s in (train, test))
        self._train, self._test_labels = train, test.labels
        self._held_out = adapter.loader_of(
            held_out_batches(test, self._schedule, self._batch, shape)
        )
        self.feed = Feed(adapter)
        # The time outside the tests, and the mean time of a step between each two of them.
        self.training_s = self.feed.waited_s = time.perf_counter() - self._started
        self.samples_ms: List[float] = []
        self.tests: List[Json] = []
        self._step = 0

    def run_epoch(self, epoch: int) -> bool:
        """False if the training has diverged."""
        adapter, schedule, shape = self._adapter, self._schedule, self._network["input"]
        started, steps = time.perf_counter(), schedule["steps_per_epoch"]
        adapter.clear_carried_state()
        self.feed.start(
            lambda: adapter.loader_of(
                training_batches(self._train, schedule, epoch, self._batch, shape)
            )()
        )
        parts = min(schedule["tests_per_epoch"], steps)
        for part in range(parts):
            count = (part + 1) * steps // parts - part * steps // parts
            adapter.control(schedule["rates"][epoch], dropout=True)
            self._take_steps(count)
            seconds = time.perf_counter() - started
            self.training_s += seconds
            self.samples_ms.append(1e3 * seconds / count)
            test = dict(self._test(), step=self._step, epoch=self._step / steps)
            started = time.perf_counter()
            self.tests.append(dict(test, seconds=started - self._started))
            print(self.tests[-1])
            if test["loss"] is None:
                break
        self.feed.stop()
        return self.tests[-1]["loss"] is not None

    def _take_steps(self, count: int) -> None:
        decay = self._schedule["weight_average"]
        for _ in range(count):
            outputs = self.feed.step()
            if decay:
                # As in TensorFlow's moving average, the early weights are soon forgotten.
                kept = min(decay, (1 + self._step) / (10 + self._step)) if self._step else 0
                self._adapter.average_weights(1 - kept)
            self._step += 1
        self._adapter.wait(outputs)

    def _test(self) -> Json:
        adapter, is_averaged = self._adapter, bool(self._schedule["weight_average"])
        adapter.control(0, dropout=False)
        if is_averaged:
            adapter.swap_with_average()
        found = self._test_on_text() if self._is_text else self._test_on_images()
        if is_averaged:
            adapter.swap_with_average()
        return found if found["loss"] < _LARGEST_LOSS else {"loss": None}

    def _test_on_text(self) -> Json:
        adapter = self._adapter
        adapter.clear_carried_state()
        losses = [float(adapter.to_host(adapter.test_on(b).loss)) for b in self._held_out()]
        is_summed = self._network["training"]["token_loss"] == "sum"
        loss = float(np.mean(losses)) / (self._network["input"][0] if is_summed else 1)
        return {"loss": loss, "perplexity": math.exp(min(loss, _LARGEST_LOSS))}

    def _test_on_images(self) -> Json:
        adapter, labels = self._adapter, self._test_labels
        rows = [np.array(adapter.to_host(adapter.test_on(b).logits)) for b in self._held_out()]
        logits = np.concatenate(rows)[: len(labels)].astype(np.float64)
        with np.errstate(invalid="ignore"):
            logits -= logits.max(1, keepdims=True)
            losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels]
        return {
            "loss": float(losses.mean()),
            "accuracy": float(np.mean(logits.argmax(1) == labels)),
        }
