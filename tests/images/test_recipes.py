"""Rendered recipes and launch commands, with no engine."""

import os
from pathlib import Path

import pytest
from spython.main.parse.parsers import SingularityParser

from dlmarks.catalog.lookup import find_stack, shipped_stacks
from dlmarks.errors import DlmarksError
from dlmarks.images.base import BOOTSTRAP, REGISTRY, candidate_bases
from dlmarks.images.recipe import render
from dlmarks.runtimes.apptainer import Start, exec_arguments
from dlmarks.runtimes.docker import container_options
from dlmarks.runtimes.native import link_driver_libraries
from dlmarks.runtimes.runtime import Image, Launch
from support import DATA, run

STACK = find_stack("tensorflow-2.22-cuda12.9-cudnn9.10")


@pytest.mark.parametrize("name", ["Dockerfile", "Singularity.def"])
@pytest.mark.parametrize(("label", "base"), [("registry", REGISTRY), ("bootstrap", BOOTSTRAP)])
def test_recipes_read_as_expected(name, label, base):
    recipe = render(STACK, base)
    expected = (DATA / "expected" / f"{label}.{name}").read_text()
    assert recipe.files[name] == expected.replace("DIGEST", recipe.digest)


def test_every_stack_renders(cli, folder, monkeypatch):
    monkeypatch.delenv("DLMARKS_BASE")
    cli("render", "--all", "--out", folder)
    assert {path.name for path in folder.iterdir()} == {stack.name for stack in shipped_stacks()}
    for path in folder.iterdir():
        run(["sh", "-n", path / "install.sh"])
        (definition,) = SingularityParser(str(path / "Singularity.def")).parse().values()
        assert definition.fromHeader == "debian:bookworm-slim"
        assert definition.files
        for source, _ in map(str.split, definition.files):
            assert (path / source).exists()
            assert f"COPY {source} " in (path / "Dockerfile").read_text()


def test_the_name_follows_every_input_and_no_mirror(monkeypatch):
    digests = [
        render(STACK, REGISTRY).digest,
        render(STACK, BOOTSTRAP).digest,
        render(STACK, None).digest,
        render(STACK.model_copy(update={"setup": ("true",)}), REGISTRY).digest,
        render(STACK.model_copy(update={"environment": {"A": "1"}}), REGISTRY).digest,
    ]
    assert len(set(digests)) == len(digests)
    monkeypatch.setenv("DLMARKS_CONDA_CHANNEL", "https://me:secret@mirror.example/conda-forge")
    assert render(STACK, REGISTRY).digest == digests[0]
    assert "://" not in "".join(render(STACK, REGISTRY).files.values())


def test_a_base_cannot_smuggle_lines_into_a_recipe():
    with pytest.raises(DlmarksError, match="is not a base"):
        candidate_bases("debian\nRUN true")


GPU_LAUNCH = Launch(["python"], Path("/s p"), gpu_uuid="GPU-1234")


def test_docker_requests_the_gpu_by_uuid():
    options = container_options(Image(STACK, "tag", "sha256:1"), GPU_LAUNCH, rootless=False)
    (request,) = options["device_requests"]
    assert (request["DeviceIDs"], request["Capabilities"]) == (["GPU-1234"], [["gpu"]])
    assert options["environment"]["CUDA_VISIBLE_DEVICES"] == "GPU-1234"
    assert options["user"] == f"{os.getuid()}:{os.getgid()}"


def test_a_cpu_case_in_a_gpu_image_gets_no_gpu():
    launch = Launch(["python"], Path("/s"))
    assert container_options(Image(STACK, "tag"), launch, rootless=True)["device_requests"] == []
    assert "--nv" not in exec_arguments(Start(Path("x.sif")), launch)
    assert launch.variables()["CUDA_VISIBLE_DEVICES"] == "-1"


def test_natively_only_the_drivers_libraries_are_passed_on(tmp_path, monkeypatch):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "libcudart.so.11", "libcudnn.so.8"):
        (tmp_path / name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{tmp_path}")
    linked = link_driver_libraries(tmp_path / "driver")
    assert {path.name for path in linked.iterdir()} == {"libcuda.so.1", "libnvidia-ml.so.1"}


def test_the_apptainer_command_line():
    assert exec_arguments(Start(Path("/x.sif")), GPU_LAUNCH) == [
        *("exec", "--containall", "--cleanenv", "--no-mount", "hostfs"),
        *("--net", "--network", "none", "--nv"),
        *("--home", "home:/dlmarks/home", "--pwd", "/dlmarks/home"),
        *("--bind", "/s p/in:/dlmarks/in:ro"),
        *("--bind", "/s p/out:/dlmarks/out:rw"),
        *("--bind", "/s p/tmp:/tmp:rw"),
        *("/x.sif", "python"),
    ]
