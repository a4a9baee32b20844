"""A job of a check of every GPU, on a pretended node with two P100s."""

import json
from dataclasses import replace

import pytest

from dlmarks.checks.probes import PRECISION_PROBE
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.submitting import Order, submission_of
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.results.run_folder import RunFolder
from dlmarks.results.submission import SubmittedRun, Task
from dlmarks.running.manifests import keep_inputs
from dlmarks.running.suite import RunOptions
from support import H100, machine

pytestmark = [pytest.mark.frameworks, pytest.mark.system]


def test_each_gpu_is_run_alone_and_loaded_and_judged_by_its_serial(
    pretence,
    built,
    nvml,
    cli,
    tmp_path,
    monkeypatch,
):
    pretence.card.serial = "0001"
    nvml.cards.append(
        replace(pretence.card, uuid=H100.uuid, serial="0002", pcie=(3, 8), ecc_errors=6)
    )
    monkeypatch.setenv("SLURMD_NODENAME", "gpu01")
    (tmp_path / "s.yaml").write_text(
        f"workloads: [{{network: {PRECISION_PROBE}}}]\n"
        "timing: {processes: 1, forward_s: 0.01, step_s: 2}"
    )
    request = Request("s.yaml", ("p100",), python=built, frameworks=("jax",), cpu_baseline=False)
    order = Order(SlurmSettings(), RunOptions("dlmarks submit"), every="gpu", loaded=True)
    tasks = [Task(name=name, node=name, gpus=2) for name in ("gpu01", "gpu02")]
    plan = make_plan(request, machine())
    submission = submission_of(plan, machine(), "native", order, tasks, Home.from_environment())
    SubmittedRun(tmp_path / "run").write(submission)
    keep_inputs(plan, RunFolder(tmp_path / "run"))
    cli("work", "run", 0)

    def verdicts(*options):
        options = ("--expect", "run", "--tolerance", 9999, *options, "--format", "json")
        rows = json.loads(cli("report", "run", *options, status=1).out)["acceptance"]
        return [(row["host"], row["card"], row["outcome"], row["reasons"]) for row in rows]

    assert verdicts("--expect-link-width", 16) == [
        ("gpu01", "0001", "PASS", ""),
        ("gpu01", "0002", "FAIL", "PCIe width 8, not 16"),
        ("gpu02", None, "NOT RUN", "its job did not finish"),
    ]
    assert verdicts("--expect-gpus", 4)[0][2:] == ("FAIL", "GPU count 2, not 4")
    text = cli("report", "run").out
    assert "PCIe width 8, not 16; " in text
    assert "6 ECC errors" in text
    assert "Alone against loaded" in text
    records = [
        json.loads(path.read_text()) for path in tmp_path.glob("run/parts/0/*/cases/*/*.json")
    ]
    assert len({record["provenance"]["confirmed_uuid"] for record in records}) == 2
    assert (
        sorted(str(record["key"]["label"]) for record in records) == ["None"] * 2 + ["loaded"] * 2
    )
