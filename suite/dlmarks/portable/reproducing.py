"""A stored run's plan, made again from nothing but what its folder holds."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pydantic

from dlmarks.catalog.graph import load_network
from dlmarks.catalog.model import kept_model, names_a_model
from dlmarks.catalog.own_image import OwnImage
from dlmarks.catalog.stack import Stack, load_stack, stack_of_image
from dlmarks.catalog.study import Study, load_study
from dlmarks.catalog.subject import Subject
from dlmarks.dimensions import dimensions_of
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.python_environment import installed_stacks, stack_in
from dlmarks.home import Home
from dlmarks.images.base import BOOTSTRAP, REGISTRY
from dlmarks.planning.devices import Device, find_device
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.ranks import layouts_for
from dlmarks.planning.request import Request
from dlmarks.planning.settings import lack_of
from dlmarks.planning.stack_choice import Skipped, misfit
from dlmarks.planning.subjects import other_subjects
from dlmarks.progress import Progress
from dlmarks.report.cells.cell import Source
from dlmarks.results.records import Manifest, PlannedCase
from dlmarks.results.run_folder import RunFolder
from dlmarks.results.submission import SubmittedRun, decisive_cases
from dlmarks.runtimes.registry import open_runtime

Recorded = tuple[PlannedCase, RunFolder]


def recorded_plan(
    run: Path, machine: Machine, scratch: Path, runtime: str | None, base: str | None
) -> tuple[Plan, Manifest]:
    """`scratch` gets a copy of the run's scripts, which may write where they start."""
    manifest, recorded = _recorded(run)
    if not recorded:
        raise DlmarksError(f"{run} has no cases to repeat")
    inputs, method, first = run.resolve() / "inputs", manifest.method, recorded[0][0].key
    request = Request(
        runtime=runtime or first.runtime,
        python=method.get("python"),
        base=base or _base_of(recorded),
        pip=tuple(method.get("pip", ())),
        label=first.label,
        sustain_s=method.get("sustain_s"),
        image_folder=method.get("image_folder"),
    ).checked()
    study = load_study(inputs / "study.yaml").model_copy(update={"name": manifest.study})
    budgets = {name: method[name] for name in ("warmup_s", "step_s", "forward_s")}
    budgets |= {"target_percent": method.get("target_percent")}
    budgets |= {name: method[name] for name in method.keys() & {"case_budget_s"}}
    timing = study.quick if manifest.quick else study.timing
    longer = {"timeout_s": timing.timeout_s + (request.sustain_s or 0)}
    timing = timing.model_copy(update=budgets | longer | {"processes": manifest.processes})
    subjects = _subjects(study, inputs, scratch, manifest)
    stacks = {c.key.stack: _stack(c, folder, inputs, request) for c, folder in recorded}
    devices = {
        name: find_device(name, None, machine) for name in {c.key.device for c, _ in recorded}
    }
    cases = tuple(_case(case, devices, stacks, subjects, machine, study) for case, _ in recorded)
    skipped = tuple(Skipped(s.framework, s.device, s.reason) for s in manifest.skipped)
    plan = Plan(request, study, inputs / "study.yaml", manifest.quick, timing, cases, skipped)
    return replace(plan, is_fixed=True, kept_inputs=inputs), manifest


def _recorded(run: Path) -> tuple[Manifest, list[Recorded]]:
    submitted = SubmittedRun(run)
    if not submitted.exists:
        manifest = RunFolder(run).read_manifest()
        return manifest, [(case, RunFolder(run)) for case in manifest.cases]
    return submitted.read().plan, list(_once_each(submitted))


def _once_each(run: SubmittedRun) -> Iterator[Recorded]:
    """Of a fleet check, what one of its GPUs or nodes did."""
    seen = set()
    for task in range(len(run.read().tasks)):
        for part, key, _ in decisive_cases(run.parts(task)):
            anywhere = key.model_copy(update={"host": "", "label": None}).id
            if anywhere not in seen:
                seen.add(anywhere)
                yield next(case for case in part.manifest.cases if case.key == key), part.folder


def _base_of(recorded: list[Recorded]) -> str | None:
    """As --base names it. The default needs no name, and of a file only the hash is known."""
    records = (r for case, folder in recorded for r in folder.history(case.key).latest.values())
    origin = next((record.provenance for record in records if record.provenance.base), None)
    if not origin or not origin.base or origin.base.startswith("archive:"):
        return None
    if origin.base == BOOTSTRAP.identity:
        return "bootstrap"
    if origin.base_digest:
        return f"{origin.base.partition('@')[0]}@{origin.base_digest}"
    return None if origin.base == REGISTRY.identity else origin.base


def counterpart(old: Source, host: str) -> Source:
    """Of a fleet check, the one unit to compare a repeat with: this host's, if it has one."""
    alone = [cell for cell in old.cells if not cell.setting.is_loaded]
    if not (old.fleet and alone):
        return old
    first = next((cell for cell in alone if cell.setting.host == host), alone[0]).setting
    own = (c for c in alone if (c.setting.host, c.setting.card) == (first.host, first.card))
    return replace(old, cells=[replace(c, setting=replace(c.setting, card=None)) for c in own])


def _subjects(study: Study, inputs: Path, scratch: Path, manifest: Manifest) -> dict[str, Subject]:
    folder = scratch / "scripts"
    if (inputs / "scripts").is_dir():
        shutil.copytree(inputs / "scripts", folder)
    folder.mkdir(exist_ok=True)
    found: list[Subject] = [
        *map(load_network, sorted(inputs.glob("networks/*.yaml"))),
        *(kept_model(n.name, inputs) for n in manifest.networks if names_a_model(n.name)),
        *other_subjects(study, folder, manifest.quick),
    ]
    return {subject.name: subject for subject in found}


def _stack(case: PlannedCase, folder: RunFolder, inputs: Path, request: Request) -> Stack:
    name, path = case.key.stack, inputs / "stacks" / f"{case.key.stack}.yaml"
    if path.exists() and path.with_suffix(".lock").exists():
        return load_stack(path)
    if (survey := inputs / "images" / f"{name}.json").exists():
        manifest = folder.read_manifest()
        framework = next(stack.framework for stack in manifest.stacks if stack.name == name)
        return stack_in(_own_image(survey), framework, name)
    if request.python:
        for stack in installed_stacks(request.python):
            if stack.name == name:
                return stack
        raise DlmarksError(f"{request.python} no longer has {name}, and a run keeps no copy of it")
    records = list(folder.history(case.key).latest.values())
    if case.key.traits.is_users_own and records and not records[0].provenance.lock_hash:
        return stack_of_image(records[0].provenance.image, inputs).model_copy(update={"name": name})
    raise DlmarksError(f"{inputs} lacks the stack file or the lock of {name}")


def _own_image(path: Path) -> OwnImage:
    try:
        return OwnImage.model_validate_json(path.read_bytes())
    except pydantic.ValidationError as error:
        raise DlmarksError(f"{path} is damaged", cause=error.errors()[0]["msg"]) from error


def with_images_moved(plan: Plan, names: Sequence[str], home: Home, progress: Progress) -> Plan:
    """Each of `names` stands for the image of the run's that has the same id."""
    runtime, moved = open_runtime(plan.request.runtime, home, progress), {}
    for place in (stack_of_image(name, Path()) for name in names):
        found = runtime.adopt(place, str(place.image))
        own = [(s, s.survey) for s in plan.stacks if s.survey and s.survey.id == found.id]
        if not own:
            raise DlmarksError(
                f"{place.image} is none of the run's images",
                fix="time it with `dlmarks run --image`, and then use `dlmarks compare`",
            )
        for stack, survey in own:
            moved[stack.name] = stack.within(survey.model_copy(update={"reference": place.image}))
    cases = (replace(case, stack=moved.get(case.stack.name, case.stack)) for case in plan.cases)
    return replace(plan, cases=tuple(cases))


def _case(
    case: PlannedCase,
    devices: dict[str, Device],
    stacks: dict[str, Stack],
    subjects: dict[str, Subject],
    machine: Machine,
    study: Study,
) -> Case:
    key = case.key
    device, stack = devices[key.device], stacks[key.stack]
    if key.network not in subjects:
        raise DlmarksError(f"the run's inputs lack {key.network}")
    if stack.is_locked and (reason := misfit(stack, device)):
        raise DlmarksError(f"{stack.name} cannot run on this {device.name}: {reason}")
    if lack := lack_of(key.precision, key.mode, stack, device):
        raise DlmarksError(f"{stack.name} cannot repeat its case on this {device.name}: {lack}")
    if (needed := (key.threads or 0) * key.ranks // key.nodes) > machine.cpu.max_threads:
        raise DlmarksError(
            f"the run had {needed} threads, and this process has {machine.cpu.max_threads}",
            fix="ask for as many cores as it had",
        )
    spread = Request(ranks=(key.ranks,), nodes=key.nodes)
    (layout,) = layouts_for(device, spread, study, machine.survey.gpus)
    return Case(
        *(device, stack, subjects[key.network], key.batch),
        **dimensions_of(key),
        is_baseline=case.baseline,
        training_steps=case.training_steps,
        curve=case.curve,
        gpus=layout.gpus,
    )
