"""`dlmarks accept` through a real Slurm, and the jobs that it asks for."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from dlmarks.cluster import slurm as commands
from dlmarks.cluster.accepting import Fleet
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.slurm import Node
from dlmarks.home import Home
from dlmarks.results.health import Options, Order
from dlmarks.results.health_folder import HealthFolder
from dlmarks.runtimes import apptainer
from dlmarks.runtimes.runtime import Launch
from simulated_fleet import not_passed
from support import PROJECT, TESTS, command_line, dlmarks, run, unavailable

# The nodes share this machine's cores, with each other and with other tests.
LENIENT = json.dumps({"limits": [{"slower_percent": 100, "slower_link_percent": 100}]})


@pytest.fixture
def slurm():
    if "SLURM_CONF" not in os.environ or os.getuid():
        unavailable("needs root, and the Slurm of scripts/engines.sh")


def test_only_a_container_that_spans_nodes_gets_infiniband(tmp_path, monkeypatch):
    monkeypatch.setattr(apptainer, "_INFINIBAND", tmp_path)
    for spans_nodes in (False, True):
        launch = Launch(["true"], tmp_path / "scratch", host_network=spans_nodes)
        arguments = apptainer.exec_arguments(apptainer.Start(Path("image.sif")), launch)
        assert (str(tmp_path) in arguments) == spans_nodes


def test_each_node_is_taken_whole_and_paired_with_its_like(monkeypatch):
    def node(name, gpus, state="idle"):
        return Node(name, state, 64, 500_000, gpus, "gpu")

    nodes = [node(f"a{n}", {"a100": 4}) for n in (1, 2, 3)]
    nodes += [node("a4", {"a100": 4}, "drained"), node("h1", {"h100": 8}), node("c1", {})]
    monkeypatch.setattr(commands, "nodes", lambda _: nodes)
    options = Options(minutes=240)
    fleet = Fleet.ask(SlurmSettings(partition="gpu"), options)
    assert fleet.cards == ["a100", "h100"]
    tasks = fleet.tasks(options)
    names = ["+".join(task.nodes) for task in tasks]
    assert names == ["a1", "a2", "a3", "a4", "h1", "a1+a2", "a2+a3", "a1+a3"]
    order = Order(created="", command="", version="", options=options)
    alone, pair = (
        set(fleet.script(tasks[n], n, order, HealthFolder(Path("run")), Home(Path("/h"))).split())
        for n in (4, 5)
    )
    assert {"--nodelist=h1", "--gres=gpu:8", "--exclusive", "--mem=0", "--time=255"} <= alone
    assert {"--nodelist=a1,a2", "--gres=gpu:4", "--nodes=2", "--time=19"} <= pair


@pytest.mark.engines
def test_two_nodes_pass_under_apptainer_without_root(slurm, user):
    (user.folder / "site.yaml").write_text(LENIENT)
    out = user.folder / "it's 100% monday"
    command = ("accept", "--gpu=cpu", "--partition=main", "--minutes=0.1", "--out", out)
    document = json.loads(user.dlmarks(*command, "--limits=site.yaml", "--format=json").stdout)
    assert document["hosts"] == {"n1": "PASS", "n2": "PASS"}
    judged = {(row["host"], row["measure"]) for row in document["checks"]}
    wanted = ("wrong_products", "wrong_words", "wrong_sums", "mismatches", "network_wrong_sums")
    assert {(host, measure) for host in ("n1", "n2") for measure in wanted} <= judged
    assert json.loads((out / "nodes/n2.json").read_text())["runtime"] == "apptainer"
    assert (out / "report.html").stat().st_uid == user.uid
    # A copy that is not named after its SIF's checksum would outlive that SIF.
    assert not list(Path(user.cache).glob("images/apptainer/*-.unpacked"))
    assert "3 tasks: 3 done" in user.dlmarks("status", out).stdout
    assert "Nothing to submit" in user.dlmarks(*command).stderr
    assert "a different run" in user.dlmarks(*command, "--check=burn", status=2).stderr


@pytest.mark.engines
def test_nodes_that_lack_the_gpus_which_slurm_lists_fail(slurm, tmp_path):
    done = run(command_line("accept", "--passive", "--nodelist=n[1-2]"), 1, cwd=tmp_path)
    assert "0, and must be at least 2 (as Slurm lists)" in done.stdout
    assert [line.split()[2] for line in done.stdout.splitlines()[-2:]] == [
        *("NodeName=n1", "NodeName=n2")
    ]
    assert "drain" not in run(["sinfo", "-h", "-o", "%T"]).stdout


@pytest.mark.engines
def test_a_collective_that_hangs_between_nodes_fails_the_node_that_held_it_up(slurm, tmp_path):
    """The job is started by hand, so that its worker can have a fault."""
    options = {"gpu": "cpu", "runtime": "native", "checks": ["collectives"], "patience_s": 4}
    order = Order(
        created="", command="", version="", options=options, tasks=[{"nodes": ["n1", "n2"]}]
    )
    HealthFolder(tmp_path / "run").write_order(order)
    job = ["salloc", "--quiet", "--nodes=2", "--mem=1500", "--time=5", sys.executable]
    run([*job, TESTS / "faulty_cli.py", '{"hang": 1}', "work", "run", "0"], cwd=tmp_path)
    output = dlmarks("accept", "run", "--format=json", status=1, cwd=tmp_path).stdout
    assert not_passed(output, "measure") == {
        ("NOT RUN", "n1", "node", "network_completion"),
        ("FAIL", "n2", "node", "network_completion"),
    }
    assert "it hung: no progress for 4 s in all-" in output


@pytest.mark.engines
def test_a_throttled_link_fails_the_node_behind_it(slurm, namespaces, tmp_path):
    """Each node of this Slurm is a network namespace."""
    (tmp_path / "site.yaml").write_text(LENIENT)
    options = ("--gpu=cpu", "--runtime=native", "--partition=main", "--check=collectives")
    command = command_line("accept", *options, "--minutes=0.05", "--limits=site.yaml")
    script = f"""
        {PROJECT}/scripts/slurm.sh start-fabric "$PWD/slurm" >&2
        ip netns exec f2 tc qdisc add dev eth0 root tbf rate 200mbit burst 256kb latency 100ms
        SLURM_CONF=$PWD/slurm/slurm.conf {shlex.join(command)} --format=json
    """
    own = [*namespaces, "--pid", "--kill-child", "--mount-proc"]
    output = run([*own, "bash", "-ec", script], 1, cwd=tmp_path, timeout=900).stdout
    assert not_passed(output, "measure") == {("FAIL", "f2", "node", "network_gb_per_s")}
    (failure,) = (row for row in json.loads(output)["checks"] if row["verdict"] == "FAIL")
    assert failure["value"] <= 0.026, "200 Mbit/s are 0.025 GB/s"
    assert len(json.loads(output)["drain"]) == 1
