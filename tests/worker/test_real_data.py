"""Real frameworks and their own loaders, on small data in the real formats."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import small_data
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.kinds.accuracy.measuring import training_task
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.datasets import ensure_datasets, folder_of
from dlmarks.provisioning.provisioner import Provisioner
from dlmarks.report.cells.real_data import real_data_of
from dlmarks.results.records import Record
from dlmarks.running.manifests import case_key
from many_jobs import references_of
from small_data import training
from stored_runs import record
from support import FRAMEWORKS, TESTS

pytestmark = pytest.mark.frameworks
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)

AUGMENTED = {
    "pixels": "per-image",
    "augment": {"flip": True, "brightness": 63, "contrast": 0.8},
    "weight_average": 0.8,
    "decay": {"factor": 0.5, "after_epochs": 2},
    "weights": {"*.bias": {"mean": 0.1}},
    "tests_per_epoch": 2,
    "epochs": 3,
    "target": {"accuracy": 0.6},
}
TRAININGS = [
    training("plain", leave_out=16),
    training("augmented", "colour", "cifar", **AUGMENTED),
    training("text", "words", "text"),
    training("shuffled-labels", dataset="shuffled"),
    training("rate-zero", rate=0),
    training("diverging", "colour", "cifar", rate=1e38),
]


@pytest.fixture(scope="module")
def answers_of(tmp_path_factory):
    """Each framework's answers, from one process."""
    folder, machine = tmp_path_factory.mktemp("data"), detect_machine()
    study, photos = small_data.write_study(folder, *TRAININGS), folder / "photos"
    request = Request(str(study), ("cpu",), runtime="native", threads=(1,), data=str(folder))
    plan, data_home = make_plan(request, machine), Home(folder / "home")
    ensure_datasets(plan, data_home, Progress())
    references = references_of(plan.networks)
    small_data.write_photos(photos)

    def job_of(case, process=1):
        job = measuring_job(case, references[case.graph.name], plan.timing, machine.cpu)
        data = {"data": str(folder_of(case.network.dataset, data_home))}
        return job | training_task(case, process, machine.cpu) | data

    @cache
    def run(framework):
        cases = {c.network.name: c for c in plan.cases if c.stack.framework == framework}
        jobs = {name: job_of(case) for name, case in cases.items()}
        jobs["workers"] = job_of(replace(cases["augmented"], loader_workers=2))
        jobs["second seed"] = job_of(cases["plain"], process=2)
        jobs["slowed"] = jobs["plain"] | {"slow": "decoding"}
        fed = jobs["augmented"] | {"task": "image_folder", "data": str(photos)}
        jobs["photos"] = fed | {"loader": {"workers": 2}}
        jobs |= {f"slow {what}": fed | {"slow": what} for what in ("disk", "decoding")}
        case = replace(cases["plain"], task="image-folder")
        provision = Provisioner(machine, Home.from_environment(), Progress()).provide(
            replace(plan, cases=(case,), is_fixed=True)
        )
        script = (TESTS / "in_image/fed_jobs.py").read_text()
        worker = Worker({**Worker.shipped().files, "__main__.py": script})
        place = (provision.store.runtime, provision.image_of(case), worker)
        outcome = run_job(*place, jobs, timeout_s=900)
        assert outcome.answer["status"] == "verified", outcome.output.text()
        blank = record(case_key(case, plan, machine, "native"), 1, 1).model_dump()
        for answer in (answers := outcome.answer["answers"]).values():
            assert answer["status"] == "verified", answer["reason"]
            stored = {key: answer[key] for key in answer.keys() & Record.model_fields.keys()}
            answer["cell"] = real_data_of([Record(**blank | stored | {"verification": None})], "")
        return answers

    return run


def losses(answer):
    return [test["loss"] for test in answer["learning"]["tests"]]


def samples(batches):
    """As the bytes that they were made from."""
    images = np.concatenate([inputs for inputs, _ in batches])
    return [image.tobytes() for image in np.rint(127.5 * images + 127.5).astype(np.uint8)]


@each_framework
@pytest.mark.parametrize("name", ["plain", "augmented", "text"])
def test_it_learns_and_has_a_time(answers_of, framework, name):
    answer = answers_of(framework)[name]
    assert answer["cell"].seconds_to_target > 0
    assert "compiles again while it trains" not in answer["extra_work"]


@pytest.mark.parametrize("framework", FRAMEWORKS[1:])
@pytest.mark.parametrize("name", ["plain", "augmented", "text"])
def test_frameworks_get_the_same_batches_and_weights_and_so_the_same_losses(
    answers_of, framework, name
):
    ours, theirs = answers_of(framework)[name], answers_of("pytorch")[name]
    for use in ("trained", "tested"):
        for (inputs, labels), expected in zip(ours[use], theirs[use], strict=True):
            assert np.allclose(inputs, expected[0], atol=1e-4)
            assert labels == expected[1]
    assert losses(ours) == pytest.approx(losses(theirs), rel=0.01)


@each_framework
def test_workers_change_nothing_and_a_seed_changes_order_and_result(answers_of, framework):
    answers = answers_of(framework)
    assert losses(answers["workers"]) == pytest.approx(losses(answers["augmented"]), rel=1e-4)
    assert answers["second seed"]["trained"] != answers["plain"]["trained"]
    assert losses(answers["second seed"]) != pytest.approx(losses(answers["plain"]), rel=0.01)


@each_framework
def test_each_epoch_trains_on_every_training_sample_once_and_on_no_other(answers_of, framework):
    answer = answers_of(framework)["plain"]
    train, test = (
        [image.tobytes() for image in small_data.pictures(seed, count, 1)[0]]
        for seed, count in enumerate((small_data.TRAIN, small_data.TEST))
    )
    first, second = samples(answer["trained"][:15]), samples(answer["trained"][15:])
    assert sorted(first) == sorted(second) == sorted(train[16:])
    assert first != second
    assert set(samples(answer["tested"])) == set(test)
    assert set(test).isdisjoint(first)


@each_framework
@pytest.mark.parametrize("name", ["shuffled-labels", "rate-zero"])
def test_what_cannot_learn_misses_its_target_and_has_no_time(answers_of, framework, name):
    cell = answers_of(framework)[name]["cell"]
    assert (cell.seeds_on_target, cell.seconds_to_target) == (0, None)
    assert cell.accuracy < 0.7


@each_framework
def test_a_training_that_diverges_stops_and_has_no_score(answers_of, framework):
    answer = answers_of(framework)["diverging"]
    assert (losses(answer), answer["cell"].accuracy) == ([None], None)


@each_framework
@pytest.mark.parametrize(
    ("name", "limit"), [("slowed", "cpu"), ("slow decoding", "cpu"), ("slow disk", "disk")]
)
def test_a_slowed_loader_is_the_limit(answers_of, framework, name, limit):
    cell = answers_of(framework)[name]["cell"]
    assert (cell.limited_by, cell.data_wait_share > 0.5) == (limit, True)


@each_framework
def test_unreadable_files_are_counted_and_named_and_stop_nothing(answers_of, framework):
    answer = answers_of(framework)["photos"]
    files = answer["image_files"]
    assert (files["count"], files["tried"]) == (44, 44)
    assert list(files["unreadable"]) == small_data.UNREADABLE
    assert {np.shape(inputs) for inputs, _ in answer["trained"]} == {(16, 6, 6, 3)}
    assert {label for _, labels in answer["trained"] for label in labels} == {0, 1}
