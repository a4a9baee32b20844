"""A case for each network, batch and setting."""

from collections.abc import Iterator
from pathlib import Path

from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.ranks import layouts_for
from dlmarks.planning.stack_choice import Choice


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    """The study's networks are planned for every kind, so it has none of its own."""
    return []


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    if maker.request.image_folder:  # whose cases time the synthetic step too
        return iter(())
    layouts = layouts_for(device, maker.request, maker.study, maker.gpus)
    return maker.swept(device, maker.stacks_for_study(choice), layouts)
