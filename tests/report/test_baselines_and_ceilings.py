"""Slow frameworks, the best against the best, one ceiling for a device, and disturbed cells."""

import json

import pytest

from dlmarks import api
from stored_runs import TIMES, write_plan, write_run
from support import H100, cells_of

SHARED = {"telemetry": {"readings": 9, "other_processes": 1}}


def test_only_a_cell_over_three_times_as_slow_as_another_framework_is_flagged(folder):
    times = {"jax 0.12": 10, "jax 0.9": 35, "pytorch 2.7": 29, "tensorflow 2.19": 45}
    run = write_run(folder, {("cpu", name, "alexnet"): [ms] for name, ms in times.items()})
    assert [cell["lag"] for cell in cells_of(run)] == [None, None, None, 4.5]


def test_a_cause_is_given_only_where_it_applies(folder):
    def result(case):
        return 10 if case.stack.framework == "pytorch" else 31

    networks = ("overfeat", "fcn-5")
    run = write_plan(folder, result, H100, networks=networks)
    slow = [cell for cell in cells_of(run) if cell["lag"]]
    assert [cell["lag"] for cell in slow] == [pytest.approx(3.1)] * 8
    causes = {(c["device"], c["framework"], c["network"]): c["lag_cause"] for c in slow}
    assert "oneDNN" in causes.pop(("cpu", "tensorflow", "overfeat"))
    assert "YNNPACK" in causes.pop(("cpu", "jax", "overfeat"))
    assert set(causes.values()) == {None}
    for output_format in ("table", "markdown", "latex"):
        assert "Likely cause: XLA" in api.render(api.load_report(run), output_format)


def test_ynnpack_is_not_blamed_where_it_ran_no_convolution(folder):
    step = {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [40]}
    slow = {"step": step, "options": {"kernels": "YNNPACK for products"}}
    request = {"gpus": ("cpu",), "networks": ("alexnet",), "frameworks": ("jax", "pytorch")}
    run = write_plan(folder, lambda case: slow if case.stack.framework == "jax" else 10, **request)
    assert [(c["lag"], c["lag_cause"]) for c in cells_of(run) if c["lag"]] == [
        (pytest.approx(4), None)
    ]


def test_the_best_against_the_best_stands_beside_the_matched_speedup(folder):
    times = TIMES | {("cpu", "jax 0.12", "vgg-a"): [500] * 3}
    alexnet, vgg = api.report_document(api.load_report(write_run(folder, times)))["speedups"]
    assert (alexnet["speedup"], alexnet["best_speedup"]) == pytest.approx((40, 20), rel=1e-3)
    assert (vgg["speedup"], vgg["best_speedup"]) == pytest.approx((10, 5))
    assert (vgg["best_framework"], vgg["best_baseline_framework"]) == ("pytorch", "jax")


def measured(folder, framework, tflops, **more):
    fields = {"ceilings": {"tflops": tflops, "side": 8192, "gb_per_s": 1000 / tflops}} | more
    request = {"frameworks": (framework,), "networks": ("alexnet",), "cpu_baseline": False}
    return write_plan(folder / framework, lambda case: fields, H100, **request)


@pytest.mark.parametrize("disturbance", [SHARED, {"cpu_steal": 0.3}])
def test_a_device_has_one_ceiling_the_best_that_was_undisturbed(folder, disturbance):
    runs = [measured(folder, "pytorch", 20), measured(folder, "jax", 40)]
    runs.append(measured(folder, "tensorflow", 80, **disturbance))
    report = api.load_report(runs)
    cells = api.report_document(report)["cells"]
    assert {(c["ceiling_tflops"], c["ceiling_gb_per_s"]) for c in cells} == {(40, 50)}
    assert cells[0]["share_of_ceiling"] == pytest.approx(cells[0]["tflops"] / 40)
    assert "of ceiling" not in api.render(report)
    assert cells_of(runs[2])[0]["ceiling_tflops"] is None


def test_every_format_shows_a_flag(cli, folder):
    quiet, shared = measured(folder / "a", "jax", 1), measured(folder / "b", "jax", 1, **SHARED)
    for output_format in ("table", "markdown", "latex", "html", "csv", "json"):
        assert "shared" in cli("report", shared, "--format", output_format).out.lower()
    answer = cli("report", shared, "--expect", quiet).out.partition("\n\n")[0]
    assert "flagged as shared" in " ".join(answer.split())
    for output_format in ("table", "markdown", "json", "junit"):
        text = cli("compare", quiet, shared, "--format", output_format).out
        assert "the new side was flagged as shared" in text
    (case,) = json.loads(cli("compare", quiet, shared, "--format=json").out)["cases"]
    assert (case["old_flags"], case["new_flags"]) == ("", "shared")
