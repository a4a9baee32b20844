"""The choice of stacks, held to NVIDIA's rules as they are written down apart from the recipes."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dlmarks.catalog.lookup import shipped_gpus, shipped_stacks
from dlmarks.catalog.versions import version_key
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.planning.devices import find_device
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.planning.stack_choice import choose_stacks
from support import FRAMEWORKS, P100, machine

DRIVER_FOR_CUDA = {11: (450, 80, 2), 12: (525, 60, 13), 13: (580,)}
LOWEST_CAPABILITY_OF_CUDA = {11: (3, 5), 12: (5, 0), 13: (7, 5)}
FIRST_CUDA = {(8, 0): (11, 0), (8, 6): (11, 1), (8, 9): (11, 8), (9, 0): (11, 8), (10, 0): (12, 8)}
DRIVERS = [
    "450.80.02",
    "470.82",
    "520.61.05",
    "525.60.13",
    "535.54.03",
    "570.26",
    "580.65.06",
    "610.1",
]
drivers = st.sampled_from(DRIVERS) | st.builds(
    "{}.{}.{}".format, *[st.integers(400, 640), st.integers(0, 99), st.integers(0, 20)]
)


def assert_compatible(stack, capability, driver):
    capability, driver = version_key(capability), version_key(driver)
    cuda, cudnn = version_key(stack.gpu.cuda), version_key(stack.gpu.cudnn)
    assert driver >= DRIVER_FOR_CUDA[cuda[0]]
    assert capability >= LOWEST_CAPABILITY_OF_CUDA[cuda[0]]
    assert all(cuda >= first for since, first in FIRST_CUDA.items() if capability >= since)
    assert capability >= ((7, 5) if cudnn >= (9, 11) else (5, 0) if cudnn >= (8, 9) else (3, 5))
    last_series = 470 if capability < (5, 0) else 580 if capability < (7, 5) else 999
    assert driver[0] <= last_series
    assert driver >= ((570,) if capability >= (10, 0) else (520,) if capability >= (8, 9) else ())


# With a driver given, the choice depends on nothing else of a card.
KINDS = {(gpu.capability, gpu.platform): gpu for gpu in shipped_gpus()}


@pytest.mark.parametrize("gpu", KINDS.values(), ids=lambda gpu: gpu.name)
@settings(max_examples=30)
@given(drivers, st.sets(st.sampled_from([stack.name for stack in shipped_stacks()])))
def test_every_gpu_and_driver_gets_a_compatible_stack_or_a_reason(gpu, drawn, built):
    for driver in (drawn, *DRIVERS):
        device = find_device(gpu.name, driver, machine())
        for framework in FRAMEWORKS:
            choice = choose_stacks(framework, device, lambda stack: stack.name in built)
            assert len(choice.stacks) + len(choice.skipped) == 1
            for stack in choice.stacks:
                assert_compatible(stack, gpu.capability, driver)
                assert stack.platform == gpu.platform


def plan(*present, **request):
    return make_plan(Request(cpu_baseline=False, **request), machine(*present))


def versions(made):
    return [f"{s.version} {s.gpu.cuda} {s.gpu.cudnn}" for s in made.stacks]


OLD_CUDNN = ["2.22.0 12.9 9.10.2", "0.12.1 12.9 9.10.2"]
CUDA_11 = ["2.0.1 11.7 8.5.0", "2.14.1 11.8 8.7.0"]
CUDA_12 = ["2.10.0 12.8 9.10.2", "2.22.0 12.9 9.29.0", "0.12.1 12.9 9.29.0"]
CUDA_13 = ["2.16.0 13.2 9.28.1", "2.22.0 12.9 9.29.0", "0.12.1 13.5 9.29.0"]


@pytest.mark.parametrize(
    ("gpu", "driver", "expected"),
    [
        ("k80", None, CUDA_11),
        ("rtx3090", "470.82", CUDA_11),
        ("m1000m", None, ["2.7.1 12.6 9.5.1", "2.16.2 12.3 8.9.7", OLD_CUDNN[1]]),
        ("m40", "580.65.06", ["2.7.1 12.6 9.5.1", "2.16.2 12.3 8.9.7", OLD_CUDNN[1]]),
        ("gtx1080", "580.65.06", ["2.7.1 12.6 9.5.1", *OLD_CUDNN]),
        ("v100", "580.65.06", ["2.10.0 12.8 9.10.2", *OLD_CUDNN]),
        ("t4", "535.54.03", CUDA_12),
        ("t4", "580.65.06", CUDA_13),
        ("b200", None, CUDA_12),
        ("rtx5090", "580.65.06", CUDA_13),
        ("gh200", None, CUDA_13[::2]),
        ("gh200", "570.86.15", CUDA_12[2:]),
        ("b300", None, CUDA_13),
        ("gb10", None, CUDA_13[::2]),
    ],
)
def test_the_newest_stacks_for_each_architecture(gpu, driver, expected):
    assert versions(plan(gpus=(gpu,), driver=driver)) == expected


@pytest.mark.parametrize(
    ("model", "lookalike"),
    [
        ("Quadro M4000", "m40"),
        ("NVIDIA A10G", "a10"),
        ("NVIDIA TITAN X (Pascal)", "gtx-titan-x"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "RTX 4090"),
        ("NVIDIA H100 NVL", "h100"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "h100"),
    ],
)
def test_a_similar_name_is_another_gpu(model, lookalike):
    node = machine(VisibleGpu(model, "GPU-1", "8.6"))
    assert find_device(lookalike, None, node).uuid is None
    assert find_device(model, None, node).uuid == "GPU-1"


def test_a_gpu_that_the_catalogue_lacks_works_from_what_it_reports():
    made = plan(VisibleGpu("NVIDIA A3", "GPU-1", "8.6", peak_tflops=4.5))
    assert versions(made) == CUDA_12
    assert (made.devices[0].name, made.devices[0].peak_tflops) == ("a3", 4.5)
    gb10 = replace(
        machine(VisibleGpu("NVIDIA GB10", "GPU-1", "12.1"), driver="580.95"),
        platform="linux-aarch64",
    )
    assert versions(make_plan(Request(), gb10)) == CUDA_13[::2]
    assert plan(P100).devices[0].peak_tflops == 9.3


def test_the_plan_says_why_it_passed_over_each_stack(cli):
    options = ("plan", "--gpu", "h100", "--driver", "535.54.03", "--framework", "pytorch")
    document = json.loads(cli(*options, "--format", "json").out)
    assert {entry["stack"]: entry["reason"] for entry in document["passed_over"]} == {
        "pytorch-2.16-cuda13.2": "it needs driver 580.65.06 or later, not 535.54.03",
        "pytorch-2.7-cuda12.6": "it fits, but pytorch-2.10-cuda12.8 is newer",
        "pytorch-2.0-cuda11.7": "it serves compute capability 3.7 to 8.6, not 9.0",
    }
    assert "it needs driver 580.65.06 or later" in cli(*options).out


def test_cuda_and_cudnn_select_and_sweep():
    a100 = {"gpus": ("a100",), "driver": "580"}
    swept = plan(**a100, frameworks=("pytorch",), cuda=("11", "12.6", "13", "13.2"))
    assert [stack.gpu.cuda for stack in swept.stacks] == ["11.7", "12.6", "13.2"]
    assert versions(
        plan(**a100, frameworks=("jax",), cuda=("12",), cudnn=("9.10.2.21", "9.29"))
    ) == [
        OLD_CUDNN[1],
        CUDA_12[2],
    ]
    assert plan(**a100, cudnn=("9.1",)).stacks == [], "9.1 is not 9.10"
    assert "no stack for CUDA 13 fits" in plan(gpus=("p100",), cuda=("13",)).skipped[0].reason


def test_both_sides_of_a_comparison_get_the_same_stacks():
    request = Request(gpus=("h100",), driver="580.65.06", common_with=("p100",))
    on_h100 = make_plan(request, machine(), prefer=lambda stack: "2.19" in stack.name)
    assert versions(on_h100) == versions(plan(P100, common_with=("h100",)))
    assert versions(on_h100) == ["2.7.1 12.6 9.5.1", "2.16.2 12.3 8.9.7", OLD_CUDNN[1]]
    assert versions(plan(P100, common_with=("h100@580",))) == ["2.7.1 12.6 9.5.1", *OLD_CUDNN]
    with_old_driver = plan(gpus=("a100",), common_with=("p100@470.82",))
    assert versions(with_old_driver) == CUDA_11
    assert "the p100 cannot run it" in with_old_driver.skipped[0].reason
