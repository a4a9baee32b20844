"""A case for each of a study's trainings, in each framework and setting."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.errors import DlmarksError
from dlmarks.kinds.accuracy.subject import Training, training_of
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.real_data import fed_cases
from dlmarks.planning.stack_choice import Choice
from dlmarks.planning.subjects import Sweep

_STEP = "forward-backward-update"


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    return [training_of(entry, folder, quick) for entry in study.trainings]


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    request, trainings = maker.request, maker.subjects.of_type(Training)
    if request.data and not trainings:
        raise DlmarksError(
            "--data names a copy of a data set, and nothing here trains on one",
            fix="add --study accuracy; or, to feed a network with your own images, use "
            "--image-folder",
        )
    if request.workers and not (trainings or request.image_folder):
        raise DlmarksError(
            "--workers counts those of a loader, and synthetic data has none",
            fix="add --image-folder or --study accuracy",
        )
    if trainings and _STEP not in request.sweeps.get("step", [_STEP]):
        raise DlmarksError(f"a training's step is {_STEP}", fix="drop --step")
    if trainings and request.sweeps.get("sequence"):
        raise DlmarksError("a training keeps its network's length", fix="drop --sequence")
    if trainings and request.sustain_s and not maker.subjects.sweeps:
        raise DlmarksError("a training lasts as long as its schedule", fix="drop --sustain")
    for training in trainings:
        network = training.network
        sweep = Sweep(network, tuple(dict.fromkeys(request.batches or [network.batch])), None)
        found = list(fed_cases(maker, device, choice, sweep))
        for case, workers in product(found, dict.fromkeys(request.workers) or [None]):
            if (case.step, case.sequence) == (found[0].step, found[0].sequence):
                steps = len(training.rates()) * training.steps_per_epoch(case.batch)
                own = replace(case, network=training, task="accuracy", step=_STEP, sequence=None)
                yield replace(own, loader_workers=workers, training_steps=steps)
