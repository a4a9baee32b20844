"""A search for each network and setting, which starts at its largest planned batch."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.stack_choice import Choice


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    """The study's networks are planned for every kind, so it has none of its own."""
    return []


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    if not _is_wanted(maker, device):
        return
    stacks, threads = maker.stacks_for_study(choice), maker.threads(device)[0]
    for sweep in maker.subjects.sweeps:
        for case in maker.variants(device, stacks, sweep, max(sweep.batches), threads):
            if case.feed == maker.first_feed and maker.fits(replace(case, batch=1)):
                yield replace(case, task="largest-batch", training_steps=None, curve=None)


def _is_wanted(maker: CaseMaker, device: Device) -> bool:
    request = maker.request
    if request.largest_batch is not None:
        return request.largest_batch
    # Where it ends by filling the host's memory, it must be asked for.
    by_study = maker.study.largest_batch and device.is_gpu and not device.shares_host_memory
    return by_study and not (
        maker.quick or request.batches or request.tuned or request.image_folder
    )
