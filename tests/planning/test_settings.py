"""Planning precisions and modes, the search for the fastest, and how reports show them."""

import json
import math
import shlex
from dataclasses import replace

import pytest

from dlmarks.catalog.study import Timing
from dlmarks.errors import DlmarksError
from dlmarks.kinds.network.tuning import Search
from dlmarks.kinds.transfer.subject import Transfer
from dlmarks.launching.plausibility import with_rates_checked
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.report.analysis.model import load_report
from dlmarks.report.views.contents import report_tables
from dlmarks.results.records import CaseKey, Telemetry
from dlmarks.running.second_stage import MOST_PROCESSES, further_processes
from stored_runs import record, write_plan
from support import H100, cells_of, machine

EVERY_PRECISION = ("fp32", "tf32", "bf16", "fp16")
ONE_CASE = {"networks": ("alexnet",), "frameworks": ("pytorch",), "cpu_baseline": False}


def plan(*present, **request):
    return make_plan(Request(**request), machine(*present))


@pytest.mark.parametrize(
    ("device", "planned"),
    [
        ("cpu", {"fp32", "bf16"}),
        ("m40", {"fp32"}),
        ("p100", {"fp32", "fp16"}),
        ("v100", {"fp32", "fp16"}),
        ("a100", set(EVERY_PRECISION)),
    ],
)
def test_what_a_device_lacks_is_skipped_with_the_reason(device, planned):
    found = plan(gpus=(device,), sweeps={"precision": EVERY_PRECISION}, **ONE_CASE)
    assert {case.precision for case in found.cases} == planned
    assert {s.reason.split()[0] for s in found.skipped} == set(EVERY_PRECISION) - planned


def test_pytorch_compiles_only_where_triton_does():
    found = plan(gpus=("p100",), sweeps={"mode": ("compiled",)}, cpu_baseline=False)
    assert {case.stack.framework for case in found.cases} == {"tensorflow", "jax"}
    assert [s.reason for s in found.skipped] == [
        "its compiled mode needs compute capability 7.0, not 6.0"
    ]


def test_a_request_that_leaves_nothing_says_why(cli):
    done = cli("run", "--gpu", "cpu", "--precision", "tf32", status=2)
    assert "tf32 needs a GPU" in done.err


@pytest.mark.parametrize(
    "options",
    [
        {"sweeps": {"precision": ("bf16",), "mode": ("compiled",)}},
        {"tuned": True},
        {"tuned": True, "sweeps": {"precision": ("bf16", "fp32")}},
    ],
)
def test_the_rerun_command_plans_the_same_settings(cli, options):
    found = plan(gpus=("cpu",), threads=(1,), **ONE_CASE, **options)
    (case,) = found.cases
    words = shlex.split(found.rerun_command(case, "native"))[2:]
    (again,) = json.loads(cli("plan", *words, "--format", "json").out)["cases"]
    assert (again["precision"], again["mode"]) == (case.precision, case.mode)


@pytest.mark.parametrize(
    "options",
    [
        {"tuned": True, "sweeps": {"mode": ("compiled",)}},
        {"tuned": True, "largest_batch": True},
        {"repeats": 1, "target_percent": 2},
        {"budget_minutes": float("nan")},
    ],
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(DlmarksError):
        plan(**options)


def test_tensor_cores_may_pass_the_fp32_peak_but_not_their_own():
    def status(precision, tflops):
        (case,) = plan(H100, sweeps={"precision": (precision,)}, **ONE_CASE).cases
        ms = 6 * case.network.macs * case.batch / tflops / 1e9
        answer = {"status": "verified", "step": {"samples_ms": [ms]}}
        return with_rates_checked(answer, case)["status"]

    found = [status("fp32", 600), status("bf16", 600), status("bf16", 6000)]
    assert found == ["failed", "verified", "failed"]


@pytest.mark.parametrize(
    ("link", "platform", "gb_per_s", "status"),
    [
        ((3, 16), "linux-64", 13, "verified"),
        ((3, 16), "linux-64", 17, "failed"),
        ((3, 4), "linux-64", 5, "failed"),
        ((None, None), "linux-64", 55, "verified"),
        ((None, None), "linux-64", 4006, "failed"),
        ((4, 1), "linux-aarch64", 400, "verified"),
        ((4, 1), "linux-aarch64", 4006, "failed"),
    ],
)
def test_no_copy_or_feed_is_faster_than_the_link(link, platform, gb_per_s, status):
    (resident,) = plan(H100, **ONE_CASE).cases
    resident = replace(
        resident, device=replace(resident.device, platform=platform, peak_tflops=None)
    )
    size = resident.batch * 4 * math.prod(resident.network.input)
    answer = {"status": "verified", "step": {"samples_ms": [size / gb_per_s / 1e6]}}
    answer["telemetry"] = Telemetry(readings=9, pcie_generation=link[0], pcie_width=link[1])
    copy = replace(resident, network=Transfer("to-host", "pageable", size), step="copy")
    for case in (copy, replace(resident, feed="host")):
        checked = with_rates_checked(answer, case)
        assert (checked["status"], "step" in checked) == (status, status == "verified")
    assert with_rates_checked(answer, resident) == answer


@pytest.mark.parametrize("dense", ["fp32", "tf32"])
def test_a_report_warns_of_a_tf32_case_that_kept_fp32(tmp_path, cli, dense):
    found = {"route": "three-to-one", "logits_tolerance": 1, "logits_error": 0, "loss_error": 0}
    result = {"verification": found | {"products": {"dense": dense, "conv": "fp32"}}}
    write_plan(
        tmp_path / "run", lambda case: result, H100, sweeps={"precision": ("tf32",)}, **ONE_CASE
    )
    assert ("kept fp32 for a dense layer" in " ".join(cli("report", "run").out.split())) == (
        dense == "fp32"
    )


def search(time_of):
    """`time_of` gives a time, several or a status for a precision, a mode and a layout."""

    def measure(case):
        layout = case.options.get("layout", "NHWC")
        result = time_of(case.precision, case.mode, layout)
        if isinstance(result, str):
            return {"status": result, "reason": "it broke", "step": {"samples_ms": [0.001]}}
        return {
            "status": "verified",
            "step": {"samples_ms": result if isinstance(result, list) else [result]},
            "options": {"layout": layout},
            "other_options": [{"layout": "NCHW" if layout == "NHWC" else "NHWC"}],
        }

    (case,) = plan(H100, tuned=True, **ONE_CASE).cases
    tuning = Search(case, measure).run()
    chosen = tuning.chosen
    return chosen and (chosen.precision, chosen.mode, chosen.options["layout"]), tuning.trials


def test_the_search_takes_each_setting_that_clearly_wins():
    factors = {"fp32": 9, "tf32": 4, "bf16": 2, "fp16": 1.99, "compiled": 0.7, "NCHW": 0.8}
    chosen, trials = search(lambda p, m, at: factors[p] * factors.get(m, 1) * factors.get(at, 1))
    assert (chosen, len(trials)) == (("bf16", "compiled", "NCHW"), 7)


def test_the_standard_modes_options_are_tried_although_compiling_beats_its_defaults():
    times = {("standard", "NHWC"): 744, ("standard", "NCHW"): 460, ("compiled", "NHWC"): 483}
    chosen, _ = search(lambda _, mode, layout: times.get((mode, layout), 559))
    assert chosen == ("fp32", "standard", "NCHW")


def test_a_trial_is_judged_by_its_fastest_block_and_stored_with_its_median():
    chosen, trials = search(lambda _, __, layout: [510, 700, 880] if layout == "NHWC" else 580)
    assert (chosen, trials[0].ms) == (("fp32", "standard", "NHWC"), 700)


@pytest.mark.parametrize("status", ["mismatch", "unverified", "failed"])
def test_the_search_never_takes_what_was_not_verified(status):
    chosen, _ = search(lambda p, m, _: 5 if (p, m) == ("tf32", "standard") else status)
    assert chosen == ("tf32", "standard", "NHWC")
    assert search(lambda *_: status)[0] is None


@pytest.mark.parametrize(
    ("options", "processes", "target"),
    [
        ({}, 3, 2),
        ({"repeats": 5}, 5, None),
        ({"repeats": 5, "target_percent": 1}, 5, 1),
        ({"repeats": 2, "target_percent": 1}, 3, 1),
        ({"quick": True}, 1, None),
        ({"quick": True, "budget_minutes": 5}, 3, 2),
        ({"sustain_s": 60}, 1, None),
    ],
)
def test_a_number_of_processes_that_was_asked_for_stays(options, processes, target):
    timing = plan(gpus=("cpu",), **options).timing
    assert (timing.processes, timing.target_percent) == (processes, target)


@pytest.mark.parametrize(
    ("timing", "target"), [("{processes: 4}", None), ("{processes: 4, target_percent: 1}", 1)]
)
def test_so_does_that_of_a_study(tmp_path, timing, target):
    (tmp_path / "s.yaml").write_text(f"workloads: [{{network: alexnet}}]\ntiming: {timing}")
    assert plan(gpus=("cpu",), study=str(tmp_path / "s.yaml")).timing.target_percent == target


def further(*cases, budget_s=1000):
    """Each process takes a second."""
    key = CaseKey(host="h", device="cpu", runtime="native", stack="s", network="n", batch=1)
    stored = [{n: record(key, n, ms) for n, ms in enumerate(case, start=1)} for case in cases]
    return further_processes(stored, Timing(case_budget_s=budget_s / len(cases)))


STEADY, NOISY = [100, 100.1, 99.9], [100, 101, 99]


def test_only_wide_cases_get_more_processes_in_rounds():
    # A deviation of 1% needs (4.30 * 0.01 / 0.0198)^2 = 4.7 processes.
    assert further(NOISY, STEADY, NOISY) == [(0, 4), (2, 4), (0, 5), (2, 5)]
    assert len(further([100, 200, 50])) == MOST_PROCESSES - 3


def test_the_budget_counts_what_is_spent_already():
    assert further(NOISY, NOISY, budget_s=9.5) == [(0, 4), (1, 4), (0, 5)]
    assert further(NOISY, budget_s=2) == []


def test_later_processes_have_no_say_in_how_many_there_are():
    assert further([*NOISY, 100]) == further([*NOISY, 500]) == [(0, 5)]


def test_a_failure_is_tried_again_and_a_mismatch_ends_the_case():
    assert further([*NOISY, "failed"], budget_s=1) == [(0, 4)]
    assert further([*NOISY, "mismatch"]) == further([100, 101, "failed"]) == []


@pytest.mark.parametrize("source", ["run", "cells.csv"])
def test_a_mean_of_cells_that_met_their_target_pools_no_freedom(tmp_path, cli, source):
    request = {"networks": ("alexnet",), "cpu_baseline": False}
    write_plan(tmp_path / "run", lambda case: [*NOISY, 100, 100], H100, **request)
    if source != "run":
        cli("report", "run", "--out", source)
    (mean,) = json.loads(cli("report", source, "--format", "json").out)["geomeans"]
    # Each of three cells has t(2) = 4.303 times a deviation of 1%, over five processes. Since
    # they rise and fall together, their mean is no surer than one of them.
    expected = 4.303 * 0.01 / math.sqrt(5)
    assert math.log(mean["ms_high"] / mean["ms"]) == pytest.approx(expected, rel=1e-3)


def test_a_report_shares_ceilings_and_sets_precisions_side_by_side(tmp_path, cli):
    def result(case):
        ms = {"fp32": 60, "bf16": 20}[case.precision]
        fields = {"step": {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [ms]}}
        if case.network.name == "alexnet":
            fields["ceilings"] = {"tflops": 3000 / ms, "side": 8192, "gb_per_s": 2500}
        return fields

    request = ONE_CASE | {
        "networks": ("alexnet", "overfeat"),
        "sweeps": {"precision": ("fp32", "bf16")},
    }
    run = write_plan(tmp_path / "run", result, H100, **request)
    cells = {(cell["network"], cell["precision"]): cell for cell in cells_of(run)}
    assert cells["overfeat", "bf16"]["ceiling_tflops"] == 150
    operations = 6 * 2_801_403_904 * 128
    assert cells["overfeat", "fp32"]["share_of_ceiling"] == pytest.approx(operations / 0.06 / 50e12)
    tables = {table.title: table for table in report_tables(load_report([run]))}
    (gain,) = tables["Speedup over h100@fp32"].rows
    assert [entry.text.split()[0] for entry in gain.entries[2:]] == ["3.00x", "3.00x"]
    assert len(tables["Ceilings"].rows) == 2
    cli("report", run, "--format", "csv", "--out", "cells.csv")
    shares = [[cell["share_of_ceiling"] for cell in cells_of(s)] for s in (run, "cells.csv")]
    assert shares[0] == pytest.approx(shares[1])
