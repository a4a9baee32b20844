"""The adapter for MXNet."""

import pytest

import retired_frameworks as retired

pytestmark = [pytest.mark.frameworks, pytest.mark.exhaustive]
STACK = "mxnet-1.9-cpu"


@pytest.mark.parametrize("name", retired.CORRECT)
def test_a_correct_network_verifies(name):
    retired.assert_verified(STACK, name)


@pytest.mark.parametrize("name", retired.COMPLAINTS)
def test_a_planted_fault_is_caught(name):
    retired.assert_caught(STACK, name)


def test_timed_updates_leave_the_loss_where_it_was():
    retired.assert_timed_updates_keep_the_loss(STACK)


def test_a_missing_gpu_is_named():
    assert "MXNet sees no GPU" in retired.answers(STACK)["no GPU"]["reason"]


def test_only_windows_that_mxnet_cannot_place_cost_padding():
    extra_work = [retired.answers(STACK)[name]["extra_work"] for name in ("tiny", "windows")]
    assert extra_work == [["pads before a convolution", "pads before a pool"], []]
