"""The limits of verification lie between a GPU's correct runs, emulated, and planted faults."""

import json

import pytest

from dlmarks.dimensions import PRECISIONS
from many_jobs import cpu_stack, run_script
from margins import MEASURED, margins, measure

# Between them they have 5x5 and 3x3 convolutions, LRN, dropout and LSTMs.
QUICK = ("mnist", "cifar10", "mnist-pytorch", "ptb-small")
NETWORKS = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.exhaustive) for name in MEASURED
]


@pytest.mark.frameworks
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("network", NETWORKS)
def test_a_correct_run_verifies_with_room_and_every_fault_is_caught(network, precision):
    correct, _ = measure(network)[precision]
    assert {answer["reason"] for answer in correct.values()} == {None}
    below, above = margins(network, precision)
    assert below > 1.15
    assert above > 1.15


@pytest.mark.frameworks
def test_the_large_winograd_tile_would_miss_the_limits_of_other_networks():
    correct, _ = measure("mnist")["fp32"]
    assert correct["direct"]["verification"]["logits_error"] < 5e-5
    assert correct["Winograd 9x9"]["verification"]["logits_error"] > 1e-3


@pytest.mark.frameworks
def test_the_emulated_winograd_kernels_are_exact_in_float64():
    errors = run_script(cpu_stack("pytorch"), "winograd_in_float64.py", {})["errors"]
    assert len(errors) == 6
    assert max(errors) < 1e-9


@pytest.mark.parametrize(
    ("gpu", "network", "precision", "logits", "gradients"),
    [
        ("cpu", "alexnet", "fp32", 5e-5, 0.05),
        ("cpu", "depth-75", "fp32", 5e-5, 0.05),
        ("p100", "vgg-a", "fp32", 1e-3, 0.05),
        ("p100", "alexnet", "fp32", 0.01, 0.5),
        ("p100", "googlenet", "fp32", 0.01, 0.5),
        ("h100", "googlenet", "bf16", 0.02, 0.7),
        ("h100", "gpt2-small", "bf16", 0.02, 0.15),
        ("h100", "smollm2-135m", "bf16", 0.06, 0.15),
        ("h100", "vit-b16", "tf32", 5e-3, 0.05),
        ("cpu", "depth-75", "bf16", 0.055, 0.85),
    ],
)
def test_a_plan_gives_each_cases_limits(cli, gpu, network, precision, logits, gradients):
    options = ("--gpu", gpu, "--network", network, "--precision", precision, "--no-cpu-baseline")
    cases = json.loads(cli("plan", *options, "--format", "json").out)["cases"]
    found = {(case["limits"]["logits"], case["limits"]["gradients"]) for case in cases}
    assert found == {(logits, gradients)}


def test_a_search_has_the_limits_of_its_roughest_precision_and_a_copy_has_none(cli):
    options = ("--gpu", "p100", "--no-cpu-baseline", "--format", "json")
    tuned = json.loads(cli("plan", *options, "--network", "vgg-a", "--tuned").out)["cases"]
    assert {case["limits"]["gradients"] for case in tuned} == {0.5}, "a P100 has no bf16"
    cases = json.loads(cli("plan", *options, "--study", "egpu").out)["cases"]
    assert {case["task"] for case in cases if case["limits"] is None} == {"transfer"}
