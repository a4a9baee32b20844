"""Submitting to a real two-node Slurm, whose jobs an ordinary user runs under Apptainer."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.site import Site
from dlmarks.cluster.slurm import Node
from dlmarks.cluster.submitting import Order, tasks_of
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from support import BRIEF, DATA, cells_of, machine, unavailable, wait_until
from support import run as run_program

JAX = ("--gpu", "cpu", "--framework", "jax")


@pytest.fixture
def slurm():
    if "SLURM_CONF" not in os.environ:
        unavailable("needs the Slurm of scripts/engines.sh")


def study(folder, networks=2, **timing):
    for number in range(networks):
        (folder / f"net{number}.yaml").write_text((DATA / "tiny.yaml").read_text())
    workloads = [{"network": f"net{n}.yaml", "batches": [4, 8]} for n in range(networks)]
    brief = {"processes": 1, "warmup_s": 0, "step_s": 0.3, "forward_s": 0.01}
    (folder / "s.yaml").write_text(json.dumps({"workloads": workloads, "timing": brief | timing}))
    return ("--study", folder / "s.yaml")


def stored(run):
    return {path: path.read_bytes() for path in run.glob("parts/*/*/cases/*/*.json")}


def tasks(user, run):
    return json.loads(user.dlmarks("status", run, "--format", "json").stdout)["tasks"]


@pytest.mark.engines
def test_a_study_spreads_over_both_nodes_and_yields_one_table(slurm, user):
    run = user.folder / "it's 100%a $(run)"
    options = (*JAX, *study(user.folder), "--label", "a; touch b", "--out", run, "--wait")
    done = user.dlmarks("submit", *options)
    assert done.stdout.count("ms per batch") == 1
    assert "host n1, n2, a; touch b, apptainer" in done.stdout
    cells = cells_of(run)
    assert [cell["status"] for cell in cells] == ["verified"] * 4
    assert {cell["host"] for cell in cells} == {"n1", "n2"}
    assert {path.stat().st_uid for path in stored(run)} == {user.uid}
    assert len(list(run.glob("jobs/*.log"))) == 2

    assert "Acceptance test: 2 PASS." in user.dlmarks("report", run, "--expect", run).stdout

    before = stored(run)
    assert "Nothing to submit" in user.dlmarks("submit", *options).stderr
    assert "batches: was" in user.dlmarks("submit", *options, "--batch", 2, status=2).stderr
    assert stored(run) == before


@pytest.fixture
def users_sif(user):
    return user.dlmarks("build", *JAX, "--runtime", "apptainer").stdout.strip()


@pytest.mark.engines
def test_a_job_runs_in_the_users_image_with_the_packages_that_were_locked(
    slurm, user, users_sif, index
):
    index.publish("for-nodes", "1.0")
    script = {"name": "imports", "command": ["python", "-c", "import for_nodes"]}
    (user.folder / "s.yaml").write_text(json.dumps({"scripts": [script], "pip": ["for-nodes"]}))
    options = ("--gpu", "cpu", "--image", users_sif, "--study", "s.yaml", "--quick", "--out", "run")
    command = user.command(PIP_INDEX_URL=f"{index.address}/simple")
    submit = [user.clone / ".venv/bin/dlmarks", "submit", *options, "--wait"]
    run_program([*command, *submit], cwd=user.folder)
    (record,) = map(json.loads, stored(user.folder / "run").values())
    assert (record["status"], record["provenance"]["image"]) == ("unverified", users_sif)
    assert record["provenance"]["added_packages"] == {"for-nodes": "1.0"}
    assert len(list(user.folder.glob("run/inputs/layers/*.lock"))) == 1


@pytest.mark.engines
def test_a_job_killed_half_way_is_completed_on_another_node(slurm, user):
    run = user.folder / "run"
    options = (*JAX, *study(user.folder, networks=1, step_s=4), "--out", run)
    user.dlmarks("submit", *options, "--sbatch=--exclude=n2")
    assert "Nothing to submit" in user.dlmarks("resubmit", run).stderr, "it is queued already"
    wait_until(lambda: stored(run))
    user.dlmarks("cancel", run)
    wait_until(lambda: tasks(user, run)[0]["state"] == "unfinished")
    assert "Not finished: 1 task" in user.dlmarks("report", run).stdout

    before = stored(run)
    user.dlmarks("resubmit", run, "--sbatch=--exclude=n1", "--wait")
    found = [(cell["batch"], cell["host"], cell["processes"]) for cell in cells_of(run)]
    assert found == [(4, "n1", 1), (8, "n2", 1)]
    assert (len(before), len(stored(run))) == (1, 2)
    assert before.items() < stored(run).items()
    assert not re.search("Not finished|Unfinished|Not run", user.dlmarks("report", run).stdout)


@pytest.mark.engines
def test_a_case_spans_nodes_though_it_is_submitted_from_inside_an_allocation(slurm, user):
    options = (
        "--gpu",
        "cpu",
        "--framework",
        "pytorch",
        *study(user.folder, networks=1),
        "--batch",
        8,
    )
    submit = ("submit", *options, "--nodes", 2, "--threads", 1, "--out", "run")
    inside = ["salloc", "--mem-per-cpu=100", user.clone / ".venv/bin/dlmarks", *map(str, submit)]
    run_program([*user.command(), *inside], cwd=user.folder)
    assert "Nothing to submit" in user.dlmarks("resubmit", "run", "--wait").stderr
    (cell,) = cells_of(user.folder / "run")
    assert (cell["status"], cell["ranks"], cell["nodes"]) == ("verified", 2, 2)


@pytest.mark.engines
def test_a_job_keeps_apptainers_module_and_ignores_its_python_packages(slurm, user):
    lmod = Path("/usr/share/lmod/lmod/init/bash")
    if not lmod.exists():
        unavailable("needs Lmod; see scripts/engines.sh")
    (user.folder / "click.py").write_text("raise SystemExit('another click')")
    (user.folder / "apptainer.lua").write_text(
        f'prepend_path("PATH", "{Path(shutil.which("apptainer")).parent}")\n'
        f'prepend_path("PYTHONPATH", "{user.folder}")\n'
    )
    options = (*JAX, *study(user.folder, networks=1), "--batch", 4, "--out", user.folder / "run")
    make = ["make", "-C", str(user.clone), "submit", f"ARGS={shlex.join(map(str, options))} --wait"]
    shell = f". {lmod} && module load apptainer && {shlex.join(make)}"
    site = {"PATH": "/usr/bin:/bin", "MODULEPATH": user.folder, "SBATCH_EXPORT": "NONE"}
    run_program([*user.command(**site), "bash", "-c", shell], cwd=user.folder)
    (cell,) = cells_of(user.folder / "run")
    assert (cell["status"], cell["runtime"]) == ("verified", "apptainer")


@pytest.mark.engines
def test_a_requeued_job_goes_on_where_it_was(slurm, user):
    run = user.folder / "run"
    options = (*JAX, *study(user.folder, networks=1, step_s=2, processes=2), "--batch", 4)
    user.dlmarks("submit", *options, "--out", run, "--sbatch=--exclude=n2")
    wait_until(lambda: stored(run))
    job, before = tasks(user, run)[0]["job"], stored(run)
    subprocess.run(["scontrol", "requeue", job], check=True)
    # Slurm would let it wait for two minutes.
    wait_until(lambda: "BeginTime" in tasks(user, run)[0]["detail"])
    subprocess.run(["scontrol", "update", f"jobid={job}", "starttime=now"], check=True)
    user.dlmarks("resubmit", run, "--wait")
    assert [cell["processes"] for cell in cells_of(run)] == [2]
    assert (len(before), len(stored(run)), len(list(run.glob("jobs/*.json")))) == (1, 2, 1)

    study(user.folder, networks=1)
    assert "has changed since" in user.dlmarks("work", run, 0, status=2).stderr


@pytest.mark.engines
@pytest.mark.alone
def test_a_node_slowed_on_purpose_fails_the_acceptance_test(slurm, user):
    options = (*JAX, *study(user.folder, networks=1), "--batch", 64, "--threads", 1, "--wait")

    def check(node, *more, status=0):
        fleet = ("--every", "node", "--nodelist", node, "--out", user.folder / f"{node}{len(more)}")
        return user.dlmarks("submit", *options, *fleet, *more, status=status).stdout

    # The nodes share their cores, so they take turns. The tolerance allows for a busy machine.
    check("n1")
    expect = ("--expect", user.folder / "n10", "--tolerance", 400)
    assert "Acceptance test: 1 PASS." in check("n1", *expect)
    core = str(min(os.sched_getaffinity(0)))
    hog = ["taskset", "-c", core, "sh", "-c", "while :; do :; done"]
    # Each in a session of its own, since the kernel shares a core out by sessions.
    hogs = [subprocess.Popen(hog, start_new_session=True) for _ in range(12)]
    try:
        verdict = check("n2", *expect, status=1)
    finally:
        for process in hogs:
            process.kill()
            process.wait()
    assert "Acceptance test: 1 FAIL." in verdict
    assert "% slower" in verdict


@pytest.mark.engines
def test_a_node_that_is_drained_is_not_run(slurm, user):
    options = (*JAX, *study(user.folder, networks=1), "--batch", 4)
    user.dlmarks("run", *options, "--out", user.folder / "good")
    subprocess.run(["scontrol", "update", "nodename=n2", "state=drain", "reason=test"], check=True)
    try:
        expect = ("--expect", user.folder / "good", "--tolerance", 9999, "--wait")
        done = user.dlmarks("submit", *options, "--every", "node", *expect, status=1)
    finally:
        subprocess.run(["scontrol", "update", "nodename=n2", "state=resume"], check=True)
    assert "Acceptance test: 1 PASS, 1 NOT RUN." in done.stdout
    assert "Slurm has it as drain" in done.stdout


@pytest.mark.engines
@pytest.mark.parametrize(
    ("option", "said", "fix"),
    [
        (["--partition", "none"], "invalid partition", "sinfo -s"),
        (["--gpu", "h100"], "Slurm lists these: p100", "--gres"),
        (["--gpu", "h100", "--gres", "gpu:h100:1"], "node configuration is not", "--gres"),
        (["--memory", "999G"], "node configuration is not available", "--memory"),
        (["--time", "soon"], "Invalid --time", "02:00:00"),
        (["--constraint", "x"], "Invalid feature", "%f"),
        (["--sbatch=--nonsense"], "unrecognized option", "--sbatch"),
        (["--every", "node", "--nodelist", "n[1-3]"], "no node n3", "sinfo -N"),
    ],
)
def test_a_refusal_comes_with_a_fix_before_anything_is_built(
    slurm, cli, tmp_path, option, said, fix
):
    error = cli("submit", *option, status=2).err
    assert said in error
    assert fix in error.partition("fix:")[2]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.engines
def test_the_script_asks_for_what_the_nodes_have(slurm, cli):
    script = cli("submit", "--gpu", "p100", "--dry-run").out
    wanted = ["--array=0,1,2,3", "--gres=gpu:p100:1", "--cpus-per-task=2", "--mem=8000M"]
    assert {f"#SBATCH {option}" for option in wanted} <= set(script.splitlines())
    fleet = cli("submit", "--gpu", "p100", "--every", "gpu", "--dry-run").out
    assert (fleet.count("--gres=gpu:p100:2"), fleet.count("--nodelist=n2")) == (2, 1)


def test_a_sites_file_and_the_options_reach_the_script(cli, tmp_path, monkeypatch):
    site = "slurm: {partition: gpu, account: my lab, time: '1:00:00', options: [--qos=high]}"
    (tmp_path / "site.yaml").write_text(site)
    monkeypatch.setenv("DLMARKS_CONFIG", str(tmp_path / "site.yaml"))
    monkeypatch.setenv("PATH", "")
    lines = cli("submit", "--gpu", "v100", "--time", "30", "--dry-run").out.splitlines()
    wanted = [
        "--partition=gpu",
        '--account="my lab"',
        "--time=30",
        "--qos=high",
        "--gres=gpu:v100:1",
    ]
    assert {f"#SBATCH {option}" for option in wanted} <= set(lines)
    assert "no sinfo on the PATH" in cli("submit", "--gpu", "v100", status=2).err
    assert not list(Path().glob("results"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--account", "a\nrm -r b"], "one line of text"),
        (["--sbatch", "rm -r b"], "--sbatch cannot be"),
        (["--out", "a\nb"], "cannot write its logs"),
        (["--nodelist", "n1"], "add --every node"),
        (["--every", "gpu"], "need a GPU"),
        (["--gpu", "p100"], "one kind of device"),
        (["--every", "node", "--ranks", "2"], "one device at a time"),
        (["--tolerance", "3"], "needs --expect"),
        (["--expect", "published:microway"], "needs --wait"),
    ],
)
def test_bad_options_are_explained(cli, options, message):
    assert message in cli("submit", *BRIEF, "--dry-run", *options, status=2).err


def test_a_fleet_has_every_node_with_the_gpu_under_any_name():
    kinds = ["p100-12gb", "p100-16gb", "", "k80"]
    nodes = [
        Node(f"n{n}", "idle", 8, 1, {kind: 2}, features=("ib",) * bool(n))
        for n, kind in enumerate(kinds)
    ]
    plan = make_plan(Request(gpus=("p100",)), machine())
    for constraint, names in ((None, ["n0", "n1", "n2"]), ("ib|x", ["n1", "n2"])):
        order = Order(SlurmSettings(constraint=constraint), None, every="node")
        assert [task.name for task in tasks_of(plan, order, Site(order.settings, nodes))] == names
