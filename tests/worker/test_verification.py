"""Real frameworks against the float64 references, with and without planted faults."""

import json

import pytest

from dlmarks.catalog.lookup import find_network
from margins import limits_of, share_of_limit
from support import BRIEF, DATA, FRAMEWORKS, TESTS, cells_of, dlmarks, repeated

pytestmark = pytest.mark.frameworks

NATIVE = ("run", "--runtime", "native", *BRIEF)
# test_limits.py plants faults of these kinds in small networks, with one start of PyTorch.
FURTHER_FAULTS = [
    ("alexnet", "padding_shifted"),
    ("alexnet", "wrong_pool_kind"),
    ("alexnet", "wrong_flatten_order"),
    ("alexnet", "relu_missing"),
    ("alexnet", "relu_on_logits"),
    ("alexnet", "half_batch_skipped"),
    ("googlenet", "pools_shifted"),
    ("googlenet", "branches_swapped"),
    ("googlenet", "half_batch_skipped"),
    ("googlenet", "half_batch_skipped_backward"),
    ("googlenet", "gradient_dropped"),
]


def records_of(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("cases/*/*.json"))]


def run_with_fault(folder, fault, *options, status=1):
    done = dlmarks(
        *NATIVE, "--out", folder, "--batch", 4, *options, faults={4: fault}, status=status
    )
    return done, records_of(folder)


@pytest.mark.parametrize(
    ("network", "fault"),
    [
        ("alexnet", "kernel_flipped"),
        *(pytest.param(*fault, marks=pytest.mark.exhaustive) for fault in FURTHER_FAULTS),
    ],
)
def test_a_planted_fault_gives_a_mismatch_and_no_timing(folder, network, fault):
    done, (record,) = run_with_fault(folder, fault, "--framework", "pytorch", "--network", network)
    assert (record["status"], record["step"], record["forward"]) == ("mismatch", None, None)
    assert cells_of(folder)[0]["ms"] is None
    assert "off by" in done.stdout
    errors = record["verification"]
    print(network, fault, errors["logits_error"], errors["gradient_error"])
    on_a_gpu = limits_of(find_network(network), "fp32")
    assert share_of_limit(record, on_a_gpu) > 1.25, errors


def test_tf32_rounding_does_not_pass_for_fp32_on_a_cpu(folder):
    options = ("--framework", "pytorch", "--network", "googlenet")
    _, (record,) = run_with_fault(folder, "tf32_weights", *options)
    print(record["verification"])
    assert record["status"] == "mismatch"


def test_every_framework_is_held_to_every_gradient(folder):
    _, records = run_with_fault(folder, "gradient_missing")
    assert [(r["status"], r["reason"]) for r in records] == [
        ("mismatch", "no gradient for conv1.bias")
    ] * 3


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [("wrong_forward", "mismatch", "logits off by 1"), ("retrace", "failed", "graph again")],
)
def test_what_is_timed_must_be_what_was_verified(folder, fault, status, reason):
    _, (record,) = run_with_fault(folder, fault, "--framework", "jax")
    assert (record["status"], record["step"]) == (status, None)
    assert reason in record["reason"]


def test_tensorflows_own_cause_is_reported(folder):
    _, (record,) = run_with_fault(folder, "graph_error", "--framework", "tensorflow")
    assert record["reason"].startswith("InvalidArgumentError: the real cause")


def test_a_case_that_asks_for_a_gpu_never_runs_on_the_cpu(folder):
    _, records = run_with_fault(folder, "on_the_gpu")
    assert [record["status"] for record in records] == ["failed"] * 3
    assert all("sees no GPU" in record["reason"] for record in records)


def test_a_mismatch_can_be_timed_but_stays_out_of_the_means(folder):
    options = ("--framework", "jax", "--time-mismatches")
    run_with_fault(folder, "half_batch_skipped", *options, status=0)
    report = json.loads(dlmarks("report", folder, "--format", "json").stdout)
    assert report["cells"][0]["status"] == "unverified"
    assert report["cells"][0]["ms"] > 0
    assert report["geomeans"] == []


def test_a_users_network_verifies_in_every_framework_at_awkward_batches(folder):
    dlmarks(*NATIVE, "--out", folder, *repeated("--batch", [1, 7]))
    found = {(c["framework"], c["batch"], c["status"]) for c in cells_of(folder)}
    assert found == {(name, batch, "verified") for name in FRAMEWORKS for batch in (1, 7)}
    routes = {record["verification"]["route"] for record in records_of(folder)}
    assert routes == {"weighted 1:0", "weighted 6:1"}


def test_the_worker_runs_on_python_3_6(folder):
    stack = "tensorflow-1.5-cpu"
    dlmarks(*NATIVE, "--out", folder, "--stack", stack, "--network", "googlenet", "--batch", 1)
    (record,) = records_of(folder)
    assert record["status"] == "verified"
    assert record["provenance"]["python"].startswith("3.6.")
    every_module = (
        "import pathlib, sys\n"
        "for path in pathlib.Path('suite/dlmarks/worker').rglob('*.py'):\n"
        "    compile(path.read_bytes(), str(path), 'exec')\n"
        "sys.path.append('suite/dlmarks')\n"
        "import worker.channels_last\n"
        "from worker.tasks import events, inventory, kernel, reference, rehearse, transfer"
    )
    command = ("--runtime", "native", "--stack", stack, "--", "python", "-Bc", every_module)
    dlmarks("exec", *command, cwd=TESTS.parent)


@pytest.mark.parametrize("step", ["forward", "forward-backward-update"])
def test_a_studys_step_and_feed_are_verified_stored_and_reported(folder, step):
    study = folder / "study.yaml"
    brief = (DATA / "brief.yaml").read_text()
    network = DATA / "networks/convolutional.yaml"
    study.write_text(f"step: {step}\nfeed: host\n" + brief.replace("tiny.yaml", str(network)))
    options = ("--gpu", "cpu", "--framework", "pytorch", "--study", study)
    dlmarks("run", "--runtime", "native", *options, "--out", folder / "run")
    (record,), (cell,) = records_of(folder / "run"), cells_of(folder / "run")
    assert (cell["status"], cell["step"], cell["feed"]) == ("verified", step, "host")
    trained = [record["verification"][f"{kind}_error"] for kind in ("gradient", "update")]
    trained += [cell["gradient_error"], cell["forward_ms"]]
    assert {value is None for value in trained} == {step == "forward"}


def test_an_existing_python_is_used_for_the_frameworks_it_has(folder):
    prefix = dlmarks("build", "--runtime", "native", "--framework", "pytorch").stdout.strip()
    done = dlmarks("run", *BRIEF, "--python", f"{prefix}/bin/python", "--out", folder)
    (cell,) = cells_of(folder)
    assert (cell["stack"], cell["runtime"]) == ("pytorch-2.13.0-existing", "native")
    assert cell["status"] == "verified"
    assert "jax was skipped on cpu: it is not installed" in done.stdout
