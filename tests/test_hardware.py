import os
from types import SimpleNamespace

import pynvml
import pytest

from dlmarks.hardware.cpu import detect_cpu, stolen_seconds
from dlmarks.hardware.gpus import survey_gpus
from support import H100, P100


@pytest.fixture
def nvml(monkeypatch):
    """A stand-in for the driver's library, with a P100 and an H100."""

    def handle(index):
        if cards[index] is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return cards[index]

    cards = [P100, H100]
    mig = SimpleNamespace(
        model=f"{H100.model} MIG 1g.10gb", memory=10 << 30, uuid="MIG-1234", capability="0.0"
    )
    replies = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "535.54.03",
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetHandleByUUID": lambda uuid: mig,
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": lambda _: H100,
        "nvmlDeviceGetMigMode": lambda gpu: [0, 0],
        "nvmlDeviceGetMaxMigDeviceCount": lambda gpu: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": lambda gpu, index: mig,
        "nvmlDeviceGetName": lambda gpu: gpu.model,
        "nvmlDeviceGetUUID": lambda gpu: gpu.uuid,
        "nvmlDeviceGetCudaComputeCapability": lambda gpu: tuple(
            map(int, gpu.capability.split("."))
        ),
        "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(total=gpu.memory),
    }
    for name, reply in replies.items():
        monkeypatch.setattr(pynvml, name, reply)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return cards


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
    assert (survey.gpus, survey.driver) == (visible, "535.54.03")
    assert ("CUDA_VISIBLE_DEVICES" in survey.describe()) == (len(visible) < 2)


@pytest.mark.parametrize("selection", ["MIG-1234", "1", "GPU-bbbb"])
def test_a_mig_slice_is_not_taken_for_its_card(nvml, monkeypatch, selection):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMigMode", lambda gpu: [int(gpu is H100)] * 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", selection)
    (gpu,) = survey_gpus().gpus
    assert (gpu.uuid, gpu.capability, gpu.memory) == ("MIG-1234", "9.0", 10 << 30)
    assert gpu.model.endswith("MIG 1g.10gb")


def test_a_lost_gpu_does_not_shift_the_others(nvml, monkeypatch):
    nvml[0] = None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert survey_gpus().gpus == (H100,)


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
