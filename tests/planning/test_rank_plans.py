"""Planning, launching and reporting cases with several ranks, with no framework."""

import json
import shlex
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.errors import DlmarksError
from dlmarks.hardware.vendor import CDI_KIND
from dlmarks.home import Home
from dlmarks.launching.nodes import require_allocation
from dlmarks.launching.plausibility import with_rates_checked
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.report.analysis.model import load_report
from dlmarks.report.formats.data import report_document
from dlmarks.report.views.contents import report_figures, report_tables
from dlmarks.runtimes import cdi
from dlmarks.runtimes.apptainer import Start, exec_arguments
from dlmarks.runtimes.docker import container_options
from dlmarks.runtimes.native import Native
from dlmarks.runtimes.podman import cdi_devices, run_arguments
from dlmarks.runtimes.runtime import Image, Launch
from dlmarks.worker.timing import Timer
from stored_runs import write_plan
from support import H100, P100, machine

SECOND = replace(P100, uuid="GPU-dddddddd-0000-0000-0000-000000000000")
ONE_CASE = {"frameworks": ("pytorch",), "networks": ("alexnet",), "cpu_baseline": False}


def plan(*visible, **request):
    return make_plan(Request(**ONE_CASE | request), machine(*visible))


def test_the_depth_study_has_two_gpus_only_where_there_are_two_of_a_kind():
    def ranks(*visible, **request):
        found = plan(*visible, study="depth", networks=("depth-5",), cpu_baseline=True, **request)
        return [(case.device.name, case.ranks) for case in found.cases]

    baseline = [("cpu", 1), ("cpu", 1)]
    assert ranks(P100, H100, SECOND) == [("p100", 1), ("p100", 2), *baseline]
    assert ranks(P100, H100) == ranks(gpus=("p100",)) == [("p100", 1), *baseline]
    assert ranks(gpus=("cpu",)) == baseline


def test_a_case_takes_gpus_of_its_own_kind_and_no_more_than_there_are():
    (case,) = plan(P100, H100, SECOND, ranks=(2,)).cases
    assert case.gpu_uuids == f"{P100.uuid},{SECOND.uuid}"
    with pytest.raises(DlmarksError, match="needs 3 of p100 on this node, and only 2"):
        plan(P100, H100, SECOND, ranks=(3,))


def test_a_plan_for_an_absent_gpu_says_what_to_ask_slurm_for():
    found = plan(gpus=("p100",), ranks=(1, 8), nodes=2)
    assert [(case.ranks, case.nodes) for case in found.cases] == [(1, 1), (8, 2)]
    assert (found.gpus_per_node, found.nodes, found.request.runtime) == (4, 2, "apptainer")
    assert [case.ranks for case in plan(P100, SECOND, nodes=3).cases] == [6]
    assert plan(gpus=("cpu",), nodes=2).gpus_per_node == 0


def test_weak_scaling_grows_the_batch_and_cpu_ranks_have_equal_threads():
    cases = plan(gpus=("cpu",), ranks=(1, 2), scaling="weak", batches=(8,)).cases
    assert [(case.ranks, case.batch, case.threads) for case in cases] == [(1, 8, 2), (2, 16, 2)]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ranks": (2,), "threads": (3,)}, "2 ranks need 6 CPUs"),
        ({"ranks": (3,), "nodes": 2}, "cannot be spread evenly"),
        ({"nodes": 2, "runtime": "docker"}, "--nodes cannot use docker"),
        ({"scaling": "week"}, "week"),
    ],
)
def test_an_impossible_request_is_refused(asked, message):
    with pytest.raises(DlmarksError, match=message):
        plan(gpus=("cpu",), **asked)


def test_several_nodes_need_an_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "1")
    with pytest.raises(DlmarksError, match="allocation of 2 nodes, and this one has 1"):
        require_allocation(2)


@pytest.mark.parametrize(
    "asked",
    [
        {"study": "depth", "networks": ("depth-5",)},
        {"ranks": (1, 2, 4), "nodes": 2, "scaling": "weak"},
    ],
)
def test_the_rerun_command_plans_that_case_alone(cli, monkeypatch, asked):
    monkeypatch.setattr("dlmarks.hardware.machine.detect_machine", lambda: machine(P100, SECOND))
    found = plan(P100, SECOND, **asked)
    for case in found.cases:
        words = shlex.split(found.rerun_command(case, "apptainer"))[2:]
        again = json.loads(cli("plan", *words, "--format", "json").out)["cases"]
        expected = [(case.ranks, case.nodes, case.batch)]
        assert [(c["ranks"], c["nodes"], c["batch"]) for c in again] == expected


def test_engines_pass_every_gpu_and_only_several_nodes_get_the_network(monkeypatch):
    image, launch = Image(find_stack("jax-0.12-cpu"), "tag"), Launch([], Path("/s"), {}, "A,B")
    (request,) = container_options(image, launch, rootless=False)["device_requests"]
    assert request["DeviceIDs"] == ["A", "B"]
    listed = [cdi.Specification(Path(), ("A", "B"), (), "0.5.0")]
    monkeypatch.setattr(cdi, "read_specifications", lambda: listed)
    arguments = run_arguments(image, launch, rootless=False, device=cdi_devices(launch))
    assert {f"--device={CDI_KIND}={name}" for name in "AB"} <= set(arguments)
    assert "--net" in exec_arguments(Start(Path("x.sif")), launch)
    assert "--net" not in exec_arguments(Start(Path("x.sif")), replace(launch, host_network=True))


@pytest.mark.parametrize(("ranks", "passed"), [(2, ["1", "lo"]), (1, [None, None])])
def test_ranks_on_one_node_get_the_users_nccl_settings_but_keep_to_loopback(
    monkeypatch, tmp_path, ranks, passed
):
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "ib0")
    script = (
        "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[2] + '/answer.json', 'w'))"
    )
    runtime = Native(Home(tmp_path), Progress())
    image = Image(find_stack("jax-0.12-cpu"), str(Path(sys.executable).parents[1]))
    seen = run_job(runtime, image, Worker({"__main__.py": script}), {"ranks": ranks}, timeout_s=60)
    assert [seen.answer.get(f"NCCL_{name}") for name in ("P2P_DISABLE", "SOCKET_IFNAME")] == passed


def test_the_limit_on_the_rate_grows_with_the_ranks():
    one, two = plan(P100, SECOND, ranks=(1, 2)).cases
    ms = 6 * one.network.macs * one.batch / (7 * one.device.peak_tflops) / 1e9
    answer = {"status": "verified", "step": {"samples_ms": [ms]}}
    assert [with_rates_checked(answer, c)["status"] for c in (one, two)] == ["failed", "verified"]


def test_ranks_whose_clocks_differ_take_the_same_steps():
    times, steps, barrier = [0.0, 0.0], [0, 0], threading.Barrier(2, timeout=20)

    def measure(rank, step_s):
        def step():
            steps[rank] += 1
            return steps[rank]

        def slowest(seconds):
            times[rank] = seconds
            barrier.wait()
            longest = max(times)
            barrier.wait()
            return longest

        timer = Timer(step, lambda _: None, lambda: steps[rank] * step_s, slowest)
        return timer.measure(0.2, 0.5)

    other = threading.Thread(target=measure, args=(1, 0.03))
    other.start()
    samples = measure(0, 0.001)
    other.join()
    assert steps[0] == steps[1]
    assert samples["samples_ms"][0] == pytest.approx(30)


def test_the_report_gives_strong_and_weak_scaling_and_the_communication(folder):
    def result(case):
        def samples(ms):
            return {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [ms]}

        local = case.batch / case.ranks
        shared = {"step": samples(local + 8), "local_step": samples(local)}
        return shared if case.ranks > 1 else {"step": samples(local)}

    run = write_plan(folder, result, P100, SECOND, ranks=(1, 2), batches=(32, 64), **ONE_CASE)
    report = load_report(run)
    names = ("speedup", "efficiency", "communication_share")
    found = {
        (row["scaling"], row["batch"]): [row[name] for name in names]
        for row in report_document(report)["rank_scaling"]
    }
    assert found == {
        ("strong", 32): pytest.approx([32 / 24, 16 / 24, 8 / 24]),
        ("strong", 64): pytest.approx([1.6, 0.8, 0.2]),
        ("weak", 64): pytest.approx([1.6, 0.8, 0.2]),
    }
    (table,) = (t for t in report_tables(report) if t.title == "Scaling with ranks on p100")
    assert [entry.text for entry in table.rows[-1].entries[-2:]] == ["80%", "20%"]
    figures = {figure.name for figure in report_figures(report)}
    assert {"ranks-strong-p100", "ranks-weak-p100"} <= figures
