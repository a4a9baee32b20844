"""Reading GPU code out of libraries, and judging it."""

import json
import struct
import sys
import venv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmarks.catalog.lookup import find_stack
from dlmarks.checks.audit import files_to_audit, judge
from dlmarks.checks.gpu_code import runs_on
from dlmarks.worker.nvidia.fat_binaries import bundles_in
from support import DATA


def bundle(*entries):
    """Each entry is a kind (1 PTX, 2 cubin), an architecture and flags."""
    body = b"".join(
        struct.pack("<HHIQ8xHHI8xQ16x", kind, 0x101, 64, 8, 5, 8, number, flags) + bytes(8)
        for kind, number, flags in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def cubins(*numbers):
    return bundle(*((2, number, 0) for number in numbers))


@given(st.binary(max_size=40), st.integers(0, 100))
def test_bundles_are_found_among_other_data(tmp_path_factory, noise, cut):
    path = tmp_path_factory.getbasetemp() / "library.so"
    whole = bundle((2, 60, 0), (2, 90, 1 << 20), (2, 100, 1 << 21), (1, 90, 0))
    path.write_bytes(
        noise + whole + whole[:8] + b"\xff" * 8 + noise + cubins(75) + whole + whole[:cut]
    )
    assert bundles_in(path) == {"compute_90/8.5 sm_100f sm_60 sm_90a": 2, "sm_75": 1}


@pytest.mark.parametrize(
    ("target", "runs", "does_not"),
    [
        ("sm_60", ["6.0", "6.1"], ["5.2", "7.0"]),
        ("sm_86", ["8.6", "8.9"], ["8.0", "9.0"]),
        ("sm_100a", ["10.0"], ["10.3", "12.0"]),
        ("sm_100f", ["10.0", "10.3"], ["12.0"]),
        ("compute_90/8.5", ["9.0", "12.0"], ["8.9"]),
        ("compute_100f/8.8", ["10.3"], ["12.0"]),
    ],
)
def test_the_cubin_and_ptx_rules(target, runs, does_not):
    assert [capability for capability in runs + does_not if runs_on(target, capability)] == runs


def test_tensorflow_with_an_unpinned_cudnn_fails_for_a_p100():
    """The inventory is that of the real image."""
    inventory = json.loads((DATA / "inventory-tensorflow-2.22-cuda12.9.json").read_text())
    stack = find_stack("tensorflow-2.22-cuda12.9")
    assert judge(stack, inventory, "6.0").headline.endswith("sm_60: FAILS, in cuDNN")
    assert judge(stack, inventory, "5.2").headline.endswith("in tensorflow and cuDNN")
    assert judge(stack, inventory, "7.5").ok
    assert "PTX for the driver to compile in 1393" in judge(stack, inventory, "10.0").text()
    without_compiler = judge(stack, inventory | {"ptxas": None}, "7.5")
    assert without_compiler.headline.endswith("FAILS, in compiler")


def test_a_static_stack_is_judged_by_its_own_library_alone():
    assert list(files_to_audit(find_stack("pytorch-1.4-cuda10.1"))) == ["pytorch"]
    assert list(files_to_audit(find_stack("theano-1.0-cuda10.2"))) == ["cuDNN", "cuBLAS"]


@pytest.fixture
def environment(tmp_path):
    """An environment whose PyTorch is only its libraries: the audit must not import it."""
    venv.create(tmp_path / "env")
    root = tmp_path / "env/lib/python{}.{}/site-packages".format(*sys.version_info)
    files = {
        "torch/__init__.py": b"raise SystemExit(9)",
        "torch-2.9.0.dist-info/METADATA": b"Name: torch\nVersion: 2.9.0\n",
        "torch/lib/libtorch_cuda.so": cubins(70, 80) * 9 + cubins(50) + bundle((1, 90, 0)) * 20,
        "nvidia/cublas/lib/libcublas.so.12": cubins(50, 70, 80),
        "nvidia/cudnn/lib/libcudnn_ops.so.9": cubins(75, 80),
        "nvidia/cudnn/lib/libcudnn_adv.so.9": cubins(70, 80),
        "nvidia/cudnn/lib/libcudnn_engines_precompiled.so.9": cubins(50, 70, 80),
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return tmp_path / "env/bin/python"


def test_each_library_must_have_the_code_itself(cli, environment, monkeypatch):
    def audit(gpu, status):
        options = ("--python", environment, "--framework", "pytorch", "--format", "json")
        (found,) = json.loads(cli("audit", "--gpu", gpu, *options, status=status).out)["audits"]
        return [finding["file"] for finding in found["findings"] if not finding["ok"]]

    assert audit("l4", status=0) == []
    assert audit("v100", status=1) == ["libcudnn_ops.so.9"]
    assert "libtorch_cuda.so" in audit("m40", status=1), "one stray bundle is no support"

    (cudnn,) = environment.parents[1].glob("lib/*/site-packages/nvidia/cudnn/lib")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cudnn.rename(environment.parents[2] / "module")))
    assert audit("v100", status=1) == ["libcudnn_ops.so.9"], "a site's own cuDNN is found too"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "which GPU"), (["--gpu", "cpu"], "which GPU"), (["--stack", "jax-0.12-cpu"], "no CUDA")],
)
def test_an_audit_needs_a_gpu_and_a_gpu_stack(cli, arguments, message):
    assert message in cli("audit", *arguments, status=2).err
