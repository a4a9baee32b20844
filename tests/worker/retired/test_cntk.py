"""The adapter for CNTK."""

import pytest

import retired_frameworks as retired

pytestmark = [pytest.mark.frameworks, pytest.mark.exhaustive]
STACK = "cntk-2.7-cpu"


@pytest.mark.parametrize("name", [name for name in retired.CORRECT if name != "vision"])
def test_a_correct_network_verifies(name):
    retired.assert_verified(STACK, name)


@pytest.mark.parametrize("name", retired.COMPLAINTS)
def test_a_planted_fault_is_caught(name):
    retired.assert_caught(STACK, name)


def test_timed_updates_leave_the_loss_where_it_was():
    retired.assert_timed_updates_keep_the_loss(STACK)


def test_a_missing_gpu_is_named():
    assert "CNTK sees no GPU" in retired.answers(STACK)["no GPU"]["reason"]


def test_the_exact_gelu_is_refused_with_the_reason():
    answer = retired.measured_alone(STACK, "vision")
    assert answer["status"] == "unsupported"
    assert "no error function" in answer["reason"]


def test_extra_work_is_recorded():
    extra_work = [retired.answers(STACK)[n]["extra_work"] for n in ("windows", "convolutional")]
    assert extra_work == [["pads before a convolution", "copies the gradients to clip them"], []]
