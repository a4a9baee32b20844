"""A study's scripts, and where each runs."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from dlmarks.catalog.lookup import locate
from dlmarks.catalog.stack import Stack, load_stack, stack_of_image
from dlmarks.catalog.study import Study
from dlmarks.catalog.subject import Subject
from dlmarks.errors import DlmarksError
from dlmarks.kinds.script.subject import Program
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.request import Request
from dlmarks.planning.stack_choice import Choice, Skipped, misfit


def subjects(study: Study, folder: Path, quick: bool) -> list[Subject]:
    return [Program(s, (quick and s.quick_command) or s.command, folder) for s in study.scripts]


def cases(maker: CaseMaker, device: Device, choice: Choice) -> Iterator[Case]:
    counts = maker.threads(device)[: None if maker.request.threads else 1]
    for program in maker.subjects.of_type(Program):
        _require_runtime(program, maker.request)
        program.files()  # a listed file that is missing should be found before anything is built
        own = _stacks_for(program, device, choice.stacks)
        choice.skipped += own.skipped
        for stack, threads in product(own.stacks, counts):
            yield Case(device, stack, program, 1, threads=threads, task="script", step="script")


def _require_runtime(program: Program, request: Request) -> None:
    if request.runtime != "native":
        return
    fix = "use --runtime docker, apptainer or podman"
    if program.script.offline:
        raise DlmarksError(
            f"{program.name} runs only with the network off, so never natively", fix=fix
        )
    if program.script.image or (request.python and program.script.stacks):
        raise DlmarksError(f"{program.name} runs in an image of its own", fix=fix)


def _stacks_for(program: Program, device: Device, frameworks: Sequence[Stack]) -> Choice:
    script = program.script
    if script.image:
        return Choice([stack_of_image(script.image, program.folder)])
    if not script.stacks:
        return Choice(
            [s for s in frameworks if s.framework in (script.frameworks or [s.framework])]
        )
    offered = [load_stack(locate("stack", name, program.folder)) for name in script.stacks]
    # On a CPU, a stack with no CUDA is the smaller download.
    offered.sort(key=lambda stack: bool(stack.gpu) != device.is_gpu)
    if fitting := [stack for stack in offered if not misfit(stack, device)]:
        return Choice(fitting[:1])
    reason = f"no stack of {script.name} fits; {offered[0].name}: {misfit(offered[0], device)}"
    return Choice(skipped=[Skipped(offered[0].framework, device.name, reason)])
