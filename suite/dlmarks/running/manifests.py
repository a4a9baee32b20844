"""Describing a plan as a manifest, and telling whether a stored one is the same request."""

import platform
import uuid
from dataclasses import asdict

from dlmarks.catalog.decoder_costs import values_read
from dlmarks.catalog.graph import SEED
from dlmarks.catalog.subject import Subject
from dlmarks.dimensions import dimensions_of
from dlmarks.files import write_atomically
from dlmarks.hardware.machine import Machine
from dlmarks.images.recipe import render
from dlmarks.launching.jobs import timing_budgets
from dlmarks.planning.document import stack_summary
from dlmarks.planning.plan import Case, Plan
from dlmarks.program import program_version
from dlmarks.results import records
from dlmarks.results.records import CaseKey, Manifest, now
from dlmarks.results.run_folder import RunFolder


def case_key(case: Case, plan: Plan, machine: Machine, runtime: str) -> CaseKey:
    return CaseKey(
        host=machine.host,
        device=case.device.name,
        runtime=runtime,
        stack=case.stack.name,
        network=case.network.name,
        batch=case.batch,
        label=plan.request.label,
        **dimensions_of(case),
    )


def describe_run(
    plan: Plan,
    machine: Machine,
    runtime: str,
    *,
    command: str,
    worker_hash: str,
    time_mismatches: bool,
    unit: str | None = None,
) -> Manifest:
    python = plan.request.python
    return Manifest(
        id=uuid.uuid4().hex,
        created=now(),
        dlmarks_version=program_version(),
        command=command,
        study=plan.study.name,
        quick=plan.quick,
        processes=plan.timing.processes,
        method={
            **timing_budgets(plan.timing),
            "target_percent": plan.timing.target_percent,
            "case_budget_s": plan.timing.case_budget_s,
            "seed": SEED,
            "time_mismatches": time_mismatches,
            "python": python,
            "pip": list(plan.request.pip),
            "sustain_s": plan.request.sustain_s,
            "image_folder": plan.request.image_folder,
        },
        worker_hash=worker_hash,
        unit=unit,
        host=records.HostInfo(
            name=machine.host,
            cpu=machine.cpu.model,
            allowed_cores=machine.cpu.allowed_cores,
            node_cores=machine.cpu.node_cores,
            system=platform.platform(),
            gpus=len(machine.survey.gpus) or None,
        ),
        devices=[
            records.DeviceInfo(
                name=device.name,
                model=device.model or device.name,
                capability=device.capability,
                driver=machine.survey.driver if device.is_gpu else None,
                memory=device.memory,
            )
            for device in plan.devices
        ],
        stacks=[
            records.StackInfo(
                **stack_summary(stack),
                recipe_hash=render(stack, None).digest if stack.is_locked else None,
            )
            for stack in plan.stacks
        ],
        networks=list(map(_subject_info, plan.subjects)),
        cases=[
            records.PlannedCase(
                key=case_key(case, plan, machine, runtime),
                baseline=case.is_baseline,
                training_steps=case.training_steps,
                curve=case.curve,
                **_own_counts(case),
            )
            for case in plan.cases
        ],
        skipped=[records.SkippedFramework(**asdict(skipped)) for skipped in plan.skipped],
    )


def _own_counts(case: Case) -> dict[str, int | None]:
    if not (case.graph and case.sequence):
        return {}
    read = values_read(case.graph, case.batch) if case.step == "decode" else None
    return {"macs": case.facts.macs, "tokens": case.facts.tokens, "values_read": read}


def _subject_info(subject: Subject) -> records.NetworkInfo:
    return records.NetworkInfo(
        name=subject.name,
        title=subject.title,
        graph_hash=subject.fingerprint(),
        **subject.facts._asdict(),
    )


def keep_inputs(plan: Plan, folder: RunFolder) -> None:
    """So that the run still says what it was after the recipes have moved on."""
    folder.keep_input("study.yaml", plan.study_path)
    for subject in plan.subjects:
        for name, path in subject.files().items():
            folder.keep_input(name, path)
    for stack in (stack for stack in plan.stacks if stack.is_locked):
        folder.keep_input(f"stacks/{stack.name}.yaml", stack.path)
        folder.keep_input(f"stacks/{stack.name}.lock", stack.lock_path)
    for stack in plan.stacks:
        path = folder.inputs / "images" / f"{stack.name}.json"
        if stack.survey and not path.exists():
            write_atomically(path, stack.survey.model_dump_json(indent=1) + "\n")


def differences(stored: Manifest, wanted: Manifest) -> list[str]:
    old, new = _identity(stored), _identity(wanted)
    found = [
        f"{name}: was {old[name]}, is now {new[name]}"
        for name in old
        if name in new and old[name] != new[name]
    ]
    same_cases = {case.key.id for case in stored.cases} == {case.key.id for case in wanted.cases}
    return found or ([] if same_cases else ["the cases are combined in another way"])


def _identity(manifest: Manifest) -> dict[str, object]:
    keys = [case.key.model_dump() for case in manifest.cases]
    return {
        "study": manifest.study,
        "quick": manifest.quick,
        "processes": manifest.processes,
        # A run may be resumed with a larger budget, and its packages are among its definitions.
        **{k: value for k, value in manifest.method.items() if k not in ("case_budget_s", "pip")},
        **{
            field: ", ".join(sorted({str(key[field]) for key in keys}))
            for field in CaseKey.model_fields
        },
        **{f"model of {device.name}": device.model for device in manifest.devices},
        **{f"driver of {device.name}": device.driver for device in manifest.devices},
        **definitions(manifest),
    }


def definitions(manifest: Manifest) -> dict[str, str]:
    """What must not change between the parts of one run, whichever machines they are on."""
    return {
        **{f"recipe of {s.name}": (s.recipe_hash or s.version or "")[:12] for s in manifest.stacks},
        **{f"image of {s.name}": s.image_id[:19] for s in manifest.stacks if s.image_id},
        **{
            f"definition of {network.name}": network.graph_hash[:12]
            for network in manifest.networks
        },
        "list of added packages": ", ".join(manifest.method.get("pip", ())) or "empty",
        "worker": manifest.worker_hash[:12],
    }
