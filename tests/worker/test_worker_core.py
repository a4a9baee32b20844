"""The parts of the worker that need no framework."""

import hashlib

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dlmarks.catalog.lookup import find_network
from dlmarks.home import Home
from dlmarks.provisioning.references import find_reference, route, sample_counts
from dlmarks.worker import seeded
from dlmarks.worker.main import _describe
from dlmarks.worker.observation import relative_error
from dlmarks.worker.sketch import sketch
from dlmarks.worker.timing import BLOCK_S, Timer
from support import COUNTS


class Device:
    """Like a GPU: a call only queues work, and the clock moves when someone waits for it."""

    def __init__(self, step_s, slow_steps=0):
        self.step_s, self.slow_steps = step_s, slow_steps
        self.now = self.queued = self.steps = 0

    def call(self):
        self.steps += 1
        self.queued += self.step_s * (5 if self.steps <= self.slow_steps else 1)
        return "outputs"

    def wait(self, outputs):
        self.now, self.queued = self.now + self.queued, 0

    def measure(self):
        return Timer(self.call, self.wait, lambda: self.now).measure(warmup_s=1, budget_s=4)


@settings(max_examples=40)
@given(st.floats(1e-3, 200))
def test_any_step_is_timed_exactly_in_long_blocks_within_the_budget(step_s):
    device = Device(step_s)
    samples = device.measure()
    assert len(samples["samples_ms"]) >= 2
    assert samples["samples_ms"] == pytest.approx([1e3 * step_s] * len(samples["samples_ms"]))
    assert samples["steps_per_block"] * step_s >= BLOCK_S
    assert device.steps == samples["warmup_steps"] + samples["steps_per_block"] * len(
        samples["samples_ms"]
    )
    assert device.now <= max(5.5 + 4 * step_s, 2 * step_s)


def test_a_very_slow_step_is_run_only_twice():
    device = Device(90)
    assert device.measure()["samples_ms"] == [90_000, 90_000]
    assert device.steps == 2


@pytest.mark.parametrize("slow_steps", [10, 60])
def test_slow_early_steps_never_reach_the_samples(slow_steps):
    samples = Device(0.005, slow_steps).measure()
    assert np.median(samples["samples_ms"]) == pytest.approx(5)
    assert max(samples["samples_ms"]) < 25
    assert samples["steps_per_block"] * 0.005 >= BLOCK_S


def test_the_generator_is_frozen():
    values = seeded.uniform(2017, "conv1.kernel", (3, 700_001), 0.5)
    assert hashlib.sha256(values.tobytes()).hexdigest()[:16] == "47f67243530ed8f4"
    assert (values.mean(), values.std()) == pytest.approx((0, 0.5), abs=1e-3)


def test_timed_samples_differ_and_known_ones_repeat_three_to_one():
    network = {"input": [5], "classes": 2}
    assert len(np.unique(seeded.random_batch(1, "timed", network, 8).inputs, axis=0)) == 8
    for seed in range(8):
        inputs, labels = seeded.known_batch(seed, network, sample_counts(8))
        assert [(row == inputs[0]).all() for row in inputs] == [True] * 6 + [False] * 2
        assert labels[0] != labels[-1]


@pytest.mark.parametrize(
    ("batch", "name"),
    [(4, "three-to-one"), (128, "three-to-one"), (1, "weighted 1:0"), (7, "weighted 6:1")],
)
def test_the_route_is_named(batch, name):
    assert route(batch) == name


@given(st.integers(1, 60_000), st.sampled_from(["noise", "one value", "offset"]))
@example(24_594, "offset")
@example(45_089, "offset")
def test_a_sketch_estimates_the_error_of_its_tensor(size, kind):
    random = np.random.default_rng(size)
    tensor = random.normal(size=size)
    error = {
        "noise": random.normal(size=size),
        "one value": np.arange(size) == random.integers(size),
        "offset": np.ones(size),
    }[kind]
    estimate = np.linalg.norm(sketch(tensor + error) - sketch(tensor))
    assert 0.5 < estimate / np.linalg.norm(error) < 2


@pytest.mark.parametrize("shape", [(5, 3, 7), (3, 3, 130, 1000), (4099, 300), (20, 60_000)])
def test_a_transposed_tensor_has_the_sketch_of_its_copy(shape):
    view = np.moveaxis(np.random.default_rng(0).normal(size=shape), -1, 0)
    assert relative_error(sketch(view), sketch(view.copy())) < 1e-12


@pytest.mark.parametrize("found", [[1, np.nan], [1, np.inf], [1], [[1, 2]]])
def test_nan_and_wrong_shapes_are_infinitely_wrong(found):
    assert relative_error(found, [1, 2]) == np.inf


@pytest.mark.parametrize("name", COUNTS)
def test_shipped_references_are_current_and_near_unit_scale(name, tmp_path):
    for sample in find_reference(find_network(name), Home(tmp_path)).samples:
        assert 0.5 < np.std(sample["logits"]) < 5
        assert all(np.linalg.norm(gradient) > 0 for gradient in sample["gradients"].values())


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB", "out-of-memory"),
        ("failed to create a stream: CUDA_ERROR_OUT_OF_MEMORY", "out-of-memory"),
        ("cudaMalloc returned cudaErrorMemoryAllocation", "out-of-memory"),
        ("Failed copying input tensor: Dst tensor is not initialized.", "out-of-memory"),
        ("CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "out-of-memory"),
        ("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "out-of-memory"),
        ("GET was unable to find an engine to execute this computation", "failed"),
        ("CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access was encountered", "failed"),
    ],
)
def test_running_out_of_memory_is_told_from_other_failures(text, status):
    assert _describe(RuntimeError(text))["status"] == status
