"""`dlmarks accept --passive` on a stand-in for NVML and a pretended /sys, and its bad input."""

import json
import time

import pynvml
import pytest

from dlmarks.hardware.host_health import free_memory
from dlmarks.worker.nvidia import nccl_log
from simulated_fleet import Fleet, not_passed


@pytest.fixture
def passive(cli):
    def call(*options, status=1):
        output = cli("accept", "--passive", *options, "--format=json", status=status).out
        return {(verdict, *rest) for verdict, _, *rest in not_passed(output, "measure")}

    return call


def test_a_healthy_node_passes_and_nothing_is_left_behind(cards, nvml, cli, tmp_path):
    cards[0].throttle_bits, cards[1].ecc_errors = 0x4, 7
    document = json.loads(cli("accept", "--passive", "--format=json").out)
    values = {(row["device"], row["measure"]): row["value"] for row in document["checks"]}
    assert (values["gpu1", "corrected_errors"], values["gpu1", "uncorrected_errors"]) == (7, 0)
    assert values["node", "gpus"] == 2
    # An idle link is of the first generation, and says nothing.
    assert ("gpu0", "pcie_generation") not in values
    unknown = [row for row in document["readings"] if row["measure"] == "logged_xids"]
    assert [row["value"] for row in unknown] == [None, None]
    assert [path.name for path in tmp_path.iterdir()] == ["root"]
    assert nvml.sessions == 0


@pytest.mark.parametrize(
    ("fault", "verdict", "measure"),
    [
        ({"uncorrected_errors": 1}, "FAIL", "uncorrected_errors"),
        ({"throttle_bits": 0x40}, "FAIL", "slowdowns_at_rest"),
        ({"slot": (1, 16)}, "FAIL", "slot_generation"),
        ({"slot": (3, 8)}, "WARN", "slot_width"),
        ({"remapped_rows": (0, 1, 1, 0)}, "FAIL", "open_repairs"),
        ({"retired_pages": 64}, "FAIL", "retired_pages"),
        ({"nvlinks": [True, False, True]}, "FAIL", "nvlinks"),
        ({"refusals": {"GetTotalEccErrors": pynvml.NVML_ERROR_UNKNOWN}}, "NOT RUN", "completion"),
    ],
)
def test_a_fault_is_read_from_the_driver(cards, passive, fault, verdict, measure):
    vars(cards[1]).update(fault)
    found = passive() - {("WARN", "gpu1", "lifetime_uncorrected_errors")}
    assert found == {(verdict, "gpu1", measure)}


def test_a_missing_gpu_fails_with_nothing_to_compare_with(cards, nvml, passive, monkeypatch):
    cards[0].error = pynvml.NVML_ERROR_GPU_IS_LOST
    assert passive() == {("FAIL", "node", "gpus"), ("FAIL", "gpu0", "answers")}
    del cards[0]
    assert passive() == {("FAIL", "node", "gpus")}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert passive(status=0) == set(), "a job may have only one of the two"
    assert passive("--expect-gpus", 2) == {("FAIL", "node", "gpus")}


def test_a_node_with_no_driver_does_not_pass_as_a_cpu(cards, nvml, cli):
    nvml.init_error = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
    found = not_passed(cli("accept", "--format=json", status=1).out, "check")
    assert ("FAIL", "node1", "node", "inventory") in found
    assert ("NOT RUN", "node1", "node", "burn") in found
    assert len(found) == 7


def test_a_slice_is_named_after_its_card(nvml, root, cli, monkeypatch):
    nvml.cards[1].add_slice()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", nvml.cards[1].slices[0].uuid)
    rows = json.loads(cli("accept", "--passive", "--format=json").out)["checks"]
    assert {row["device"] for row in rows} == {"node", "gpu1.0"}


def test_recent_xids_come_from_the_kernels_log(cards, root, passive, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 200_000)
    records = [
        "4,900,5000000,-;NVRM: Xid (PCI:0000:1a:00): 48, pid=7, An uncorrectable double bit error",
        "4,901,199000000000,-;NVRM: Xid (PCI:0000:1a:00): 31, pid=8, name=python, MMU Fault",
        "4,902,199000000000,-;NVRM: Xid (PCI:0000:1b:00): 119, pid=9, Timeout waiting for RPC",
    ]
    root("dev", kmsg="\n".join(records))
    assert passive() == {("FAIL", "gpu1", "logged_xids")}


def test_infiniband_ports_are_read_and_a_spare_one_is_no_fault(cards, root, passive):
    def port(name, state, physical, layer="InfiniBand"):
        files = {"state": state, "phys_state": physical, "rate": "200 Gb/sec (4X HDR)"}
        root(f"sys/class/infiniband/{name}/ports/1", link_layer=layer, **files)

    port("mlx5_0", "4: ACTIVE", "5: LinkUp")
    port("mlx5_1", "1: DOWN", "2: Polling")
    port("mlx5_2", "1: DOWN", "5: LinkUp", "Ethernet")
    assert passive(status=0) == set()
    port("mlx5_1", "2: INIT", "5: LinkUp")
    assert passive() == {("FAIL", "node", "infiniband_ports")}


def test_a_cpu_has_the_kernels_counters_or_has_not_been_checked(root, passive):
    assert passive("--gpu=cpu") == {("NOT RUN", "node", "completion")}
    root("sys/devices/system/edac/mc/mc0", ce_count=2, ue_count=0)
    assert passive("--gpu=cpu", status=0) == set()
    root("sys/devices/system/edac/mc/mc1", ce_count=0, ue_count=1)
    assert passive("--gpu=cpu") == {("FAIL", "node", "uncorrected_errors")}


def test_the_memory_test_keeps_within_a_jobs_cgroup(root, tmp_path):
    root("proc/self", cgroup="0::/slurm/job_7/step_0")
    root("sys/fs/cgroup/slurm/job_7/step_0", **{"memory.max": "max"})
    root("sys/fs/cgroup/slurm/job_7", **{"memory.max": 1 << 20})
    assert free_memory(tmp_path / "root") == 1 << 20


def test_nccls_log_names_its_transport(tmp_path):
    log, start = tmp_path / "nccl.log", "n1:7:9 [0] NCCL INFO "
    assert (nccl_log.network(log), nccl_log.transport(log)) == (None, None)
    lines = [
        "NET/IB : No device found.",
        "Using network Socket",
        "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM",
        "Channel 00/0 : 3[1] -> 0[0] [receive] via NET/Socket/0",
    ]
    log.write_text("".join(f"{start}{line}\n" for line in lines))
    assert (nccl_log.network(log), nccl_log.transport(log)) == ("Socket", "NET/Socket, P2P (NCCL)")
    log.write_text(f"{start}Channel 01/0 : 1[1] -> 2[0] [send] via NET/IB/0/GDRDMA\n")
    assert nccl_log.transport(log) == "NET/IB with GPUDirect (NCCL)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--passive --minutes 5", "puts no load"),
        ("--passive --check burn", "puts no load"),
        ("--check brun", "did you mean 'burn'"),
        ("--minutes nan", "needs a number"),
        ("--gpu h1oo", "unknown GPU"),
        ("--gpu p100 --ranks 4", "--ranks splits a CPU"),
        ("--account hpc", "need --partition or --nodelist"),
        ("--gpu cpu --runtime dokker", "did you mean 'docker'"),
        ("--gpu cpu --stack pytorch-1.4-cpu", "need PyTorch 2"),
        ("--gpu cpu --out monday", "holds an earlier run"),
        ("--expect nowhere", "was not made by `dlmarks accept`"),
        ("--rehearse", "for which GPU"),
        ("monday --minutes 3", "--minutes has no meaning"),
        ("tuesday", "was not made by `dlmarks accept`"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(cli, tmp_path, options, message):
    Fleet(1).write(tmp_path / "monday")
    assert message in cli("accept", *options.split(), status=2).err
    assert not (tmp_path / "results").exists()
