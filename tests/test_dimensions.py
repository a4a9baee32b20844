"""A dimension is declared once, and reaches every place where cases must be told apart."""

import csv
import io
import json
import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dlmarks import api, json_keys
from dlmarks.catalog.study import Timing
from dlmarks.dimensions import DIMENSIONS, SWEPT
from dlmarks.home import Home
from dlmarks.kind import KINDS, part_of, traits_of
from dlmarks.launching.jobs import framework_job
from dlmarks.launching.worker_process import Answer
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.portable.sif_files import SifFiles
from dlmarks.report.views.fleet_findings import fleet_title
from dlmarks.results.records import CaseKey, Provenance, Record
from dlmarks.running.manifests import case_key
from stored_runs import write_plan
from support import H100, machine

ONE_CASE = {"networks": ("alexnet",), "frameworks": ("jax",), "cpu_baseline": False}
# What it takes for a dimension to apply.
NEEDS = {
    "sequence": {"networks": ("gpt2-small",)},
    "sharding": {"networks": ("smollm2-135m",), "ranks": (2,), "gpus": ("a100",)},
}


def each_of(dimensions):
    return pytest.mark.parametrize("each", dimensions, ids=lambda each: each.name)


def other_value(each):
    choices = KINDS if each.name == "task" else each.choices or [2]
    return next(value for value in choices if value != each.default)


def planned(**request):
    return make_plan(Request(**ONE_CASE | request), machine(H100))


@each_of(DIMENSIONS)
def test_it_changes_a_cases_id_and_title_and_is_in_its_json(each):
    plan = planned()
    (plain,) = plan.cases
    other = replace(plain, **{each.name: other_value(each)})
    assert len({case_key(case, plan, machine(), "native").id for case in (plain, other)}) == 2
    assert plain.describe() != other.describe()
    assert json_keys.of_case(other)[each.name] == other_value(each)


@each_of(SWEPT)
def test_its_flag_plans_its_value_and_reaches_the_worker_and_the_rerun_command(each, cli):
    value = other_value(each)
    plan = planned(sweeps={each.name: (value,)}, **NEEDS.get(each.name, {}))
    (case,) = plan.cases
    assert framework_job("measure", case, Timing(), machine().cpu)[each.name] == value
    words = shlex.split(plan.rerun_command(case, "native"))[2:]
    (again,) = json.loads(cli("plan", *words, "--format", "json").out)["cases"]
    assert again[each.name] == value


@each_of(SWEPT)
def test_two_values_stay_apart_in_a_report_its_export_and_a_comparison(each, tmp_path):
    values = [value for value in (each.default, other_value(each)) if value]
    values += [4] * (2 - len(values))
    sweep = {"sweeps": {each.name: tuple(values)}, **ONE_CASE, **NEEDS.get(each.name, {})}
    for name in ("old", "new"):
        write_plan(
            tmp_path / name, lambda c: 10 + values.index(getattr(c, each.name)), H100, **sweep
        )
    report = api.load_report(tmp_path / "old")
    assert len({grid.name for grid in report.grids}) == 2
    (tmp_path / "cells.csv").write_text(exported := api.render(report, "csv"))
    assert [row[each.name] for row in csv.DictReader(io.StringIO(exported))] == [*map(str, values)]
    changes = api.compare(tmp_path / "cells.csv", tmp_path / "new").changes
    assert [getattr(change.old.setting, each.name) for change in changes] == values
    assert [change.ratio.value for change in changes] == pytest.approx([1, 1])


@each_of(SWEPT)
def test_a_self_contained_sif_keeps_its_flag(each, tmp_path):
    plan = planned(sweeps={each.name: (other_value(each),)}, **NEEDS.get(each.name, {}))
    arguments = SifFiles._copy_inputs(SimpleNamespace(home=Home(tmp_path)), plan, tmp_path / "in")
    assert f"--{each.name}={other_value(each)}" in arguments


def test_rankings_in_two_precisions_have_two_titles():
    def title(precision):
        setting = api.Setting("h100", precision=precision)
        standing = SimpleNamespace(grid=api.Grid(setting))
        return fleet_title(SimpleNamespace(setting=setting, standings=[standing]))

    assert [title("fp32"), title("bf16")] == ["h100 nodes", "h100 nodes, bf16"]


@pytest.mark.parametrize("task", KINDS)
def test_a_kind_has_all_its_parts(task):
    assert traits_of(task).title
    wanted = {"planning": ["subjects", "cases"], "measuring": ["measure"], "views": ["views"]}
    for stage, names in wanted.items():
        assert all(callable(getattr(part_of(task, stage), name)) for name in names)


def test_an_unknown_kind_is_refused_in_a_key_and_in_an_export(cli, tmp_path):
    with pytest.raises(ValueError, match="the task 'os' is none of network"):
        CaseKey(host="h", device="d", runtime="r", stack="s", network="n", batch=1, task="os")
    (tmp_path / "t.csv").write_text(
        "device,framework,network,network_title,batch,ms,task\ncpu,jax,net,Net,1,5,os\n"
    )
    assert "the task 'os' is none of network" in cli("report", "t.csv", status=2).err


def test_no_result_in_an_answer_is_dropped_unawares():
    keys = {key for base in Answer.__mro__ for key in getattr(base, "__annotations__", ())}
    stored = {*Record.model_fields, *Provenance.model_fields}
    passing = {"phase", "lost_a_peer", "other_options", "log"}
    of_no_case = {"reference", "survey", "inventory", "host_s", "event_s"}
    of_a_rehearsal = {"reached", "loaded", "notes", "device_bytes", "usable_share"}
    of_accept = {"health", "has_hung", "has_died", "by_rank"}
    assert keys - stored == passing | of_no_case | of_a_rehearsal | of_accept
