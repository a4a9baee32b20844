"""Naming a GPU that the machine has or lacks."""

import json
from dataclasses import replace

import pytest

import stored_runs
from dlmarks.catalog.gpu import model_slug
from dlmarks.catalog.gpu_names import gpu_named
from dlmarks.catalog.lookup import architecture_of, shipped_gpus
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.planning.devices import find_device, require_present
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from support import H100, P100, machine

# From NVIDIA's list of CUDA GPUs and copies of it, written down apart from the catalogue.
COMMON = {
    "12.1": "GB10",
    "12.0": "RTX PRO 6000 Blackwell, RTX 5080",
    "10.3": "B300, GB300",
    "10.0": "GB200",
    "9.0": "H20",
    "8.9": "L40, RTX 6000 Ada, RTX 5000 Ada, RTX 4080",
    "8.6": "A40, A16, A2, RTX A6000, RTX A5000, RTX A4000, RTX A2000, RTX 3090 Ti, RTX 3080",
    "8.0": "A30",
    "7.5": "Quadro RTX 8000, Quadro RTX 6000, TITAN RTX, RTX 2080",
    "7.0": "TITAN V, Quadro GV100",
    "6.1": "Tesla P40, Tesla P4, TITAN Xp, GTX 1080 Ti",
    "5.2": "Tesla M60",
    "3.5": "Tesla K40",
}
A40 = VisibleGpu("NVIDIA A40", "GPU-1", "8.6", 46068 << 20)


def absent(name):
    return find_device(name, None, machine())


def plan(*present, **request):
    return make_plan(Request(cpu_baseline=False, **request), machine(*present))


@pytest.mark.parametrize(
    ("name", "capability"), [(n, c) for c, names in COMMON.items() for n in names.split(", ")]
)
def test_the_cards_of_real_clusters_are_known(name, capability):
    device = absent(name)
    assert device.capability == capability
    assert (device.platform == "linux-aarch64") == name.startswith("GB")


@pytest.mark.parametrize("gpu", shipped_gpus(), ids=lambda gpu: gpu.name)
def test_every_card_answers_to_its_names_and_gets_stacks_or_a_reason(gpu):
    slugs = map(model_slug, gpu.models)
    bare = (model.split(maxsplit=1)[1] for model in gpu.models)
    assert {absent(n).name for n in (gpu.name.upper(), *gpu.models, *slugs, *bare)} == {gpu.name}
    assert architecture_of(gpu.capability).driver_misfit(gpu.assumed_driver) is None
    made = plan(gpus=(gpu.name,), networks=("mnist",))
    if gpu.capability == "3.0":
        assert [f"not {gpu.capability}" in s.reason for s in made.skipped] == [True] * 3
    else:
        lacking = {"3.5": ["pytorch", "jax"], "3.7": ["jax"], "linux-aarch64": ["tensorflow"]}
        expected = lacking.get(gpu.capability) or lacking.get(gpu.platform, [])
        assert [skipped.framework for skipped in made.skipped] == expected


@pytest.mark.parametrize(
    ("typed", "name", "gb"),
    [
        ("a6000", "rtx-a6000", 48),
        ("rtx_6000_ada", "rtx6000-ada", 48),
        ("RTX 6000", "quadro-rtx-6000", 24),
        ("3090ti", "rtx3090ti", 24),
        ("teslap100", "p100", 12),
        ("Tesla P100-PCIE-16GB", "p100", 16),
        ("a100", "a100", 40),
        ("A100 80 GB", "a100", 80),
        ("a100-sxm-80g", "a100", 80),
        ("H100 SXM", "h100", 80),
        ("h100 nvl", "h100-nvl", 94),
        ("NVIDIA GH200 480GB", "gh200", 96),
        ("GeForce RTX 3080", "rtx3080", 10),
        ("RTX 3060 12GB", "rtx3060", 12),
        ("RTX 4090 laptop", "rtx4090-laptop", 16),
        ("A10G", "a10g", 24),
        ("gb10", "gb10", None),
        ("sm_86", "sm_86", None),
    ],
)
def test_an_absent_gpu_has_the_least_memory_that_its_name_allows(typed, name, gb):
    device = absent(typed)
    assert (device.name, device.memory) == (name, gb and gb << 30)
    with pytest.raises(DlmarksError, match=f"no {name} is visible"):
        require_present(device, machine())


def test_a_size_chooses_among_cards_that_print_one_name():
    small, large = (
        VisibleGpu("NVIDIA GeForce RTX 3060", f"GPU-{gb}", "8.6", (gb << 30) - (300 << 20), 12.7)
        for gb in (8, 12)
    )
    node = machine(small, large)
    assert find_device("rtx3060", None, node).uuid == small.uuid
    found = find_device("RTX 3060 12GB", None, node)
    assert (found.uuid, found.memory, found.peak_tflops) == (large.uuid, large.memory, 12.7)
    assert find_device("RTX 3060 12GB", None, machine(small)).uuid is None


@pytest.mark.parametrize(
    "name", ["A41", "H30", "RTX A7000", "Quadro 6000", "RTX 6000 Blackwell", "sm_8", "", "NVIDIA"]
)
def test_an_unknown_name_is_offered_a_capability_and_no_other_card(cli, name):
    assert gpu_named(name) is None
    error = cli("plan", "--gpu", name, status=2).err
    assert "--gpu sm_86" in error
    assert "did you mean" not in error


@pytest.mark.parametrize(
    ("typed", "card"),
    [
        *((typed, "a10") for typed in ("sm_86", "SM86", "8.6")),
        ("sm_37", "k80"),
        ("sm_90a", "h100"),
        ("sm_100", "b200"),
        ("10.3", "b300"),
        ("sm_120", "rtx5090"),
        ("sm_121", "gb10"),
    ],
)
def test_a_capability_plans_as_its_cards_do(typed, card):
    made, like = plan(gpus=(typed,)), plan(gpus=(card,))
    assert made.stacks == like.stacks
    assert made.devices[0] == replace(like.devices[0], name=made.devices[0].name, memory=None)


def test_a_capability_selects_a_present_gpu_under_its_own_name():
    device = find_device("sm_86", None, machine(P100, A40))
    assert (device.name, device.uuid) == ("a40", A40.uuid)
    assert find_device("sm_86", None, machine(H100)).uuid is None


def test_both_sides_agree_on_stacks_where_one_card_is_not_catalogued():
    novel = machine(VisibleGpu("NVIDIA H999", "GPU-1", "9.0", 1 << 30), driver="580.65.06")
    there = make_plan(Request(common_with=("p100",), cpu_baseline=False), novel)
    assert there.stacks == plan(P100, common_with=("sm_90",)).stacks
    assert len(there.stacks) == 3


def test_a_capability_is_submitted_with_no_type(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = cli("submit", "--gpu", "8.6", "--dry-run")
    assert "#SBATCH --gres=gpu:1" in done.out.splitlines()
    assert "--gres" in done.err


def test_a_run_from_before_its_card_was_catalogued_matches_a_new_one(cli, folder, monkeypatch):
    runs = []
    for name, ms in (("tesla-p40", 100), ("p40", 102)):
        monkeypatch.setitem(stored_runs.MODELS, name, "Tesla P40")
        times = {(name, "jax 0.12", "alexnet"): [ms] * 3}
        runs.append(stored_runs.write_run(folder / name, times))
    (case,) = json.loads(cli("compare", *runs, "--format", "json").out)["cases"]
    assert case["ratio"] == pytest.approx(1.02)
    assert "PASS" in cli("report", runs[1], "--expect", runs[0]).out
    assert "tesla-p40" in cli("report", runs[0]).out
    node = machine(VisibleGpu("Tesla P40", "GPU-1", "6.1", 24 << 30))
    assert find_device("tesla-p40", None, node).uuid == "GPU-1"


def test_the_list_of_gpus_gives_memory_and_fits_a_terminal(cli):
    lines = cli("list", "gpus").out.splitlines()
    assert max(map(len, lines)) <= 110
    assert "rtx3060 8.6 8, 12 NVIDIA GeForce RTX 3060" in [" ".join(x.split()) for x in lines]
