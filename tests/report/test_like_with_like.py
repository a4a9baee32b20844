"""Only like is compared with like, and every verdict says what else differs."""

import json
import shutil

import pytest

from dlmarks import api
from dlmarks.catalog.lookup import find_network, shipped_networks
from dlmarks.report.sources.identity import Identity
from dlmarks.report.views.findings import answer
from dlmarks.results.evidence import pack_evidence
from stored_runs import TIMES, write_plan, write_run
from support import DATA

LAST = "{type: dense, units: 10}"
WIDE = f"[{{type: dense, units: 256, activation: relu}}, {LAST}]"
OTHERS = {
    "narrow": WIDE.replace("256", "16"),
    "same MACs": WIDE.replace("relu", "gelu"),
    "with dropout": WIDE.replace(LAST, f"{{type: dropout, rate: 0.5}}, {LAST}"),
}
HEADER = "host,device,framework,network,batch,ms\n"


@pytest.fixture
def run(folder):
    def write(out, layers=WIDE, ms=10, name="mine", more="", framework="jax", **request):
        path = folder / f"{out}.yaml"
        path.write_text(f"name: {name}\ninput: [64]\nbatch: 4\nlayers: {layers}\n{more}")
        request |= {"networks": (str(path),), "frameworks": (framework,), "gpus": ("cpu",)}
        return write_plan(folder / out, lambda case: ms, **request)

    return write


@pytest.mark.parametrize("other", OTHERS)
def test_two_networks_with_one_name_are_kept_apart(cli, run, other):
    first, second = run("first"), run("second", OTHERS[other], ms=1, framework="pytorch")
    report = api.load_report([first, second])
    means = [(mean.workload.network, round(mean.ms.value)) for mean in report.geomeans]
    assert means == [("mine", 10), ("mine#2", 1)]
    assert "runner-up" not in api.render(report)
    assert report.warnings == [
        f"mine in {second} is a different network from mine in {first}, so it is shown as mine#2."
    ]
    third = run("third", OTHERS[other], ms=1)
    assert "different network named mine" in cli("compare", first, third, status=2).err
    assert "mine is not the network" in cli("report", third, "--expect", first, status=2).err


def test_an_export_and_an_archive_keep_the_identity(cli, run, folder):
    first, other = run("first"), run("other", OTHERS["same MACs"])
    cli("report", other, "--out", "other.csv")
    shutil.copytree(other, folder / "evidence/run")
    pack_evidence(folder / "evidence", folder / "other.zip")
    for copy in ("other.csv", folder / "other.zip"):
        assert "different network" in cli("compare", first, copy, status=2).err
        assert len(api.compare(other, copy).changes) == 1


def test_a_host_with_another_network_is_neither_ranked_nor_accepted(cli, tmp_path):
    rows = "a,t4,jax,mine,1,10,900\nb,t4,jax,mine,1,10,900\nc,t4,jax,mine,1,1,50\n"
    header = HEADER.replace("ms", "ms,macs")
    (tmp_path / "fleet.csv").write_text(header + rows)
    (tmp_path / "good.csv").write_text(header + "z,t4,jax,mine,1,10,900\n")
    found = json.loads(
        cli("report", "fleet.csv", "--expect=good.csv", "--format=json", status=1).out
    )
    assert {row["host"]: row["score"] for row in found["fleet"]} == {"a": 1, "b": 1, "c": None}
    assert [row["outcome"] for row in found["acceptance"]] == ["PASS", "PASS", "NOT RUN"]
    assert found["acceptance"][2]["reasons"].startswith("mine is not the network")


def test_names_and_spelling_do_not_make_another_network(run):
    first = "{name: a, type: dense, units: 256, activation: relu, bias: true}"
    respelt = f"[{{type: repeat, times: 1, layers: [{first}]}}, {LAST}]"
    comparison = api.compare(run("old"), run("new", respelt, ms=20, name="renamed"))
    assert [round(change.ratio.value) for change in comparison.changes] == [2]
    assert "has the layers of mine" in comparison.new.notes[0]


def test_one_run_may_give_the_same_layers_two_names(run, folder):
    run("a", name="a"), run("b", name="b")
    networks = (str(folder / "a.yaml"), str(folder / "b.yaml"))
    both = write_plan(folder / "both", lambda case: 1, gpus=("cpu",), networks=networks)
    report = api.load_report([folder / "b", both])
    assert [cell.workload.network for cell in report.cells].count("a") == 3


def test_the_optimiser_counts_only_where_the_step_has_an_update(run):
    adam, steps = (
        "training: {optimiser: {type: adam}}",
        ("forward-backward", "forward-backward-update"),
    )
    comparison = api.compare(
        run("old", sweeps={"step": steps}), run("new", more=adam, sweeps={"step": steps})
    )
    assert [change.new.setting.step for change in comparison.changes] == ["forward-backward"]


def test_old_runs_and_published_tables_match_their_own_networks(folder):
    old = DATA / "run-format-1"
    new = write_plan(folder, lambda case: 1, gpus=("cpu",))
    assert len(api.compare(old, new).changes) == 12
    report = api.load_report([old, new, "published:microway"])
    assert len({(cell.workload.network, cell.extras.layers_hash) for cell in report.cells}) == 4


def test_the_hash_that_exports_hold_never_changes_and_tells_the_shipped_networks_apart():
    def hash_of(network):
        return Identity(network).extras("forward")["layers_hash"]

    assert [hash_of(find_network(name)) for name in ("resnet-50", "gpt2-small", "word-lm")] == [
        "net-6a0eeada9192",
        "net-38ef24196554",
        "net-f79e7faa94c6",
    ]
    assert len(set(map(hash_of, shipped_networks()))) == len(shipped_networks())


def test_a_damaged_network_file_is_named_and_the_run_still_opens(run):
    old = run("old")
    (old / "inputs/networks/mine.yaml").write_text("layers: [")
    comparison = api.compare(old, run("new"))
    assert len(comparison.changes) == 1
    assert "mine is known by its name and size alone" in comparison.old.warnings[0]


def test_a_verdict_says_that_one_side_was_quick_or_had_fewer_cores(cli, run, folder):
    full, quick = run("full"), run("quick", quick=True, repeats=3)
    verdict = cli("compare", full, quick, "--format", "table").out.splitlines()[0]
    assert "differ in timing (full -> quick)" in verdict
    assert "timing (full -> quick)" in cli("compare", full, quick, "--format=junit").out.replace(
        "&gt;", ">"
    )
    text = cli("report", quick, "--expect", full).out
    assert text.startswith("Acceptance test: 1 PASS.\nNot like for like: timing (full -> quick).")
    whole, part = (write_run(folder / str(cores), TIMES, cores=cores) for cores in (28, 4))
    assert "cores (28 -> 4)" in " ".join(cli("compare", whole, part).out.split())


def headline(tmp_path, rows, header=HEADER):
    (tmp_path / "t.csv").write_text(header + rows)
    return answer(api.load_report(tmp_path / "t.csv"))


def test_devices_that_ran_different_work_are_not_ranked(tmp_path):
    cpu = "a,cpu,jax,mnist,8,20\na,cpu,jax,vgg-a,8,900\n"
    assert headline(tmp_path, cpu + "a,h100,jax,mnist,8,1\na,t4,jax,vgg-a,8,30\n") == [
        "No device can be called the fastest, since they did not run the same work.",
        "h100 is 20.0x as fast as cpu.",
        "t4 is 30.0x as fast as cpu.",
    ]
    rows = "a,cpu,j,n,1,90,fp32\na,cpu,j,n,1,90,fp16\na,h100,j,n,1,3,fp32\na,t4,j,n,1,2,fp16\n"
    assert headline(tmp_path, rows, HEADER.replace("ms", "ms,precision"))[0].startswith("No device")


def test_a_slow_cpu_does_not_crown_its_gpu(tmp_path):
    rows = "a,cpu,jax,n,8,9000\na,t4,jax,n,8,30\nb,cpu,jax,n,8,100\nb,h100,jax,n,8,5\n"
    sentences = headline(tmp_path, rows)
    assert sentences[0] == "h100 is 20.0x as fast as cpu@b."
    assert "Their baselines differ" in sentences[1]


def test_the_version_that_was_loaded_is_published(folder):
    def loaded(name, version):
        origin = {"cpu": "c", "engine": "e", "image": "i", "worker_hash": "w", "seed": 1}
        fields = {"provenance": origin | {"libraries": {"framework": version}}}
        request = {"gpus": ("cpu",), "stacks": ("jax-0.12-cpu",), "networks": ("alexnet",)}
        report = api.load_report(write_plan(folder / name, lambda case: fields, **request))
        return report.cells[0].software.version, report.warnings

    assert loaded("tagged", "0.12.1+cpu") == ("0.12.1", [])
    version, (warning,) = loaded("changed", "0.10.2")
    assert version == "0.10.2"
    assert warning.endswith("loaded jax 0.10.2, not its own 0.12.1.")
