"""Four copies for each of a study's sizes, in each framework."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.kinds.transfer.subject import Transfer, transfers_of
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.stack_choice import Choice


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    return [transfer for size in dict.fromkeys(study.transfers) for transfer in transfers_of(size)]


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    threads = maker.threads(device)[0]
    for transfer, stack in product(
        maker.subjects.of_type(Transfer), maker.stacks_for_study(choice)
    ):
        yield Case(device, stack, transfer, 1, threads=threads, task="transfer", step="copy")
