"""Planning for the user's own images, from what their Pythons were found to hold."""

import subprocess
import sys

import pytest

from dlmarks.catalog.own_image import Contents, OwnImage, short_names
from dlmarks.hardware.python_environment import contents_in, probe_arguments
from dlmarks.images.layers import Holdings
from dlmarks.planning.document import plan_document
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from support import P100, machine, run

NGC = "2.8.0a0+5228986c39.nv25.6"


def planned(frameworks_by_tag, *gpus, **choices):
    facts = {"python": "3.12.3", "executable": "/opt/env/bin/python", "has_numpy": True}
    surveys = [
        OwnImage(
            reference=tag,
            id=f"sha256:{tag}",
            contents=Contents(**facts, frameworks=held, packages={"torch": NGC}, search_paths={}),
        ).model_dump(mode="json")
        for tag, held in frameworks_by_tag.items()
    ]
    request = Request(images=tuple(frameworks_by_tag), surveys=tuple(surveys), **choices)
    return make_plan(request, machine(*gpus))


@pytest.mark.parametrize(
    "names",
    [
        {"registry.example/nvidia/pytorch:25.06-py3": "pytorch-25.06-py3"},
        {"/sifs/PyTorch 25.06.sif": "pytorch-25.06", "mine:latest": "mine"},
        {"/old/torch.sif": "old-torch", "/new/torch.sif": "new-torch"},
        {"a/torch@sha256:" + "0123456789ab" * 5: "torch-0123456789ab"},
    ],
)
def test_an_image_is_named_as_a_person_would(names):
    assert short_names(list(names)) == names


def test_names_stay_apart_whatever_the_files_are_called():
    references = ["/a/x/t.sif", "/b/x/t.sif", "/模型/一.sif", "/模型/二.sif", "/jax-0.12-cpu.sif"]
    names = short_names(references, taken=["jax-0.12-cpu"])
    assert len({*names.values(), "jax-0.12-cpu", ""}) == len(references) + 2


def test_all_that_the_images_hold_is_run_on_the_gpu_and_no_stack_of_ours():
    plan = planned(
        {"ngc:25.06": {"pytorch": NGC}, "all:1": {"jax": "0.4.30", "mxnet": "1.9.1"}}, P100
    )
    stacks = [(s["name"], s["version"], s["image_id"]) for s in plan_document(plan)["stacks"]]
    assert stacks == [
        ("ngc-25.06", "2.8.0a0", "sha256:ngc:25.06"),
        ("all-1-jax", "0.4.30", "sha256:all:1"),
        ("all-1-mxnet", "1.9.1", "sha256:all:1"),
    ]
    assert plan.devices[0].name == "p100"
    assert "--image all:1 --framework mxnet" in plan.rerun_command(plan.cases[-1], "docker")
    assert Holdings.of(plan.stacks[0]).versions["torch"] == NGC


def test_a_framework_narrows_the_images_and_a_stack_stands_beside_them():
    images = {"a:1": {"pytorch": NGC, "jax": "0.4.30"}, "b:1": {"jax": "0.7.0"}}
    plan = planned(images, frameworks=("pytorch",), stacks=("pytorch-2.13-cpu",))
    assert [stack.name for stack in plan.stacks] == ["pytorch-2.13-cpu", "a-1-pytorch"]
    assert [skipped.reason for skipped in plan.skipped] == ["b:1 holds only jax 0.7.0"]


def test_the_probe_lists_the_packages_that_python_would_import_first(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    planted = {
        "a [1]/My_Lib-2.dist-info/METADATA": "Name: My_Lib\r\nVersion: 2\r\n",
        "b/my_lib-1.dist-info/METADATA": "Name: my.lib\nVersion: 1\n",
        "b/old.egg-info/PKG-INFO": "Metadata-Version: 1.1\nName: old\nVersion: 3\n",
        "b/broken-1.dist-info/METADATA": "",
    }
    for name, text in planted.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/a [1]:{tmp_path}/b")
    printed = run([tmp_path / "env/bin/python", *probe_arguments()]).stdout
    contents = contents_in(f"a banner\n{printed}a farewell\n")
    assert contents.packages == {"my-lib": "2", "old": "3"}
    assert (contents.frameworks, contents.has_numpy) == ({}, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--image", "a:1", "--runtime", "native"], "needs a container engine"),
        (["run", "--image", "a:1", "--cuda", "12"], "nothing to choose from"),
        (["run", "--image", "none.sif"], "there is no image none.sif"),
        (["run", "--image=--privileged"], "is not an image"),
        (["render", "--image", "a:1", "--out", "o"], "has no recipe or lock"),
        (["bundle", "--image", "a:1", "--out", "o"], "cannot hold a:1"),
    ],
)
def test_what_an_image_rules_out_is_said_before_any_engine_is_asked(cli, arguments, message):
    assert message in cli(*arguments, status=2).err
