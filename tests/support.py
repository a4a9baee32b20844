"""Helpers shared by the tests."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.gpus import GpuSurvey, VisibleGpu
from dlmarks.hardware.machine import Machine
from dlmarks.report.analysis.model import load_report
from dlmarks.report.formats.data import report_document

TESTS = Path(__file__).parent
PROJECT = TESTS.parent
DATA = TESTS / "data"
BRIEF = ("--gpu", "cpu", "--study", DATA / "brief.yaml")
FRAMEWORKS = ("pytorch", "tensorflow", "jax")
# Parameters and forward MACs, computed apart from dlmarks from convnet-benchmarks' definitions.
COUNTS = {
    "alexnet": (61_100_840, 714_188_480),
    "overfeat": (145_920_872, 2_801_403_904),
    "googlenet": (6_998_552, 1_582_671_872),
    "vgg-a": (132_863_336, 7_609_090_048),
}
P100 = VisibleGpu(
    "Tesla P100-PCIE-16GB", "GPU-aaaaaaaa-0000-0000-0000-000000000000", "6.0", 16 << 30
)
H100 = VisibleGpu(
    "NVIDIA H100 80GB HBM3", "GPU-bbbbbbbb-1111-1111-1111-111111111111", "9.0", 80 << 30
)


def machine(*gpus, driver="535.54.03"):
    cpu = Cpu("Test CPU", (0, 1, 2, 3), allowed_cores=4, node_cores=4, quota=None)
    return Machine("node1", cpu, GpuSurvey(gpus, driver if gpus else None))


def command_line(*arguments, faults=None, mark=""):
    program = ["-m", "dlmarks"]
    if faults:
        program = [TESTS / "sabotaged_cli.py", json.dumps(faults), mark]
    return [sys.executable, *map(str, program), *map(str, arguments)]


def run(command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def dlmarks(*arguments, status=0, faults=None, mark="", **options):
    done = run(command_line(*arguments, faults=faults, mark=mark), status, **options)
    assert "Traceback" not in done.stderr
    return done


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


def cells_of(folder):
    return report_document(load_report([folder]))["cells"]


def assert_twelve_verified(folder, runtime):
    cells = cells_of(folder)
    found = {(c["framework"], c["network"], c["status"], c["runtime"]) for c in cells}
    assert found == {(f, n, "verified", runtime) for f in FRAMEWORKS for n in COUNTS}
    for cell in cells:
        assert cell["parameters"] == COUNTS[cell["network"]][0], "the framework's own count"
        assert cell["ms"] > 0
        assert cell["forward_ms"] > 0


def unavailable(reason):
    """CI has every engine, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("DLMARKS_TEST_STRICT") else pytest.skip)(reason)


def processes_marked(mark):
    """The processes whose last argument is `mark`."""
    found = []
    # A glob would raise for a process that ends meanwhile.
    for path in (path for path in Path("/proc").iterdir() if path.name.isdecimal()):
        with suppress(OSError):
            if (path / "cmdline").read_bytes().endswith(f"\0{mark}\0".encode()):
                found.append(int(path.name))
    return found


def wait_until(condition, process=None, limit_s=600):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
