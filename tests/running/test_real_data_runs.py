"""Whole commands on real data."""

import gzip
import json
import os

import numpy as np
import pytest
import yaml

import small_data
from dlmarks.catalog.lookup import locate
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.provisioner import Provisioner
from support import FRAMEWORKS, cells_of, dlmarks, run

pytestmark = [pytest.mark.frameworks, pytest.mark.system]

FASHION = ("--study", "accuracy", "--network", "fashion-mnist", "--data", small_data.FASHION)


@pytest.fixture(autouse=True)
def _has_fashion():
    small_data.require_fashion()


def cells_after(folder, *arguments):
    dlmarks("run", "--gpu", "cpu", *arguments, "--out", folder / "run")
    return cells_of(folder / "run")


@pytest.mark.engines
def test_a_quick_training_in_a_container_learns(docker, folder):
    (cell,) = cells_after(folder, *FASHION, "--runtime", "docker", "--framework", "jax", "--quick")
    assert (cell["status"], cell["energy_to_target_j"]) == ("verified", None)
    assert cell["accuracy"] > 0.85
    assert 0 < cell["seconds_to_target"] <= cell["measured_training_s"]
    assert "Accuracy against time" in (folder / "run/report.html").read_text()


@pytest.fixture(scope="module")
def grain():
    """The folder of the packages that JAX's stack gets for a training."""
    request = Request("accuracy", ("cpu",), runtime="native", frameworks=("jax",))
    plan = make_plan(request, machine := detect_machine())
    provision = Provisioner(machine, Home.from_environment(), Progress()).provide(plan)
    return next(provision.image_of(plan.cases[0]).layer.folder.glob("**/grain")).parent


def test_a_gpu_has_its_energy_and_each_process_its_seed(
    grain, pretence, cli, monkeypatch, tmp_path
):
    entry = {"network": "fashion-mnist", "dataset": "fashion-mnist", "epochs": 1}
    entry |= {"tests_per_epoch": 2, "leave_out": 55000, "target": {"accuracy": 0.5}}
    timing = {"processes": 2, "warmup_s": 0, "step_s": 0.01}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump({"trainings": [entry], "timing": timing}))
    monkeypatch.setenv("PYTHONPATH", str(grain), prepend=os.pathsep)
    assert "kJ" in cli("run", *pretence.select, "--study", "s.yaml", "--out", "run").out
    (cell,) = cells_of(tmp_path / "run")
    assert cell["energy_to_target_j"] == pytest.approx(200 * cell["seconds_to_target"], rel=0.5)
    assert cell["training_energy_j"] > cell["energy_to_target_j"]
    stored = (json.loads(path.read_text()) for path in tmp_path.glob("run/cases/*/*.json"))
    assert len({record["learning"]["seed"] for record in stored}) == 2


@pytest.mark.engines
@pytest.mark.exhaustive
def test_all_frameworks_reach_88_percent_within_one_point(docker, folder):
    cells = cells_after(folder, *FASHION, "--runtime", "docker")
    accuracies = {
        cell["framework"]: cell["accuracy"] for cell in cells if cell["seconds_to_target"]
    }
    assert set(accuracies) == set(FRAMEWORKS)
    assert max(0.88, max(accuracies.values()) - 0.01) <= min(accuracies.values())


@pytest.mark.exhaustive
def test_shuffled_labels_and_a_rate_of_zero_miss_on_the_real_data(folder):
    name, recipe = (
        "train-labels-idx1-ubyte",
        yaml.safe_load(locate("data set", "fashion-mnist").read_text()),
    )
    whole = gzip.decompress((small_data.FASHION / f"{name}.gz").read_bytes())
    labels = np.random.RandomState(0).permutation(np.frombuffer(whole[8:], np.uint8))
    (folder / name).write_bytes(shuffled := whole[:8] + labels.tobytes())
    recipe["train"]["files"][1] = small_data.described(name, shuffled)
    del recipe["url"]
    (folder / "shuffled.yaml").write_text(yaml.safe_dump(recipe))
    entry = yaml.safe_load(locate("study", "accuracy").read_text())["trainings"][0]
    entries = [
        entry | {"name": "zero", "rate": 0},
        entry | {"name": "mixed", "dataset": "shuffled.yaml"},
    ]
    (folder / "s.yaml").write_text(yaml.safe_dump({"trainings": entries}))
    cells = cells_after(folder, "--study", folder / "s.yaml", "--data", folder, "--repeats", 1)
    print(*((cell["network"], cell["framework"], cell["accuracy"]) for cell in cells), sep="\n")
    assert [(cell["status"], cell["seconds_to_target"]) for cell in cells] == [
        ("verified", None)
    ] * 6
    assert max(cell["accuracy"] for cell in cells) < 0.2


KERAS_MODEL = """
import keras, numpy as np

def small(batch):
    layers = [keras.layers.Conv2D(4, 3), keras.layers.Flatten(), keras.layers.Dense(5)]
    images = np.random.rand(batch, 16, 12, 3).astype("float32")
    return keras.Sequential([keras.Input((16, 12, 3)), *layers]), images
"""


@pytest.mark.exhaustive
def test_a_folder_feeds_a_zoos_model_and_a_keras_model(folder):
    (folder / "own.py").write_text(KERAS_MODEL)
    photos = ("--image-folder", small_data.write_photos(folder / "photos"), "--workers", 1)
    models = ("--network", "torchvision:squeezenet1_1", "--network", f"{folder}/own.py:small")
    cells = cells_after(folder, *photos, *models, "--runtime", "native", "--quick")
    assert [(cell["status"], cell["unreadable_files"]) for cell in cells] == [("verified", 4)] * 4


@pytest.mark.engines
@pytest.mark.exhaustive
def test_a_bundle_trains_with_no_network_and_no_other_copy_of_the_data(
    apptainer, folder, namespaces
):
    selection = ("--gpu=cpu", "--runtime=apptainer", *FASHION[:4], "--framework=jax", "--quick")
    dlmarks("bundle", *selection, "--out", folder / "x.bundle")
    hide = f'mount -t tmpfs none {small_data.FASHION} && exec "$@"'
    command = ["sh", folder / "x.bundle", folder / "x", "run", *selection, "--out", folder / "run"]
    run([*namespaces, "sh", "-c", hide, "sh", *command])
    (cell,) = cells_of(folder / "run")
    assert (cell["runtime"], cell["seeds_on_target"]) == ("apptainer", 1)
