"""Whole commands on a pretended P100: real JAX on the CPU, and stand-ins for NVIDIA's libraries."""

import json
import threading
from dataclasses import replace

import pynvml
import pytest

from dlmarks.catalog.gpu import Datasheet
from dlmarks.checks.probes import PRECISION_PROBE
from dlmarks.hardware import link
from dlmarks.planning import devices
from support import P100, cells_of, repeated, wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.system]


@pytest.fixture
def run(pretence, cli, tmp_path):
    def call(*arguments, status=0):
        (tmp_path / "s.yaml").write_text(
            f"workloads: [{{network: {PRECISION_PROBE}}}]\n"
            "timing: {processes: 1, warmup_s: 0, step_s: 0.8, forward_s: 0.01}"
        )
        options = (*pretence.select, "--study", "s.yaml", "--out", "run", *arguments)
        return cli("run", *options, status=status).out, cells_of(tmp_path / "run")

    return call


def test_a_run_records_the_gpu_it_ran_on_and_what_it_did(pretence, run, cli, tmp_path):
    pretence.card.throttle_bits = 0x40
    pretence.card.computing = {7: "/home/other/bin/train --secret"}
    table, (gpu, cpu) = run()
    # Other tests run beside this one.
    flags = [set(cell["flags"].split()) - {"busy"} for cell in (gpu, cpu)]
    assert (gpu["status"], flags) == ("verified", [{"throttled", "shared"}, set()])
    assert (gpu["utilisation"], gpu["pcie_generation"]) == (pytest.approx(0.97), 3)
    assert gpu["energy_j"] == pytest.approx(200 * gpu["ms"] / 1e3, rel=0.5)
    assert (cpu["utilisation"], cpu["energy_j"]) == (None, None)
    assert cpu["peak_memory"] > 1e7
    assert "hardware-thermal in 100% of the readings; 1 other process (train)" in table
    (path,) = tmp_path.glob("run/cases/p100*/*.json")
    assert f"GPU-{json.loads(path.read_text())['provenance']['confirmed_uuid']}" == P100.uuid
    assert "secret" not in path.read_text()


@pytest.mark.parametrize(
    ("fault", "seen", "cause"),
    [
        ("other_gpu", f"not on {P100.uuid}", None),
        ("no_device", "JAX sees no GPU", "CUDA cannot see the GPU that was asked for"),
    ],
)
def test_a_case_on_another_device_fails(pretence, run, fault, seen, cause):
    pretence.fault = fault
    table, (cell,) = run("--no-cpu-baseline", status=1)
    assert (cell["status"], cell["ms"]) == ("failed", None)
    assert seen in cell["reason"]
    assert bool(cell["cause"]) == ("  fix: " in table) == bool(cause)


def test_a_rate_beyond_five_times_the_peak_is_skipped_work(run, monkeypatch):
    feeble = Datasheet(gb=16, gb_per_s=732, fp32=1e-7)
    monkeypatch.setattr(devices, "datasheet_of", lambda model: feeble)
    _, (cell,) = run("--no-cpu-baseline", status=1)
    assert (cell["status"], cell["ms"], cell["forward_ms"]) == ("failed", None, None)
    assert cell["reason"].startswith("work was skipped")


def test_a_gpu_that_drops_off_the_bus_ends_its_cases_and_keeps_the_rest(pretence, run, tmp_path):
    def drop_off():
        wait_until(pretence.signal.exists, limit_s=120)
        pretence.card.error = pynvml.NVML_ERROR_GPU_IS_LOST

    pretence.fault = "hang_at_batch_2"
    threading.Thread(target=drop_off, daemon=True).start()
    batches = repeated("--batch", [1, 2, 3])
    table, cells = run(*batches, status=1)
    assert [(cell["device"], cell["status"]) for cell in cells] == [
        *(("p100", "verified"), ("p100", "failed"), ("p100", "failed")),
        *[("cpu", "verified")] * 3,
    ]
    assert cells[1]["reason"] == "the GPU was lost while building the network"
    assert cells[2]["reason"] == "the GPU was lost before this case started"
    assert "dropped off the PCIe bus" in table

    pretence.fault, pretence.card.error = None, pynvml.NVML_SUCCESS
    assert {cell["status"] for cell in run(*batches)[1]} == {"verified"}
    assert len(list(tmp_path.glob("run/cases/*/*.json"))) == 8


@pytest.fixture
def second(pretence, nvml):
    nvml.cards.append(replace(pretence.card, uuid=P100.uuid.replace("a", "d")))
    return nvml.cards[1]


def test_two_gpus_are_each_confirmed_and_watched(second, run, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    second.throttle_bits = 0x40
    _, (cell,) = run("--ranks", 2, "--no-cpu-baseline")
    assert (cell["status"], cell["ranks"]) == ("verified", 2)
    assert "throttled" in cell["flags"]
    assert cell["energy_j"] == pytest.approx(400 * cell["ms"] / 1e3, rel=0.3)
    (path,) = tmp_path.glob("run/cases/*/*.json")
    provenance = json.loads(path.read_text())["provenance"]
    assert provenance["confirmed_uuid"] == f"{P100.uuid[4:]},{second.uuid[4:]}"
    assert provenance["collective_settings"]["NCCL_P2P_DISABLE"] == "1"


def test_copies_are_timed_and_held_against_the_link(pretence, cli, tmp_path, monkeypatch):
    (tmp_path / "s.yaml").write_text("transfers: [65536]\ntiming: {processes: 1, step_s: 0.5}")
    options = (*pretence.select, "--study", "s.yaml", "--network", "to-device-pageable-64kib")
    assert "PCIe 3 x16, 15.8 GB/s" in cli("run", *options, "--details", "--out", "run").out
    (cell,) = cells_of(tmp_path / "run")
    assert (cell["status"], cell["task"], cell["samples_per_s"]) == ("verified", "transfer", None)
    assert cell["gb_per_s"] == pytest.approx(2**16 / cell["ms"] / 1e6)

    monkeypatch.setitem(link._LANE_RATES, 3, 1e-6)
    assert "a copy was skipped" in cli("run", *options, "--out", "feeble", status=1).out
    assert cells_of(tmp_path / "feeble")[0]["gb_per_s"] is None


def doctor(cli, status):
    findings = json.loads(cli("doctor", "--format", "json", status=status).out)["findings"]
    assert all(finding["fix"] for finding in findings if finding["level"] != "ok")
    return [f"{finding['level']} {finding['seen']}" for finding in findings]


def test_the_doctor_launches_a_kernel_and_names_what_spoils_numbers(pretence, cli):
    pretence.card.limit_w, pretence.card.computing = 150, {7: "miner"}
    pretence.card.refusals["GetMemoryInfo"] = pynvml.NVML_ERROR_NOT_SUPPORTED
    found = doctor(cli, status=0)
    assert "ok a test kernel ran on it, with the right results" in found
    assert "warn in use by miner (pid 7)" in found
    assert "warn its power limit is 150 W, and 250 W is stock" in found
    assert f"ok {P100.model}, compute capability 6.0, Pascal, memory unknown, {P100.uuid}" in found
    assert "note pytorch-2.7-cuda12.6 fits the p100, and is not built yet" in found


def test_the_doctor_fails_a_gpu_that_computes_wrongly_or_is_gone(pretence, cli):
    pretence.fault = "bad_memory"
    assert any(line.startswith("fail a test kernel failed") for line in doctor(cli, status=1))
    pretence.card.error = pynvml.NVML_ERROR_GPU_IS_LOST
    assert "fail GPU 0 has fallen off the bus" in doctor(cli, status=1)
