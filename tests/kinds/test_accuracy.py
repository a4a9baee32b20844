"""Plans and reports of real data, and the draws that every framework's loader follows."""

import csv
import io
import json
import shlex

import numpy as np
import pytest

from dlmarks import api
from dlmarks.hardware.machine import detect_machine
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.portable.reproducing import recorded_plan
from dlmarks.report.views.contents import report_figures
from dlmarks.results.records import Record
from dlmarks.results.run_folder import RunFolder
from dlmarks.running.durations import guessed_seconds
from dlmarks.worker.data.batches import held_out_batches, in_sequences, training_batches
from dlmarks.worker.seeded import Batch
from small_data import training, write_photos, write_study
from stored_runs import record, write_plan
from support import H100, cells_of, machine

FASHION = {"study": "accuracy", "networks": ("fashion-mnist",), "frameworks": ("jax",)}


def cases(cli, *arguments):
    return json.loads(cli("plan", "--format", "json", *arguments).out)["cases"]


def test_the_study_has_the_tutorials_schedules():
    plan = make_plan(Request("accuracy", frameworks=("jax",)), machine(H100))
    found = {case.network.name: case for case in plan.cases}
    steps = {name: case.training_steps for name, case in found.items()}
    assert steps == {"fashion-mnist": 1872, "mnist": 8590, "cifar10": 99_840, "ptb-small": 30_199}
    assert found["ptb-small"].network.rates()[:6] == [1, 1, 1, 1, 0.5, 0.25]
    assert found["mnist"].network.rates()[:2] == pytest.approx([0.01, 0.0095])
    assert guessed_seconds(found["cifar10"], plan.timing) > 1000, "Slurm must allow for all steps"


def test_a_case_for_each_precision_and_its_rerun_command_plans_it_again(cli):
    sweeps = {"precision": ("fp32", "bf16")}
    plan = make_plan(
        Request(**FASHION, gpus=("cpu",), sweeps=sweeps, workers=(0,)), detect_machine()
    )
    assert [(c.task, c.precision) for c in plan.cases] == [
        ("accuracy", p) for p in ("fp32", "bf16")
    ]
    (again,) = cases(cli, *shlex.split(plan.rerun_command(plan.cases[1], "native"))[2:])
    assert (again["precision"], again["loader_workers"], again["batch"]) == ("bf16", 0, 128)
    assert again["added_packages"] == ["grain"]


def test_a_folder_feeds_networks_and_models_with_a_sweep_over_workers(folder):
    networks = ("alexnet", "ptb-small", "torchvision:resnet18")
    request = Request(networks=networks, frameworks=("pytorch",), image_folder=str(folder))
    write_photos(folder)
    plan = make_plan(request, machine(H100))
    found = [(case.task, case.network.name, case.loader_workers) for case in plan.cases]
    assert found == [("image-folder", name, n) for name in networks[::2] for n in (1, 2, 4)]
    assert "ptb-small does not take" in plan.skipped[0].reason
    assert f"--image-folder={folder}" in shlex.split(plan.rerun_command(plan.cases[0], "native"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--study accuracy --data nowhere", "--data needs a folder"),
        ("--data .", "use --image-folder"),
        ("--workers 2", "synthetic data has none"),
        ("--image-folder photos/cats", "the folder above the classes' folders"),
        ("--study accuracy --image-folder photos", "times no network"),
        ("--study accuracy --sustain 60", "drop --sustain"),
        ("--study accuracy --sequence 8", "drop --sequence"),
        ("--study accuracy --step forward", "drop --step"),
        ("--study accuracy --batch 70000", "too small for one batch"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(cli, tmp_path, arguments, said):
    write_photos(tmp_path / "photos")
    assert said in cli("plan", "--gpu", "cpu", *arguments.split(), status=2).err


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (training("a", "colour"), "the images are 1x8x8"),
        (training("a", "grey", "text"), "fewer than the data's 7 classes"),
        (training("a", target={"perplexity": 2}), "that of images an accuracy"),
        (training("a", target={"accuracy": 88}), "less than or equal to 1"),
        (training("a", "words", "text", tests_per_epoch=2), "must be 1"),
        (training("a", weights={"logit.*": {}}), "no weight named 'logit.*'"),
        (training("a") | {"dataset": "minst"}, "did you mean 'mnist'"),
        (training("a") | {"network": "timm:resnet18"}, "use --image-folder"),
    ],
)
def test_a_training_that_does_not_fit_is_refused(cli, tmp_path, entry, said):
    assert said in cli("plan", "--study", write_study(tmp_path, entry), status=2).err


def test_a_run_keeps_what_is_needed_to_repeat_a_users_training(folder, tmp_path):
    study = write_study(folder, training("mine"))
    write_plan(tmp_path / "run", lambda _: 1, study=str(study), gpus=("cpu",), threads=(1,))
    first = make_plan(Request(str(study), ("cpu",)), machine()).subjects[0]
    folder.rename(tmp_path / "moved")
    plan, _ = recorded_plan(tmp_path / "run", machine(), tmp_path / "moved/idx", "native", None)
    assert [subject.fingerprint() for subject in plan.subjects] == [first.fingerprint()]


def test_images_are_cut_flipped_and_standardised_and_tests_take_the_middle():
    images = np.random.RandomState(0).randint(0, 256, (64, 4, 4, 1)).astype(np.uint8)
    samples, plain = Batch(images, np.arange(64)), {"mean": 0, "deviation": 1}
    augment = {"flip": True, "brightness": 0, "contrast": 0}
    schedule = {"seed": 1, "steps_per_epoch": 1, "shuffle": True, "augment": augment}
    ways = set()
    for cut, label in zip(
        *training_batches(samples, schedule | {"pixels": plain}, 0, 64, [1, 3, 3])[0], strict=True
    ):
        (way,) = (
            (top, left, step)
            for top, left in np.ndindex(2, 2)
            for step in (1, -1)
            if np.array_equal(cut, images[label, top : top + 3, left : left + 3][:, ::step])
        )
        ways.add(way)
    assert len(ways) == 8
    standard, _ = training_batches(samples, schedule | {"pixels": None}, 0, 64, [1, 3, 3])[0]
    assert standard.std((1, 2, 3)) == pytest.approx(np.ones(64), abs=1e-5)
    middles, labels = held_out_batches(samples, {"pixels": plain}, 48, [1, 2, 2])[1]
    assert labels.tolist() == [*range(48, 64), *range(32)]
    assert np.array_equal(middles, images[labels, 1:3, 1:3])


def test_a_text_goes_on_from_one_batch_to_the_next():
    inputs, labels = in_sequences(np.arange(11), batch=2, tokens=2)
    assert inputs.tolist() == [[0, 1], [5, 6], [2, 3], [7, 8]]
    assert np.array_equal(labels, inputs + 1)


def feeding(**changes):
    synthetic = {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [10]}
    usual = {"workers": 2, "steps": 1000, "seconds": 20, "waited_s": 0.2, "reading_s": 0.1}
    return usual | {"runs_ahead": False, "shares_cores": False, "synthetic": synthetic} | changes


def write_seeds(path, *curves, request=FASHION, **more):
    """Each curve is a seed's accuracies, 10 s and 2 kJ apart."""
    write_plan(path, lambda _: [], H100, **request)
    folder = RunFolder(path)
    for key in (case.key for case in folder.read_manifest().cases):
        for seed, curve in enumerate(curves, start=1):
            tests = [
                {"step": n, "epoch": n, "seconds": 10 * n, "energy_j": 2e3 * n, "loss": 1}
                | {"accuracy": accuracy}
                for n, accuracy in enumerate(curve, start=1)
            ]
            learning = {"dataset": "d", "seed": seed, "target": {"accuracy": 0.88}, "tests": tests}
            fields = {"learning": learning if tests else None, "feeding": feeding()} | more
            folder.add(Record(**record(key, seed, 20).model_dump() | fields), "log")
    return path


def test_seeds_give_an_interval_and_the_cell_survives_an_export(cli, tmp_path):
    run = write_seeds(tmp_path / "run", [0.8, 0.88, 0.89], [0.8, 0.89, 0.9], [0.8, 0.87, 0.91])
    (cell,) = cells_of(run)
    assert cell["seconds_to_target"] == pytest.approx((20 * 20 * 30) ** (1 / 3))
    assert cell["seconds_to_target_low"] < 20 < 30 < cell["seconds_to_target_high"]
    # Student's t for two degrees of freedom is 4.303.
    interval = [cell[f"accuracy{end}"] for end in ("_low", "", "_high")]
    assert interval == pytest.approx([0.9 + n * 0.04303 / 3**0.5 for n in (-1, 0, 1)], abs=1e-4)
    assert cell["energy_to_target_j"] == pytest.approx(14e3 / 3)
    times = ("projected_training_s", "measured_training_s", "testing_s")
    assert [cell[key] for key in times] == pytest.approx([10, 30, 10])
    text = cli("report", run).out
    assert text.startswith("Fashion-MNIST reached an accuracy of 88% after 22.9 s")
    assert "90.00 ±2.48%" in text
    cli("report", run, "--out", "cells.csv")
    assert (
        api.load_report("cells.csv").cells[0].real_data == api.load_report(run).cells[0].real_data
    )
    rows = cli("report", run, "--format", "csv", "--table", "learning_curves").out
    assert [row["seed"] for row in csv.DictReader(io.StringIO(rows))] == [*"111222333"]


def test_one_seed_that_misses_leaves_the_cell_with_no_time(cli, tmp_path):
    run = write_seeds(tmp_path / "run", [0.8, 0.9], [0.8, 0.879], [0.9, 0.9])
    (cell,) = cells_of(run)
    keys = ("seeds_on_target", "seconds_to_target", "energy_to_target_j")
    assert [cell[key] for key in keys] == [2, None, None]
    report = cli("report", run).out
    assert "missed by 1 of 3 seeds" in report
    assert "Warning: Missed its target" in report
    assert (
        "seconds_to_target" not in cli("report", run, "--format", "csv", "--table", "metrics").out
    )


def test_the_figure_has_a_line_for_each_framework_and_precision_and_compare_judges(tmp_path):
    request = FASHION | {
        "frameworks": ("jax", "pytorch"),
        "sweeps": {"precision": ("fp32", "bf16")},
    }
    old = write_seeds(tmp_path / "old", *[[0.9, 0.9]] * 3, request=request)
    new = write_seeds(tmp_path / "new", *[[0.8, 0.9]] * 3, request=request)
    ((_, lines),) = report_figures(api.load_report(new))[0].panels
    assert sorted(line.label.rpartition(" ")[2] for line in lines) == [
        *["bf16"] * 2,
        *["fp32"] * 2,
        "target",
    ]
    assert [(x, y.value) for x, y in lines[0].points] == [
        (10, pytest.approx(80)),
        (20, pytest.approx(90)),
    ]
    verdicts = {(change.after.name, change.verdict) for change in api.compare(old, new).metrics}
    assert verdicts == {("accuracy", "unchanged"), ("seconds_to_target", "slower")}


@pytest.mark.parametrize(
    ("changes", "share", "limit"),
    [
        ({}, 0.01, "device"),
        ({"waited_s": 8}, 0.4, "cpu"),
        ({"waited_s": 8, "reading_s": 6}, 0.4, "disk"),
        # The host waits nearly all the time, but the GPU has work for all but half a second.
        ({"waited_s": 10, "seconds": 10.5, "runs_ahead": True}, 0.5 / 10.5, "device"),
        ({"shares_cores": True}, 0.5, "cpu"),
    ],
)
def test_the_limit_follows_from_the_waiting(cli, tmp_path, changes, share, limit):
    run = write_seeds(tmp_path / "run", [0.9], feeding=feeding(**changes))
    (cell,) = cells_of(run)
    assert (cell["data_wait_share"], cell["limited_by"]) == (pytest.approx(share), limit)
    said = [
        word for word in ("CPU", "disk") if f"The {word} is the limit" in cli("report", run).out
    ]
    assert said == {"device": [], "cpu": ["CPU"], "disk": ["disk"]}[limit]


def test_a_folders_report_answers_and_names_unreadable_files_as_text(cli, folder, tmp_path):
    request = {"networks": ("alexnet",), "frameworks": ("jax",), "workers": (0, 2)}
    request["image_folder"] = str(write_photos(folder))
    unreadable = {"=a/<script>\x1b[2J.jpg": "cut short"}
    files = {"count": 900, "tried": 50, "unreadable": unreadable, "passes": 0.1}
    run = write_seeds(tmp_path / "run", [], request=request, image_files=files)
    text = cli("report", run, "--format", "table").out
    assert text.startswith("The folder keeps the h100 busy with alexnet")
    assert f"1 of the 50 files that were tried in {folder}: =a/<script> [2J.jpg" in text
    assert "a/<script>" not in cli("report", run, "--format", "html").out
    cli("report", run, "--out", "cells.csv")
    assert ",=a/" not in (tmp_path / "cells.csv").read_text()
    assert [cell.setting.loader_workers for cell in api.load_report("cells.csv").cells] == [0, 2]
