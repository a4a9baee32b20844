"""Data-parallel steps on real CPU ranks, on one node and on two."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from dlmarks.catalog.graph import load_network
from dlmarks.hardware.cpu import detect_cpu
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.planning.devices import cpu_device
from dlmarks.planning.plan import Case
from many_jobs import BRIEFLY, UPDATE, cpu_stack, references_of, run_script
from support import (
    BRIEF,
    DATA,
    FRAMEWORKS,
    TESTS,
    cells_of,
    command_line,
    dlmarks,
    machine,
    run,
    unavailable,
)

pytestmark = pytest.mark.frameworks

NETWORKS = {
    "tiny": load_network(DATA / "tiny.yaml"),
    **{n: load_network(DATA / "networks" / f"{n}.yaml") for n in ("convolutional", "recurrent")},
}
PYTORCH = (*BRIEF, "--framework", "pytorch")
# The command line with dying_rank.py as its worker.
DYING = f"""
from pathlib import Path
from dlmarks.cli.main import main
from dlmarks.launching.worker_process import Worker
planted = {{"__main__.py": Path({str(TESTS / "in_image/dying_rank.py")!r}).read_text()}}
worker = Worker({{**Worker.shipped().files, **planted}})
Worker.shipped = lambda: worker
main()
"""


@pytest.fixture(scope="module")
def references():
    return references_of(NETWORKS.values())


@pytest.fixture(scope="module", params=FRAMEWORKS)
def answers(request, references):
    stack = cpu_stack(request.param)

    def job(name, step, feed="resident", **extra):
        place = (cpu_device(machine()), stack, NETWORKS[name])
        case = Case(*place, 8, "fp32", "standard", 1, step=step, feed=feed, ranks=2)
        return measuring_job(case, references[name], BRIEFLY, detect_cpu()) | extra

    jobs = {
        "gradients": job("tiny", "forward-backward"),
        "inference": job("convolutional", "forward"),
        "batch norm": job("convolutional", UPDATE, "host"),
        "state and dropout": job("recurrent", UPDATE, looks_closer=True),
        "no all-reduce": job("tiny", "forward-backward", fault="no all-reduce"),
        "no all-reduce, batch norm": job("convolutional", UPDATE, fault="no all-reduce"),
    }
    return run_script(stack, "many_ranks.py", jobs["gradients"] | {"jobs": jobs})["answers"]


@pytest.mark.parametrize("name", ["gradients", "inference", "batch norm", "state and dropout"])
def test_two_ranks_match_the_reference_of_one_device(answers, name):
    assert answers[name]["status"] == "verified", answers[name]["reason"]
    route = "by-rank" if name == "batch norm" else "three-to-one"
    assert answers[name]["verification"]["route"] == route


@pytest.mark.parametrize("name", ["no all-reduce", "no all-reduce, batch norm"])
def test_a_missing_all_reduce_is_a_mismatch(answers, name):
    assert answers[name]["status"] == "mismatch", answers[name]["reason"]
    errors = answers[name]["verification"]
    assert errors["gradient_error"] > 0.2
    assert errors["logits_error"] < 5e-5


def test_ranks_draw_their_own_masks_and_the_local_step_does_not_communicate(answers):
    answer = answers["state and dropout"]
    assert answer["same_masks"] is False
    assert answer["local_step"] != pytest.approx(answer["step"], rel=0.01)


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["docker", "apptainer"])
def test_ranks_meet_in_a_container_that_has_only_loopback(engine, request, folder):
    request.getfixturevalue(engine)
    options = ("--runtime", engine, "--ranks", 2, "--scaling", "weak", "--out", folder)
    assert "Scaling with ranks on cpu" in dlmarks("run", *PYTORCH, *options).stdout
    (cell,) = cells_of(folder)
    assert (cell["status"], cell["ranks"], cell["batch"]) == ("verified", 2, 8)
    assert 0 <= cell["communication_share"] < 1


def test_what_cannot_be_verified_is_unsupported(folder):
    network = ("--network", DATA / "networks/convolutional.yaml", "--batch", 4, "--batch", 5)
    dlmarks("run", *PYTORCH, *network, "--runtime", "native", "--ranks", 2, "--out", folder)
    four, five = cells_of(folder)
    assert four["status"] == five["status"] == "unsupported"
    assert "multiple of 4 samples, and here it has 2" in four["reason"]
    assert "cannot be split evenly" in five["reason"]


def assert_ended_by_its_dead_rank(start, options, folder):
    began = time.monotonic()
    arguments = ["run", *PYTORCH, "--runtime", "native", *options, "--out", folder]
    run([*start, sys.executable, "-c", DYING, *map(str, arguments)], status=1)
    assert time.monotonic() - began < 120, "the study's limit is 300 s"
    (cell,) = cells_of(folder)
    assert cell["status"] == "failed"
    assert "killed by SIGKILL" in cell["reason"]
    assert "rank 1 died" in cell["reason"]
    return cell


def test_one_dead_rank_ends_the_other(folder):
    cell = assert_ended_by_its_dead_rank([], ["--ranks", 2], folder)
    (waiting,) = re.findall(r"waiting as process (\d+)", Path(cell["log"]).read_text())
    assert not Path("/proc", waiting).exists()


@pytest.fixture
def two_nodes():
    if not os.environ.get("SLURM_CONF"):
        unavailable("SLURM_CONF is not set")
    return ["salloc", "--quiet", "--nodes=2", "--mem=1500", "--time=5"]


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["native", "apptainer"])
def test_pytorch_verifies_across_two_nodes(two_nodes, engine, request, folder):
    if engine == "apptainer":
        request.getfixturevalue(engine)
    options = ("--runtime", engine, "--nodes", 2, "--threads", 1, "--step", UPDATE, "--out", folder)
    table = run([*two_nodes, *command_line("run", *PYTORCH, *options)]).stdout
    (cell,) = cells_of(folder)
    assert (cell["status"], cell["ranks"], cell["nodes"]) == ("verified", 2, 2)
    assert "2 on 2 nodes" in table
    assert "--ranks 2 --nodes 2" in cell["rerun"]
    (record,) = folder.glob("cases/*/*.json")
    assert json.loads(record.read_text())["provenance"]["hosts"] == ["n1", "n2"]


@pytest.mark.engines
def test_a_dead_rank_on_one_node_ends_the_other_node(two_nodes, folder):
    cell = assert_ended_by_its_dead_rank(two_nodes, ["--nodes", 2, "--threads", 1], folder)
    assert cell["reason"].startswith("on n2: ")
