import os
from dataclasses import replace
from pathlib import Path

import pynvml
import pytest

from dlmarks.diagnosis import diagnose
from dlmarks.hardware.cpu import detect_cpu, stolen_seconds
from dlmarks.hardware.vendor import survey_gpus
from dlmarks.storage import file_system_of
from nvml_stand_in import SLICE_UUID
from support import H100, P100


def test_a_gpu_is_read_as_the_driver_describes_it(nvml):
    old, new = survey_gpus().gpus
    assert old == P100
    assert (new.model, new.capability) == (H100.model, "9.0")
    assert new.peak_tflops == pytest.approx(66.9, abs=0.05), "the datasheet's figure"
    assert nvml.sessions == 0


@pytest.mark.parametrize(
    ("selection", "visible"),
    [
        (None, (P100, H100)),
        ("1", (H100,)),
        ("1, 0", (H100, P100)),
        ("GPU-bbbb", (H100,)),
        ("0,7,1", (P100,)),
        ("", ()),
        ("-1", ()),
        ("NoDevFiles", ()),
    ],
)
def test_cuda_visible_devices_is_honoured(nvml, monkeypatch, selection, visible):
    if selection is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    survey = survey_gpus()
    assert ([g.uuid for g in survey.gpus], survey.driver) == (
        [g.uuid for g in visible],
        "535.54.03",
    )
    assert ("CUDA_VISIBLE_DEVICES" in survey.describe()) == (len(visible) < 2)


def test_in_a_slurm_cgroup_index_zero_is_the_first_permitted_gpu(nvml, monkeypatch):
    nvml.cards[0].error = pynvml.NVML_ERROR_NO_PERMISSION
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    survey = survey_gpus()
    assert ([gpu.uuid for gpu in survey.gpus], survey.faults) == ([H100.uuid], ())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert "numbers its own GPUs from 0" in survey_gpus().describe()


@pytest.mark.parametrize("selection", [SLICE_UUID, "1", "GPU-bbbb"])
def test_a_mig_slice_is_not_taken_for_its_card(nvml, monkeypatch, selection):
    nvml.cards[1].add_slice()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    (gpu,) = survey_gpus().gpus
    assert (gpu.uuid, gpu.capability, gpu.memory) == (SLICE_UUID, "9.0", 10 << 30)
    assert gpu.model.endswith("MIG 1g.10gb")


def test_a_lost_gpu_is_named_and_does_not_shift_the_others(nvml, monkeypatch):
    nvml.cards[0].error = pynvml.NVML_ERROR_GPU_IS_LOST
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    survey = survey_gpus()
    assert [gpu.uuid for gpu in survey.gpus] == [H100.uuid]
    assert survey.faults == ("GPU 0 has fallen off the bus",)


@pytest.mark.parametrize(
    "error", [pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NO_PERMISSION]
)
def test_a_gpu_whose_memory_cannot_be_read_is_kept(nvml, error):
    nvml.cards[0].refusals["GetMemoryInfo"] = error
    assert survey_gpus().gpus[0] == replace(P100, memory=None)


def test_a_driver_that_does_not_start_is_a_fault_and_not_an_absent_gpu(nvml):
    nvml.init_error = pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
    (fault,) = survey_gpus().faults
    assert diagnose(fault).name == "driver-mismatch"


def test_the_file_system_is_that_of_the_nearest_mount(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text("/dev/a / ext4 rw 0 0\nnone /no\\040disk tmpfs rw 0 0\n")
    assert file_system_of(Path("/no disk/cache"), mounts) == "tmpfs"
    assert file_system_of(Path("/no diskette"), mounts) == "ext4"


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def node(tmp_path):
    """Four cores with two threads each, siblings numbered side by side."""
    siblings = {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n & ~1}-{n | 1}"
        for n in range(8)
    }
    write_tree(tmp_path, siblings | {"proc/cpuinfo": "model name\t:  Xeon   E5\n"})
    return tmp_path


def test_threads_go_to_distinct_cores_first(node):
    cpu = detect_cpu(node, affinity={2, 3, 4, 5})
    assert (cpu.model, cpu.allowed, cpu.node_cores) == ("Xeon E5", (2, 4, 3, 5), 4)
    assert (cpu.default_threads, cpu.max_threads) == (2, 4)


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/cpu.max": "250000 100000"}, 2),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000"}, 4),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/job\n2:memory:/job\n",
                "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n",
                "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
            },
            3,
        ),
    ],
)
def test_a_cgroup_quota_limits_the_threads(node, files, threads):
    write_tree(node, files)
    assert detect_cpu(node, affinity=set(range(8))).default_threads == threads


def test_steal_is_averaged_over_the_cpus_in_use(tmp_path):
    rows = [
        f"{name} 1 2 3 4 5 6 7 {steal} 0 0"
        for name, steal in [("cpu", 999), ("cpu0", 100), ("cpu1", 300), ("cpu2", 599)]
    ]
    write_tree(tmp_path, {"proc/stat": "\n".join(rows)})
    assert stolen_seconds([0, 1], tmp_path) == 200 / os.sysconf("SC_CLK_TCK")


def test_a_gpu_whose_name_is_garbled_is_kept_with_a_warning(nvml, cli):
    nvml.cards[0].serial = "0001"
    nvml.garbled = {"GetName", "GetSerial"}
    old, new = survey_gpus().gpus
    assert (old.model, old.uuid, old.serial) == ("Unknown GPU sm_60", P100.uuid, None)
    assert new.model == "Unknown GPU sm_90"
    done = cli("plan")
    assert "pytorch-2.7-cuda12.6" in done.out.partition("passed over")[0]
    assert "Warning: the driver's name for a GPU is unreadable" in done.err


def test_a_slice_whose_name_is_garbled_is_still_a_slice(nvml):
    nvml.cards[1].add_slice()
    nvml.garbled = {"GetName"}
    gpu = survey_gpus().gpus[1]
    assert (gpu.model, gpu.uuid) == ("Unknown GPU sm_90 MIG", SLICE_UUID)


def test_stacks_fit_the_gpu_though_the_drivers_version_is_garbled(nvml, cli):
    nvml.garbled = {"SystemGetDriverVersion"}
    done = cli("plan")
    assert "driver 525.60.13 (assumed)" in done.out
    assert "pytorch-2.7-cuda12.6" in done.out.partition("passed over")[0]
    assert "the driver's version is unreadable" in done.err


def test_a_gpu_whose_uuid_is_garbled_is_a_fault(nvml):
    nvml.garbled = {"GetUUID"}
    survey = survey_gpus()
    assert (survey.gpus, survey.faults[0]) == ((), "GPU 0 cannot be used: its UUID is unreadable")
