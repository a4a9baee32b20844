"""Turning a request into a plan."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

from dlmarks.catalog.framework import Wanted
from dlmarks.catalog.limits import MOST_CASES
from dlmarks.catalog.lookup import find_stack, locate
from dlmarks.catalog.own_image import OwnImage
from dlmarks.catalog.requirements import read_requirements
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import Study, Timing, load_study
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.python_environment import installed_stacks, stacks_in
from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import (
    Device,
    compared_device,
    cpu_device,
    find_device,
    short_name,
    with_assumed_driver,
)
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.request import Request
from dlmarks.planning.stack_choice import (
    Choice,
    Libraries,
    Preference,
    Skipped,
    assign_named,
    choose_in_images,
    choose_stacks,
)
from dlmarks.planning.subjects import Subjects, distinct, subjects_of

# A pilot of two has Cauchy's tails, with which averaging cells would gain nothing.
_SMALLEST_PILOT = 3


def _no_preference(_: Stack) -> bool:
    return False


def make_plan(request: Request, machine: Machine, prefer: Preference = _no_preference) -> Plan:
    request = request.checked()
    study_path = locate("study", request.study)
    study = load_study(study_path)
    if not request.python:
        added = read_requirements([*request.pip, *study.pip], study_path.parent)
        request = replace(request, pip=added)
    named_stacks = _named_stacks(request)
    devices = _devices(request, machine, named_stacks)
    found_no_gpu = not request.gpus and not machine.survey.gpus
    quick = request.quick or found_no_gpu
    subjects = subjects_of(request, study, study_path, quick)
    in_images = _stacks_in_images(request, named_stacks)
    # All that an image holds is run, as if each of its frameworks had been asked for.
    asked = request.frameworks or tuple(stack.framework for stack in in_images)
    maker = CaseMaker(
        replace(request, frameworks=asked), study, subjects, machine.cpu, quick, machine.survey.gpus
    )
    frameworks = _asked(request, study) or (() if named_stacks else _frameworks(study, subjects))
    choices = _stacks(
        request, () if in_images else frameworks, devices, named_stacks, machine, prefer
    )
    for device, choice in choices.items() if in_images else ():
        choice.extend(choose_in_images(in_images, request.frameworks, device))

    made = (case for device, choice in choices.items() for case in maker.main(device, choice))
    cases = list(islice(made, MOST_CASES + 1))
    if len(cases) > MOST_CASES:
        raise DlmarksError(
            f"a run can have at most {MOST_CASES:,} cases", fix="sweep fewer values in each run"
        )
    distinct([case.stack for case in cases], "stacks")
    if request.cpu_baseline and study.cpu_baseline and all(device.is_gpu for device in devices):
        used = distinct([case.stack for case in cases if case.traits.is_averaged], "stacks")
        cases += maker.baseline(cpu_device(machine), used)
    needs_sif = any(c.nodes > 1 or (c.stack.image or "").startswith("/") for c in cases)
    if request.runtime == "auto" and needs_sif:
        request = replace(request, runtime="apptainer")

    timing = _timing(request, study.quick if quick else study.timing, cases)
    skipped = (*(entry for choice in choices.values() for entry in choice.skipped), *maker.skipped)
    passed_over = tuple(entry for choice in choices.values() for entry in choice.passed_over)
    return Plan(request, study, study_path, quick, timing, tuple(cases), skipped, passed_over)


def _timing(request: Request, timing: Timing, cases: Sequence[Case]) -> Timing:
    changes: dict[str, float | None] = {}
    if seconds := request.sustain_s:
        # No warm-up, which would use up the burst that is to be seen.
        changes = {"step_s": seconds, "warmup_s": 0, "timeout_s": timing.timeout_s + seconds}
    processes = request.repeats or (1 if request.sustain_s else timing.processes)
    given = timing.model_fields_set
    if request.target_percent or request.budget_minutes:
        target = request.target_percent or timing.target_percent or Timing().target_percent
    elif (
        request.repeats
        or processes == 1
        or given & {"processes", "target_percent"} == {"processes"}
    ):
        target = None
    else:
        target = timing.target_percent
    if target:
        processes = max(processes, _SMALLEST_PILOT)
    if request.budget_minutes:
        sharing = sum(case.aims_at_target for case in cases)
        changes["case_budget_s"] = 60 * request.budget_minutes / max(sharing, 1)
    return timing.model_copy(update=changes | {"processes": processes, "target_percent": target})


def _asked(request: Request, study: Study) -> tuple[str, ...]:
    """A framework named with no version means the study's versions of it, if it has any."""
    asked: list[str] = []
    for name in request.frameworks:
        asked += [entry for entry in study.frameworks if Wanted.parse(entry).name == name] or [name]
    return tuple(dict.fromkeys(asked))


def _frameworks(study: Study, subjects: Subjects) -> tuple[str, ...]:
    """Those whose containers the study needs."""
    everything = [*(sweep.network for sweep in subjects.sweeps), *subjects.others]
    return tuple(dict.fromkeys(f for s in everything for f in s.frameworks(study.frameworks)))


def _named_stacks(request: Request) -> list[Stack]:
    return distinct([find_stack(name) for name in request.stacks], "stacks")


def _stacks_in_images(request: Request, named: Sequence[Stack]) -> list[Stack]:
    assert len(request.surveys) == len(request.images), "images are surveyed before planning"
    images = [OwnImage.model_validate(survey) for survey in request.surveys]
    return stacks_in(images, taken=[stack.name for stack in named])


def _devices(request: Request, machine: Machine, named_stacks: Sequence[Stack]) -> list[Device]:
    names = request.gpus
    if not names:
        only_cpu_stacks = named_stacks and not any(stack.gpu for stack in named_stacks)
        gpus = machine.survey.gpus
        wants_gpu = request.images or not only_cpu_stacks
        names = (short_name(gpus[0]) if gpus and wants_gpu else CPU,)
    devices = [find_device(name, request.driver, machine) for name in names]
    return list({device.name: device for device in devices}.values())


def _stacks(
    request: Request,
    wanted: Sequence[str],
    devices: Sequence[Device],
    named: Sequence[Stack],
    machine: Machine,
    prefer: Preference,
) -> dict[Device, Choice]:
    """The named stacks, and those for each wanted framework that they leave uncovered."""
    others = [compared_device(name, machine) for name in request.common_with]
    if others:
        own = [device for device in devices if device.is_gpu]
        # Where their drivers are assumed here, this one's is assumed there.
        is_assumed = any(other.driver_is_assumed for other in others)
        others += [*own, *(map(with_assumed_driver, own) if is_assumed else ())]
        # Each machine must make the same choice, whatever it happens to have built.
        prefer = _no_preference
    versions = product(request.cuda or [None], request.cudnn or [None])
    sweep = [Libraries(*pair) for pair in dict.fromkeys(versions)]
    for stack in named:
        if all(libraries.misfit(stack) for libraries in sweep):
            raise DlmarksError(
                f"{stack.name} is not what --cuda or --cudnn asks for: {sweep[0].misfit(stack)}"
            )
    choices = {d: Choice(stacks) for d, stacks in assign_named(named, devices, others).items()}
    installed = installed_stacks(request.python) if request.python else []
    for (device, choice), framework in product(choices.items(), wanted):
        entry = Wanted.parse(framework)
        if any(s in named and entry.is_met_by(s.framework, s.version) for s in choice.stacks):
            continue
        if not request.python:
            choice.extend(choose_stacks(framework, device, prefer, sweep, others))
        elif found := [s for s in installed if entry.is_met_by(s.framework, s.version)]:
            choice.extend(Choice(found))
        else:
            what = f"version {entry.version}" if entry.version else "it"
            reason = f"{what} is not installed for {request.python}"
            choice.skipped.append(Skipped(entry.name, device.name, reason))
    return choices
