"""`audit --rehearse`, and loading NVIDIA's libraries."""

import json
import shutil
import subprocess
import sys

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.checks import audit, rehearsal
from dlmarks.checks.probes import MEMORY_PROBE
from dlmarks.hardware.cpu import detect_cpu
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.native import ExistingPython, Native
from dlmarks.runtimes.runtime import Image
from many_jobs import cpu_stack
from support import FRAMEWORKS, dlmarks, machine, repeated, unavailable

# The memory probe's one large activation.
BYTES_A_SAMPLE = 4 * 262_144


def planned(**request):
    return make_plan(Request(**{"gpus": ("p100",), "frameworks": ("jax",)} | request), machine())


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])
def test_a_batch_that_no_host_could_hold_is_traced_and_found_not_to_fit(framework):
    stack, runtime = cpu_stack(framework), Native(Home.from_environment(), Progress())
    image = ImageStore(runtime, "", ()).ensure([stack])[stack.name]
    options = ("--python", f"{image.reference}/bin/python", "--framework", framework)
    options += ("--network", MEMORY_PROBE, *repeated("--batch", [1000, 1_000_000]))
    done = dlmarks("audit", "--gpu", "p100", "--rehearse", *options, "--format", "json", status=1)
    small, large = json.loads(done.stdout)["rehearsed"]
    for case in (small, large):
        assert (case["framework"], case["network"]) == (framework, "memory-probe")
        assert (case["reached"], case["status"]) == ("traced", "failed")
        # The activation and its gradient, before the ReLU and perhaps after it too.
        assert 2 <= case["device_bytes"] / case["batch"] / BYTES_A_SAMPLE < 3.5
    assert small["reason"].endswith("has no CUDA")
    assert large["reason"].startswith("a batch of 1000000 needs")
    assert "--batch" in large["fix"]


@pytest.mark.exhaustive
@pytest.mark.frameworks
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_p100s_real_image_rehearses_alexnet(framework, tmp_path, monkeypatch):
    monkeypatch.setenv("DLMARKS_HOME", str(tmp_path / "home"))
    options = ("--runtime", "native", "--framework", framework, "--network", "alexnet")
    try:
        done = dlmarks("audit", "--gpu", "p100", "--rehearse", *options, "--format", "json")
    finally:
        shutil.rmtree(tmp_path / "home")
    (case,) = json.loads(done.stdout)["rehearsed"]
    assert case["reached"] == ("compiled" if framework == "jax" else "kernels")
    # Weights and gradients alone take 0.49 GB.
    assert 0.7e9 < case["device_bytes"] < 2e9


@pytest.mark.parametrize(
    ("asked", "steps"),
    [
        ({"sweeps": {"feed": ("resident", "host")}, "largest_batch": True}, [("fp32", "standard")]),
        ({"tuned": True}, [("fp32", "standard"), ("fp16", "standard")]),
    ],
)
def test_each_different_gpu_step_is_rehearsed_once(asked, steps):
    cases = rehearsal._cases(planned(networks=("alexnet",), **asked))
    assert [(case.precision, case.mode) for case in cases] == steps
    assert {(case.device.name, case.task) for case in cases} == {("p100", "network")}


@pytest.mark.parametrize(
    ("share", "usable", "status", "is_tight"),
    [(0.5, 1, "ok", False), (0.95, 1, "ok", True), (0.95, 0.9, "failed", False)],
)
def test_a_step_is_held_against_the_memory_that_its_framework_can_have(
    share, usable, status, is_tight
):
    case = planned().cases[0]
    answer = {"status": "verified", "reached": "compiled", "usable_share": usable}
    found = rehearsal._judged(case, answer | {"device_bytes": int(share * case.device.memory)})
    assert (found.status, bool(found.notes)) == (status, is_tight)
    text = rehearsal.rehearsal_text([found])
    assert text.endswith("No GPU was used, so nothing was verified or timed.")
    assert ("FAIL: jax alexnet at batch 128" in text) == (status == "failed")


def test_a_card_of_unknown_memory_refuses_no_batch():
    answer = {"status": "verified", "reached": "compiled", "device_bytes": 10**12}
    found = rehearsal._judged(planned(gpus=("sm_86",)).cases[0], answer)
    assert found.ok
    assert "whose memory is unknown" in rehearsal.rehearsal_text([found])


@pytest.mark.parametrize("arguments", [[], ["--gpu", "cpu"], ["--stack", "jax-0.12-cuda12.9"]])
def test_a_rehearsal_needs_a_gpus_name(cli, arguments):
    assert "rehearse for which GPU" in cli("audit", "--rehearse", *arguments, status=2).err


# As cuDNN 8 does, it opens, gives its version, and only later needs NVRTC.
LATE_LOADING_CUDNN = """
#include <stdio.h>
#include <stdlib.h>
long cudnnGetVersion(void) { return 8700; }
int cudnnCreateConvolutionDescriptor(void **made) {
    if (getenv("HAS_NVRTC")) return 0;
    fputs("libnvrtc.so: cannot open shared object file\\n", stderr);
    abort();
}
""" + "".join(
    f"int cudnn{part}{use}VersionCheck(void) {{ return 0; }}\n"
    for part in ("Ops", "Cnn", "Adv")
    for use in ("Infer", "Train")
)


def test_a_library_that_is_missing_broken_or_aborts_late_fails_the_audit(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        unavailable("there is no C compiler")
    stack = find_stack("tensorflow-2.14-cuda11.8")
    image, runtime = Image(stack, sys.executable), ExistingPython(Home(tmp_path), Progress())
    job = audit.libraries_job(image, detect_cpu())
    job |= {"module": "json", "libraries": {"cudnn": job["libraries"]["cudnn"]}}
    library = tmp_path / "site/nvidia/cudnn/lib/libcudnn.so.8"
    library.parent.mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)

    def finding():
        inventory = {"libraries": {}, "ptxas": [35], "loading": audit._loading(runtime, image, job)}
        found = audit.judge(stack, inventory, "3.7")
        return found.ok, found.findings[-1].text

    assert finding() == (False, "libcudnn is missing")
    library.write_text("truncated")
    assert finding()[1].startswith("libcudnn.so.8 cannot be loaded")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=LATE_LOADING_CUDNN, text=True, check=True)
    assert "killed by SIGABRT while loading libcudnn.so.8: libnvrtc.so: cannot" in finding()[1]
    monkeypatch.setenv("HAS_NVRTC", "1")
    assert finding()[0]
