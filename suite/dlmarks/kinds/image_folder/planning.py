"""With --image-folder, a case for each network that takes images and each number of workers."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from dlmarks.catalog.graph import Network
from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.errors import DlmarksError
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.real_data import fed_cases
from dlmarks.planning.stack_choice import Choice, Skipped
from dlmarks.worker.data.listing import SUFFIXES, class_folders, images_below

_MOST_SWEPT_WORKERS = 32


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    """The study's networks are planned for every kind, so it has none of its own."""
    return []


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    if not (folder := maker.request.image_folder):
        return
    _require_images(folder)
    if not maker.subjects.sweeps:
        raise DlmarksError(
            f"the study {maker.study.name} times no network that --image-folder could feed",
            fix="drop --study, and name one with --network",
        )
    for sweep in maker.subjects.sweeps:
        network, found = sweep.network, list(fed_cases(maker, device, choice, sweep))
        if isinstance(network, Network) and not _takes_images(network):
            reason = f"{network.name} does not take grey or colour images and give each a class"
            maker.skipped.update(
                {Skipped(c.stack.framework, device.name, reason): None for c in found}
            )
            continue
        for case, workers in product(found, _worker_counts(maker)):
            yield replace(case, task="image-folder", loader_workers=workers)


def _takes_images(network: Network) -> bool:
    is_image = len(network.input) == 3 and network.input[0] in (1, 3)
    return is_image and "labels" not in network.graph()


def _worker_counts(maker: CaseMaker) -> list[int]:
    if maker.request.workers:
        return list(dict.fromkeys(maker.request.workers))
    most = min(maker.cpu.default_threads, _MOST_SWEPT_WORKERS)
    doubling = [1] if maker.quick else [2**n for n in range(most.bit_length())]
    return list(dict.fromkeys([*doubling, most]))


def _require_images(folder: str) -> None:
    """It stops at the first image, since a folder may hold millions."""
    try:
        classes = class_folders(folder)
    except OSError as error:
        raise DlmarksError(f"cannot read {folder}: {os.strerror(error.errno or 0)}") from None
    if not any(True for name in classes for _ in images_below(folder, name, {})):
        raise DlmarksError(
            f"{folder} has no folder with images in it",
            cause=f"images are known by their endings: {', '.join(SUFFIXES)}",
            fix="give the folder above the classes' folders, as in FOLDER/cats/1.jpg",
        )
