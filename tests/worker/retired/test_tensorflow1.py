"""The adapter for TensorFlow 1, which also proves that the worker runs under Python 3.6."""

import pytest

import retired_frameworks as retired

pytestmark = pytest.mark.frameworks
STACK = "tensorflow-1.5-cpu"


@pytest.mark.parametrize("name", retired.CORRECT)
def test_a_correct_network_verifies(name):
    retired.assert_verified(STACK, name)


@pytest.mark.parametrize("name", retired.COMPLAINTS)
def test_a_planted_fault_is_caught(name):
    retired.assert_caught(STACK, name)


def test_timed_updates_leave_the_loss_where_it_was():
    retired.assert_timed_updates_keep_the_loss(STACK)


def test_a_missing_gpu_is_named():
    assert "TensorFlow sees no GPU" in retired.answers(STACK)["no GPU"]["reason"]


def test_only_windows_that_are_neither_same_nor_valid_cost_padding():
    extra_work = [retired.answers(STACK)[name]["extra_work"] for name in ("tiny", "vision")]
    assert extra_work == [["pads before a convolution", "pads before a pool"], []]


def test_the_worker_as_shipped_times_a_case_under_python_3_6():
    answer = retired.measured_alone(STACK, "recurrent")
    assert answer["status"] == "verified", answer["reason"]
    assert answer["python"].startswith("3.6.")
    assert answer["libraries"]["framework"] == "1.5.0"
    assert answer["step"]["samples_ms"]
