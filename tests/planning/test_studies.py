"""What the shipped studies plan, and the study format."""

import json
import re
import shlex
from dataclasses import replace

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dlmarks.catalog.lookup import shipped
from dlmarks.catalog.paths import RECIPES
from dlmarks.kinds.largest_batch.measuring import find_largest_batch
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.running.manifests import case_key
from support import BRIEF, DATA, P100, cells_of, dlmarks, machine


def plan(study, *gpus, **request):
    request = {"frameworks": ("jax",), "gpus": () if gpus else ("cpu",)} | request
    return make_plan(Request(study=study, **request), machine(*gpus))


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("study", shipped("study"))
def test_every_case_has_its_own_key_and_a_command_that_repeats_it(cli, monkeypatch, study, quick):
    monkeypatch.setattr("dlmarks.hardware.machine.detect_machine", lambda: machine(P100))
    whole = plan(study, P100, quick=quick, label="a b")
    keys = [case_key(case, whole, machine(P100), "docker") for case in whole.cases]
    assert len({key.id for key in keys}) == len(keys) > 0
    kinds = {
        (k.task, k.device, k.step, k.feed): (k, c) for k, c in zip(keys, whole.cases, strict=True)
    }
    for key, case in kinds.values():
        _, _, *options = shlex.split(whole.rerun_command(case, "docker"))
        again = json.loads(cli("plan", *options, "--format", "json").out)["cases"]
        fields = {"device", "stack", "network", "batch", "step", "feed", "threads", "task", "label"}
        assert {name: again[-1][name] for name in fields} == key.model_dump(include=fields)
        assert len(again) == 1 + (case.task == "largest-batch")


def test_threads_are_swept_at_the_first_batch_within_the_cores():
    cases = plan("dlbench", networks=("resnet-50",)).cases
    assert [(c.threads, c.batch) for c in cases] == [(4, 16), (4, 32), (4, 64), (2, 16), (1, 16)]
    assert {case.step for case in cases} == {"forward-backward-update"}
    assert [c.threads for c in plan("depth", networks=("depth-5",)).cases] == [4, 1]
    assert len(plan("dlbench", networks=("resnet-50",), threads=(1, 3)).cases) == 6


def test_the_largest_batch_is_searched_on_a_gpu_or_when_asked():
    def searches(*gpus, **request):
        cases = plan("dlbench", *gpus, networks=("lstm-32",), **request).cases
        return [(c.device.name, c.batch) for c in cases if c.task == "largest-batch"]

    assert searches(P100) == [("p100", 512)]
    assert searches() == searches(P100, quick=True) == searches(P100, largest_batch=False) == []
    assert searches(largest_batch=True, batches=(8,)) == [("cpu", 8)]


@pytest.mark.parametrize(
    ("present", "name", "is_shared"),
    [
        ([replace(P100, memory=None)], "p100", True),
        ([], "gb10", True),
        ([], "gh200", False),
        ([], "sm_86", False),
    ],
)
def test_a_gpu_in_the_hosts_memory_is_searched_only_when_asked(present, name, is_shared):
    for asked in (None, True):
        made = plan("dlbench", *present, gpus=(name,), networks=("lstm-32",), largest_batch=asked)
        assert [device.shares_host_memory for device in made.devices if device.is_gpu] == [
            is_shared
        ]
        assert any(c.task == "largest-batch" for c in made.cases) == (asked or not is_shared)


def test_the_cpu_baseline_has_one_feed_and_no_copies():
    baseline = [case for case in plan("egpu", P100).cases if case.is_baseline]
    assert {(case.task, case.feed) for case in baseline} == {("network", "resident")}


def test_a_whole_training_in_samples_follows_the_batch():
    steps = {c.network.name: c.training_steps for c in plan("tutorials", batches=(100,)).cases}
    assert steps == {"cifar10": 100_000, "mnist": 5500, "ptb-small": 6043}


@given(st.integers(0, 5000), st.integers(1, 600))
def test_the_search_ends_just_below_the_limit_in_few_tries(limit, start):
    tried = []

    def measure(batch):
        tried.append(batch)
        fits = {"status": "verified", "step": {}}
        return fits if batch <= limit else {"status": "out-of-memory", "reason": "full"}

    answer = find_largest_batch(measure, start, ceiling=10_000)
    assert len(set(tried)) == len(tried) < 20
    if limit:
        assert limit - max(8, limit / 16) < answer["found_batch"] <= limit
    else:
        assert answer["status"] == "out-of-memory"


def test_a_search_that_fails_or_meets_its_ceiling_says_so():
    broken = {"status": "failed", "reason": "no kernel"}
    assert find_largest_batch(lambda batch: broken, 64, 1000) == broken
    late = {"status": "timeout", "reason": "late"}
    assert find_largest_batch(lambda batch: late if batch > 64 else {"step": {}}, 64, 1000) == late
    endless = find_largest_batch(lambda batch: {"status": "verified", "step": {}}, 64, 1000)
    assert (endless["found_batch"], endless["reason"][:15]) == (512, "no larger batch")


@pytest.mark.frameworks
def test_a_real_search_reports_the_batch_that_it_verified(folder):
    options = (*BRIEF, "--runtime", "native", "--framework", "jax", "--largest-batch")
    faults = dict.fromkeys([12, 16], "out_of_memory")
    done = dlmarks("run", *options, "--out", folder, faults=faults)
    _, search = cells_of(folder)
    assert (search["task"], search["batch"], search["status"]) == ("largest-batch", 8, "verified")
    assert "out-of-memory at 12" in done.stdout


@pytest.mark.frameworks
def test_a_sustained_run_is_timed_for_as_long_as_asked(folder):
    options = (
        *BRIEF,
        "--runtime",
        "native",
        "--framework",
        "jax",
        "--sustain",
        3,
        "--label",
        "fan",
    )
    done = dlmarks("run", *options, "--out", folder)
    (cell,) = cells_of(folder)
    assert cell["sustained_s"] >= 3
    assert cell["label"] == "fan"
    assert "Burst and steady rates" in done.stdout
    assert "Throughput over time" in (folder / "report.html").read_text()


@pytest.mark.frameworks
def test_copies_on_a_cpu_are_unsupported_with_the_reason(folder):
    options = ("--study", "egpu", "--gpu", "cpu", "--runtime", "native", "--framework", "jax")
    done = dlmarks("run", *options, "--quick", "--network", "to-host-pinned-4b", "--out", folder)
    assert [cell["status"] for cell in cells_of(folder)] == ["unsupported"]
    assert "copies need a GPU" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title: nothing", "needs `workloads`, `trainings`, `transfers` or `scripts`"),
        ("transfers: [4]\nstep: [forward, backward]", "s.yaml:2: step: unknown value 'backward'"),
        ("transfers: [4]\nthreads: [1, most]", "s.yaml:2: threads: 'most' is neither"),
        ("transfers: [4]\nthreads: [0]", "'0' is neither"),
        ("transfers: [0]", "greater than 0"),
        ("workloads: [{network: mnist, training: {}}]", "either `steps` or `samples`"),
        ("workloads: [{network: mnist, training: {stpes: 1}}]", "did you mean 'steps'"),
        ("scripts: [{name: a, command: []}]", "at least 1 item"),
        ("scripts: [{name: a, command: [b]}, {name: a, command: [c]}]", "two things named a"),
        ("scripts: [{name: a, command: [b], image: c, stacks: [d]}]", "only one of"),
        ("scripts: [{name: a, command: [b], image: none.sif}]", "there is no image"),
        ("scripts: [{name: a, command: [b], image: --privileged}]", "is not an image"),
        ("scripts: [{name: a, command: [b], metrics: [{name: m, pattern: (}]}]", "no regular"),
        ("scripts: [{name: a, command: [b], metrics: [{name: m, pattern: x}]}]", "needs a group"),
        ("scripts: [{name: a, command: [b], metrics: [{name: '{n}', pattern: (x)}]}]", "no group"),
    ],
)
def test_a_faulty_study_is_explained(cli, tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    assert message in cli("plan", "--gpu", "cpu", "--study", "s.yaml", status=2).err


@pytest.mark.parametrize("step", ["Forward", "[FORWARD]"])
def test_a_studys_words_may_have_capitals(tmp_path, step):
    text = f"workloads: [{{network: mnist}}]\nstep: {step}\nthreads: [All]"
    (tmp_path / "s.yaml").write_text(text)
    assert {case.step for case in plan(str(tmp_path / "s.yaml")).cases} == {"forward"}


@pytest.mark.parametrize("kind", ["network", "study"])
def test_the_schemas_are_current_accept_what_is_shipped_and_refuse_a_misspelling(cli, kind):
    text = cli("schema", kind).out
    assert text == (RECIPES / "schemas" / f"{kind}.schema.json").read_text(), "remake it"
    validator = jsonschema.Draft202012Validator(json.loads(text))
    for path in [
        *shipped(kind).values(),
        DATA / ("tiny.yaml" if kind == "network" else "brief.yaml"),
    ]:
        document = yaml.load(path.read_text(), Yaml12)
        validator.validate(document)
    assert not validator.is_valid(document | {"titel": "x"})


class Yaml12(yaml.SafeLoader):
    """Editors read YAML 1.2, in which 1e-3 is a number."""


Yaml12.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+e-?\d+$"), "0123456789")
