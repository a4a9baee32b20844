"""Choosing the retired frameworks, reporting them by date, and running them in containers."""

import json
from datetime import date

import pytest

from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.report.analysis.model import load_report
from dlmarks.report.views.contents import report_figures, report_tables
from stored_runs import write_plan
from support import COUNTS, H100, P100, cells_of, dlmarks, machine

RETIRED = {
    "caffe": "caffe-1.0-cpu",
    "theano": "theano-1.0-cpu",
    "cntk": "cntk-2.7-cpu",
    "mxnet": "mxnet-1.9-cpu",
    "tensorflow=1": "tensorflow-1.5-cpu",
    "pytorch=1.4": "pytorch-1.4-cpu",
}


def stacks_of(*gpus, **request):
    return make_plan(Request(**request), machine(*gpus)).stacks


@pytest.mark.parametrize("gpus", [(), (P100,), (H100,)])
def test_the_default_run_has_no_retired_stack(gpus):
    assert [stack.retired for stack in stacks_of(*gpus)] == [False] * 3


@pytest.mark.parametrize(("framework", "stack"), RETIRED.items())
def test_a_name_or_a_version_chooses_the_retired_stack(framework, stack):
    assert [found.name for found in stacks_of(frameworks=(framework,))] == [stack]


def test_every_shipped_stack_has_a_date_for_the_history():
    assert all(isinstance(stack.released, date) for stack in shipped_stacks())


def test_classic_on_a_p100_takes_tensorflow_1_15_and_says_why_caffe_is_missing(cli):
    options = ("plan", "--gpu", "p100", "--study", "classic")
    assert "Skipped caffe on p100: no package of it has CUDA" in cli(*options).out
    cases = json.loads(cli(*options, "--format", "json").out)["cases"]
    expected = {"tensorflow-1.15-cuda10.0", "theano-1.0-cuda10.2", "pytorch-1.4-cuda10.1"}
    assert {case["stack"] for case in cases} == expected


def test_a_gpu_that_is_too_new_for_them_keeps_only_the_current_stacks():
    assert [stack.retired for stack in stacks_of(H100, study="history")] == [False] * 3


def test_the_history_is_ordered_by_date_and_relative_to_the_oldest(folder):
    def result(case):
        if case.stack.framework == "theano" and case.network.name == "vgg-a":
            return "out-of-memory"
        # Theano lacks VGG-A, so PyTorch's lead there must not count.
        lead = 100 if case.stack.framework == "pytorch" and case.network.name == "vgg-a" else 1
        return {"caffe": 800, "theano": 1600, "pytorch": 100}[case.stack.framework] / lead

    chosen = ("pytorch=2", "theano", "caffe")
    request = {"study": "history", "frameworks": chosen, "gpus": ("cpu",)}
    report = load_report(write_plan(folder, result, **request))
    (table,) = (table for table in report_tables(report) if table.title.startswith("By release"))
    rows = [[entry.text.split()[0] for entry in row.entries] for row in table.rows]
    assert [row[0] for row in rows] == ["caffe", "theano", "pytorch"]
    assert [float(row[2].rstrip("x")) for row in rows] == [1, 0.5, 8]
    assert "3 of 4 columns" in table.legend[0]
    (figure,) = (figure for figure in report_figures(report) if figure.name == "history")
    ((year, speed),) = figure.panels[0][1][0].points
    assert (year, speed.value) == pytest.approx((2017.285, 160), abs=1e-3)


def test_a_run_of_current_frameworks_has_no_history(folder):
    report = load_report(write_plan(folder, lambda case: 10))
    assert "history" not in [figure.name for figure in report_figures(report)]


@pytest.mark.frameworks
@pytest.mark.engines
@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("framework", "engine"),
    [*((name, "docker") for name in RETIRED), ("cntk", "apptainer"), ("mxnet", "apptainer")],
)
def test_a_quick_run_gives_four_verified_cells(framework, engine, folder, request):
    request.getfixturevalue(engine)
    options = ("--gpu", "cpu", "--quick", "--framework", framework, "--runtime", engine)
    dlmarks("run", *options, "--out", folder)
    found = {(c["stack"], c["network"], c["status"], c["parameters"]) for c in cells_of(folder)}
    assert found == {(RETIRED[framework], n, "verified", COUNTS[n][0]) for n in COUNTS}
