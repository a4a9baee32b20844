"""Two real clusters with an accounting database, as `scripts/slurm.sh start-site` lays them out."""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from support import BRIEF, PROJECT, cells_of, dlmarks, run, unavailable, wait_until

pytestmark = pytest.mark.engines

TINY = (*BRIEF, "--framework", "jax", "--runtime", "native")


@pytest.fixture(scope="module")
def clusters():
    if os.getuid() or not all(map(shutil.which, ("slurmdbd", "mariadbd"))):
        unavailable("needs root, slurmdbd and MariaDB; see scripts/engines.sh")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        try:
            run([PROJECT / "scripts/slurm.sh", "start-site", folder])
            yield folder
        finally:
            run([PROJECT / "scripts/slurm.sh", "stop", folder])


@pytest.fixture(autouse=True)
def near(clusters, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", f"{clusters}/slurm.conf")


def placed(script):
    """The node on which Slurm would start it."""
    return run(["sbatch", "--test-only"], input=script).stderr.split(" on nodes ")[1].split()[0]


def test_the_doctors_command_has_the_partition_account_and_time_that_slurm_takes(cli):
    command = json.loads(cli("doctor", "--format", "json").out)["submit"]
    arguments = shlex.split(command)[1:]
    assert arguments[:5] == ["submit", "--gpu", "v100", "--partition", "gpu"]
    assert dict(zip(arguments[5::2], arguments[6::2], strict=True)) == {
        "--account": "vision",
        "--time": "20:00",
    }
    assert placed(cli(*arguments, "--dry-run").out) == "a1"


def test_a_feature_keeps_a_job_to_its_card_beside_the_users_constraint(cli):
    options = ("--partition", "gpu", "--account", "vision", "--time", 5, "--dry-run")
    assert placed(cli("submit", "--gpu", "a100", *options).out) == "a2"
    assert placed(cli("submit", "--gpu", "a100", "--constraint", "ib|eth", *options).out) == "a2"


def test_a_site_that_counts_neither_gpus_nor_memory_takes_the_job(cli, clusters, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", f"{clusters}/far/slurm.conf")
    assert placed(cli("submit", "--gpu", "a100", "--dry-run").out) == "b1"


def test_memory_for_each_cpu_is_taken(cli):
    assert placed(cli("submit", "--sbatch=--mem-per-cpu=100", "--dry-run").out) == "a3"


@pytest.mark.parametrize(
    ("limit", "reason", "fix"),
    [
        ("MaxWall=1", "QOSMaxWallDurationPerJobLimit", "less with --time"),
        ("MaxTRESPerUser=cpu=1", "QOSMaxCpuPerUserLimit", "fewer with --cores"),
        ("MinTRESPerJob=gres/gpu=1", "QOSMinGRES", "needs a GPU"),
        ("MaxSubmitJobsPerUser=1", "QOSMaxSubmitJobPerUserLimit", "fewer jobs"),
    ],
)
def test_a_qos_limit_is_named_with_its_fix(cli, limit, reason, fix):
    name = reason.lower()
    run(["sacctmgr", "-i", "add", "qos", name, "Flags=DenyOnLimit", limit])
    run(["sacctmgr", "-i", "modify", "user", "root", "set", f"qos+={name}"])
    wait_until(lambda: name in run(["scontrol", "show", "assoc_mgr"]).stdout, limit_s=30)
    cause, _, advice = cli("submit", f"--sbatch=--qos={name}", status=2).err.partition("fix:")
    assert reason in cause
    assert fix in advice


@pytest.mark.frameworks
def test_a_job_on_another_cluster_is_followed_cancelled_and_resubmitted(tmp_path):
    out = tmp_path / "run"

    def tasks():
        return json.loads(dlmarks("status", out, "--format", "json").stdout)["tasks"]

    dlmarks("submit", *TINY, "--sbatch=--clusters=far", "--sbatch=--begin=now+1hour", "--out", out)
    assert [task["state"] for task in tasks()] == ["queued"]
    assert "Nothing to submit" in dlmarks("resubmit", out).stderr
    assert "Cancelled 1 job" in dlmarks("cancel", out).stdout
    assert run(["squeue", "-h", "-M", "far", "-o", "%i"]).stdout.split() in (
        [],
        ["CLUSTER:", "far"],
    )

    dlmarks("resubmit", out, "--sbatch=--clusters=near", "--sbatch=--begin=now", "--wait")
    assert {(cell["host"], cell["status"]) for cell in cells_of(out)} == {("a3", "verified")}
