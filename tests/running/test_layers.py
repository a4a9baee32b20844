"""Whole commands with added packages, in real stacks."""

import json
import shlex
from pathlib import Path

import pytest

from dlmarks.catalog.graph import Network
from dlmarks.catalog.lookup import find_stack
from dlmarks.cli.main import invoke
from dlmarks.files import remove_tree
from dlmarks.home import Home
from dlmarks.images.base import BOOTSTRAP
from dlmarks.provisioning.image_store import ImageStore
from support import BRIEF, cells_of, dlmarks

pytestmark = pytest.mark.frameworks
JAX = ("--gpu", "cpu", "--framework", "jax")
NATIVE = (*JAX, "--runtime", "native")


@pytest.fixture
def built(runtime):
    ImageStore(runtime, "", [BOOTSTRAP]).ensure([find_stack("jax-0.12-cpu")])
    return runtime


@pytest.fixture
def native():
    dlmarks("build", *NATIVE)


def installed(module):
    return list(Home.from_environment().root.glob(f"images/layers/*/lib/*/*/{module}.py"))


def forget(module):
    """As on a machine that has never had it."""
    for lock in Home.from_environment().root.glob("layers/*.lock"):
        if f'"{module}"' in lock.read_text():
            lock.unlink()
    for file in installed(module):
        remove_tree(file.parents[3])


def version_printed(run):
    (path,) = run.glob("cases/*/*.json")
    record = json.loads(path.read_text())
    (version,) = record["provenance"]["added_packages"].values()
    assert record["metrics"][0]["value"] == float(version)
    return version


def test_every_runtime_has_the_layer_compiled_and_no_container_can_change_it(built, index):
    index.publish(name := f"dlmarks_test_{built.name}", "1.0", "numpy")
    code = f"import os, {name} as m; print(os.stat(m.__cached__).st_size > 0, m.VERSION, "
    code += "bool(os.statvfs(m.__file__).f_flag & os.ST_RDONLY))"
    command = ("exec", *JAX, "--runtime", built.name)
    done = dlmarks(*command, "--pip", name, "--", "python", "-B", "-c", code)
    assert done.stdout == f"True 1.0 {built.is_container}\n"
    assert "Building" not in done.stderr
    dlmarks(
        *command, "--", "python", "-c", f"import importlib.util as u; exit(u.find_spec({name!r}))"
    )


@pytest.mark.system
def test_a_run_keeps_to_its_lock_whatever_is_released_later(native, index, folder):
    forget("keeper")
    index.publish("keeper", "1.0")
    script = {
        "name": "version",
        "command": ["python", "-c", "import keeper; print('got', keeper.VERSION)"],
        "metrics": [{"name": "got", "pattern": r"got (\S+)"}],
    }
    (folder / "s.yaml").write_text(json.dumps({"scripts": [script]}))
    (folder / "needs.txt").write_text("keeper\n")
    command = ("run", *NATIVE, "--study", "s.yaml", "--quick")
    dlmarks(*command, "--pip", "needs.txt", "--out", "first", cwd=folder)
    assert version_printed(folder / "first") == "1.0"
    assert "was keeper" in dlmarks(*command, "--out", "first", cwd=folder, status=2).stderr

    index.publish("keeper", "2.0")
    index.requests.clear()
    (folder / "needs.txt").unlink()
    installed("keeper")[0].write_text("damaged")
    _, *rerun = shlex.split(cells_of(folder / "first")[0]["rerun"])
    dlmarks(*rerun[rerun.index("run") :], "--out", folder / "rerun")
    assert (version_printed(folder / "rerun"), index.requests) == ("1.0", [])

    forget("keeper")
    dlmarks("lock", *NATIVE, "--pip", "keeper")
    dlmarks(*command, "--pip", "keeper", "--out", "newer", cwd=folder)
    dlmarks("reproduce", "first", "--out", "again", "--threshold", 9999, cwd=folder)
    assert [version_printed(folder / name) for name in ("newer", "again")] == ["2.0", "1.0"]


def test_a_subjects_packages_come_unasked_and_a_conflict_costs_only_its_cases(
    native, index, folder, monkeypatch
):
    index.publish("needed", "1.0")
    needs = {"tiny": ("needed",), "mnist": ("numpy<1",)}
    monkeypatch.setattr(Network, "packages", lambda self, framework: needs[self.name])
    networks = ("--network", "tiny", "--network", "mnist")
    options = (*BRIEF, *NATIVE[2:], *networks, "--out", folder / "run")
    assert invoke(["run", *map(str, options)]) == 0
    tiny, mnist = cells_of(folder / "run")
    assert (tiny["status"], mnist["status"]) == ("verified", "unsupported")
    assert "jax-0.12-cpu pins numpy" in mnist["reason"]
    (record,) = folder.glob("run/cases/*tiny*/*.json")
    assert json.loads(record.read_text())["provenance"]["added_packages"] == {"needed": "1.0"}


@pytest.mark.system
def test_torchvisions_compiled_operators_load_beside_conda_forges_pytorch():
    code = """
import torch, torchvision
boxes, picture = torch.tensor([[0, 0, 1, 1.0]] * 2), torch.full((3, 2, 2), 7, dtype=torch.uint8)
print(torchvision.ops.nms(boxes, torch.tensor([0.1, 0.9]), 0.5).tolist())
print(torchvision.io.decode_png(torchvision.io.encode_png(picture)).equal(picture))
print(torch.__file__)
"""
    stack = ("--gpu", "cpu", "--stack", "pytorch-2.13-cpu", "--runtime", "native")
    lines = dlmarks("exec", *stack, "--pip", "torchvision", "python", "-c", code).stdout.split()
    assert lines[:2] == ["[1]", "True"]
    assert "layers" not in Path(lines[2]).parts
