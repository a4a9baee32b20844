"""What `plan` and `run` say that a run will cost."""

import json
import re
from dataclasses import replace

import pytest

from dlmarks.catalog.dataset import load_dataset
from dlmarks.catalog.lock import LayerLock, Package, load_lock
from dlmarks.catalog.lookup import find_stack, shipped
from dlmarks.files import write_atomically
from dlmarks.home import Home
from dlmarks.images.base import BOOTSTRAP
from dlmarks.images.layers import Holdings
from dlmarks.images.packages import cached_path
from dlmarks.images.recipe import render
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.provisioning.datasets import stored_files
from dlmarks.running.durations import guessed_seconds, measuring_seconds
from dlmarks.runtimes.seals import TREE_SEAL
from support import BRIEF, H100, P100, dlmarks, machine

NATIVE = ("--gpu", "cpu", "--quick", "--runtime", "native")
JAX = "jax-0.12-cpu"


@pytest.fixture
def home(cli):
    return Home.from_environment()


@pytest.fixture
def cost(cli):
    return lambda *words: json.loads(cli("plan", "--format", "json", *words).out)["cost"]


def packages_of(*stacks):
    return {p.sha256: p for name in stacks for p in load_lock(find_stack(name)).packages}.values()


def mark_built(home, stack):
    write_atomically(
        home.root / "images/native" / render(find_stack(stack), None).name / TREE_SEAL, ""
    )


def test_a_package_that_stacks_share_is_downloaded_once_and_nothing_is_written(cost, home):
    stacks = (JAX, "tensorflow-2.22-cpu")
    both = cost(*NATIVE, "--framework", "jax", "--framework", "tensorflow")
    assert list(both) == ["download_bytes", "disk_bytes", "seconds"]
    assert both["download_bytes"] == sum(package.size for package in packages_of(*stacks))
    apart = sum(cost(*NATIVE, "--stack", stack)["download_bytes"] for stack in stacks)
    assert both["download_bytes"] < apart < both["disk_bytes"]
    assert not home.root.exists()


def test_what_is_fetched_or_built_is_not_counted(cli, cost, home):
    cold = cost(*NATIVE, "--stack", JAX)
    for package in packages_of(JAX):
        write_atomically(cached_path(package, home), "")
    fetched = cost(*NATIVE, "--stack", JAX)
    assert fetched["download_bytes"] == 0
    assert fetched["disk_bytes"] == cold["disk_bytes"] - cold["download_bytes"]
    mark_built(home, JAX)
    built = cost(*NATIVE, "--stack", JAX)
    assert built["disk_bytes"] == 0
    assert 0 < built["seconds"] < fetched["seconds"] < cold["seconds"]
    assert "Cost: no download, no more disk and about" in cli("plan", *NATIVE, "--stack", JAX).out


def test_an_image_counts_only_for_its_own_runtime_base_and_recipe(cost, home):
    words = ("--gpu", "cpu", "--stack", JAX, "--runtime", "apptainer")
    mark_built(home, JAX)
    write_atomically(home.root / f"images/apptainer/{JAX}-0123456789ab.sif", "")
    assert cost(*words)["download_bytes"] > sum(p.size for p in packages_of(JAX)), "and a base"
    sif = f"{render(find_stack(JAX), BOOTSTRAP).name}.sif"
    write_atomically(home.root / "images/apptainer" / sif, "")
    assert cost(*words)["download_bytes"] == 0
    assert cost(*words, "--base", "ubuntu:24.04")["download_bytes"] > 0


def test_with_no_engine_the_native_runtime_is_counted(cli, cost, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home.root))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home.root}/no.sock")
    assert "3 images for the native runtime" in cli("plan", "--gpu", "cpu").out
    assert cost("--gpu", "cpu", "--runtime", "docker")["download_bytes"] > 0


def test_an_older_stack_that_is_built_is_what_a_run_would_use(cli, cost, home):
    words = ("--gpu", "p100", "--framework", "pytorch", "--runtime", "native")
    assert cost(*words)["download_bytes"] > 1e9
    mark_built(home, "pytorch-2.0-cuda11.7")
    assert cost(*words)["download_bytes"] == 0
    assert "would use what is built already: pytorch-2.0-cuda11.7" in cli("plan", *words).out


def test_a_data_set_is_counted_unless_it_is_stored_or_at_hand(cost, home, tmp_path):
    mark_built(home, "pytorch-2.13-cpu")
    words = (*NATIVE, "--study", "accuracy", "--network", "cifar10", "--framework", "pytorch")
    dataset = load_dataset(shipped("data set")["cifar10"])
    assert cost(*words)["download_bytes"] == dataset.archive.bytes
    write_atomically(tmp_path / "data" / dataset.archive.name, "")
    copied = cost(*words, "--data", "data")
    assert (copied["download_bytes"], copied["disk_bytes"]) == (0, 6 * 30_730_000)
    for path in stored_files(dataset, home):
        write_atomically(path, "")
    assert cost(*words)["disk_bytes"] == 0


def test_added_packages_are_counted_once_locked_and_named_till_then(cli, cost, home):
    mark_built(home, JAX)
    words = (*NATIVE, "--stack", JAX, "--pip", "einops")
    assert "That leaves out the added packages (einops)." in cli("plan", *words).out
    wheel = Package(name="einops", version="1", file="einops.whl", sha256="0" * 64, size=12345)
    lock = LayerLock(python="3.12", requested=("einops",), wheels=(wheel,))
    name = Holdings.of(find_stack(JAX)).lock_name(["einops"])
    write_atomically(home.root / "layers" / name, lock.text())
    assert cost(*words)["download_bytes"] == wheel.size
    assert "leaves out" not in cli("plan", *words).out


def test_a_missing_reference_needs_pytorch_too(cost, home):
    mark_built(home, JAX)
    words = (*NATIVE, "--stack", JAX, "--network", "smollm2-135m")
    assert cost(*words)["download_bytes"] == 0
    needed = sum(package.size for package in packages_of("pytorch-2.13-cpu"))
    assert cost(*words, "--sequence", "17")["download_bytes"] == needed


def seconds(*gpus, **asked):
    request = Request(gpus=() if gpus else ("cpu",), frameworks=("pytorch",), **asked)
    plan = make_plan(replace(request, cpu_baseline=False), machine(*gpus))
    return measuring_seconds(plan, plan.cases)


def test_the_time_follows_the_work_and_the_device():
    once = seconds(repeats=1)
    assert seconds(repeats=4) == pytest.approx(4 * once)
    assert seconds(quick=True) < once < seconds(repeats=1, threads=(1,))
    assert (
        once < seconds(repeats=1, sweeps={"mode": ("compiled",)}) < seconds(repeats=1, tuned=True)
    )
    assert seconds(H100, repeats=1) < seconds(P100, repeats=1) < once
    assert 4 * 600 < seconds(H100, sustain_s=600) < 4 * 700
    assert seconds(H100, repeats=3) < seconds(H100, budget_minutes=20) < 20 * 60


def test_an_absent_gpu_is_timed_by_its_data_sheet_too():
    def of(host):
        plan = make_plan(Request(gpus=("p100",), batches=(4096,)), host)
        return guessed_seconds(plan.cases[0], plan.timing)

    assert of(machine()) == pytest.approx(of(machine(P100)), rel=0.02)


@pytest.mark.parametrize("study", shipped("study"))
def test_a_plan_fits_80_columns(cli, study):
    out = cli("plan", "--study", study, "--gpu", "p100", "--gpu", "cpu").out
    assert max(map(len, out.splitlines())) <= 80
    assert ("the running time of" in out) == (study == "ai-benchmark")


@pytest.mark.frameworks
def test_a_run_says_the_same_first_and_a_resumed_one_counts_what_is_left(tmp_path):
    words = (*BRIEF, "--runtime", "native", "--framework", "jax", "--repeats", "3")

    def said(text):
        return re.search(r"^Cost: .*", text, re.MULTILINE)[0]

    dlmarks("build", *words)
    planned = said(dlmarks("plan", *words).stdout)
    assert dlmarks("run", *words, "--out", tmp_path / "run").stderr.startswith(planned)
    assert said(dlmarks("run", *words, "--out", tmp_path / "run").stderr) != planned
