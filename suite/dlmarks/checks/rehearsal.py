"""Rehearsing a plan's GPU cases in their images, on a machine that needs no GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dlmarks.checks.audit import libraries_job
from dlmarks.diagnosis import diagnose
from dlmarks.dimensions import TRAINING_STEPS
from dlmarks.hardware.cpu import Cpu
from dlmarks.launching.jobs import BRIEF, network_job
from dlmarks.launching.worker_process import Answer, Worker, run_job
from dlmarks.planning.document import text_table
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.settings import TUNED, lack_of, precisions_in
from dlmarks.progress import count_of, format_bytes
from dlmarks.provisioning.provisioner import Provision
from dlmarks.worker.nvidia.libraries import LoadingJob
from dlmarks.worker.tasks.rehearse import RehearsalJob

_TIMEOUT_S = 1800
# Beyond this share of the memory, CUDA's context and cuDNN's workspaces may not fit beside a step.
_TIGHT = 0.85
_STAGES = {
    "nothing": "the worker did not start",
    "started": "the worker started in the image",
    "libraries": "NVIDIA's libraries loaded",
    "traced": "the step was traced with the GPU's settings, at its full batch",
    "kernels": "the step was traced, and this build has a GPU kernel for each operation",
    "compiled": "the step was compiled to machine code for this GPU",
}


@dataclass(frozen=True)
class Rehearsed:
    case: Case
    reached: str
    status: str
    # What one GPU must hold, apart from CUDA's context and the libraries' workspaces.
    device_bytes: int | None
    # The card's, if that is known.
    device_memory: int | None
    options: dict[str, str | bool]
    notes: tuple[str, ...]
    reason: str | None = None
    cause: str | None = None
    fix: str | None = None
    log: str | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def subject(self) -> str:
        case = self.case
        words = [case.network.name, case.precision if case.precision != "fp32" else None]
        words += [case.mode if case.mode != "standard" else None]
        words += [case.step if case.step not in TRAINING_STEPS else None]
        words += [f"{case.sequence} tokens" if case.sequence else None]
        words += [f"{case.ranks} ranks" if case.ranks > 1 else None]
        return " ".join(filter(None, words))


def rehearse(provision: Provision, cpu: Cpu) -> Iterator[Rehearsed]:
    runtime, worker, cases = provision.store.runtime, Worker.shipped(), _cases(provision.plan)
    with runtime.progress.task(f"Rehearsing {count_of(len(cases), 'case')}", len(cases)) as task:
        for case in cases:
            task.describe(case.describe())
            image = provision.images[case.stack.name]
            job = rehearsal_job(case, libraries_job(image, cpu), cpu)
            outcome = run_job(runtime, image, worker, job, timeout_s=_TIMEOUT_S)
            found = _judged(case, outcome.answer)
            if outcome.answer["status"] != "verified" and not found.fix:
                log = runtime.home.log(f"rehearse-{case.describe().replace(' ', '-')}")
                log.write_text(outcome.output.text(), encoding="utf-8")
                fault = diagnose(found.reason or "")
                found = replace(found, log=str(log))
                found = replace(found, cause=fault.cause, fix=fault.fix) if fault else found
            task.advance(1)
            line = f"  {case.describe()}: {found.status}, reached {found.reached}"
            runtime.progress.finished_step(task, line)
            yield found


def rehearsal_job(case: Case, loading: LoadingJob, cpu: Cpu) -> LoadingJob:
    """Of one rank's share. A copy has nothing to rehearse but its libraries."""
    if not case.graph:
        return loading
    share = replace(case, batch=-(-case.batch // case.ranks), ranks=1, nodes=1, sharding="none")
    step = network_job(loading["task"], share, BRIEF, cpu)
    job: RehearsalJob = {**loading, **step, "device_memory": case.device.memory}
    return job


def _cases(plan: Plan) -> list[Case]:
    """Each different step once. A search stands for the batch or the settings that it starts at."""
    found: dict[object, Case] = {}
    for case in plan.cases:
        if not case.device.is_gpu or case.traits.is_users_own:
            continue
        mode = "standard" if case.mode == TUNED else case.mode
        task = Case.task if case.traits.is_search else case.task
        for precision in precisions_in(case.precision):
            if not lack_of(precision, mode, case.stack, case.device):
                own = replace(case, precision=precision, mode=mode, task=task, feed="resident")
                found.setdefault(own.describe(), own)
    return list(found.values())


def _judged(case: Case, answer: Answer) -> Rehearsed:
    need, memory = answer.get("device_bytes"), case.device.memory
    notes = list(answer.get("notes", ()))
    notes += ["only one rank's share was rehearsed, with no all-reduce"] if case.ranks > 1 else []
    notes += ["only the libraries were loaded, not the model"] if case.model else []
    if case.sharding != "none":
        need = None  # what was traced holds all the weights
        notes.append("it was rehearsed without its sharding, so its memory is not known")
    reason, fix = answer.get("reason"), None
    if need and memory and case.graph:
        usable = answer.get("usable_share", 1) * memory
        if need > usable:
            reason = (
                f"a batch of {case.batch} needs {format_bytes(need)}, and "
                f"{case.stack.family.title} can have {format_bytes(int(usable))} of this GPU"
            )
            fix = "give a smaller --batch, or name a model with more memory (`dlmarks list gpus`)"
        elif need > _TIGHT * usable:
            notes.append("it fits so narrowly that cuDNN's workspaces may not")
    return Rehearsed(
        case,
        reached=answer.get("reached", "nothing"),
        status="failed" if reason else "ok",
        device_bytes=need,
        device_memory=memory,
        options=answer.get("options", {}),
        notes=tuple(notes),
        reason=reason,
        fix=fix,
    )


def rehearsal_text(rehearsed: Sequence[Rehearsed]) -> str:
    if not rehearsed:
        return "There is nothing to rehearse: the study has only scripts."
    parts = []
    for device, memory in dict.fromkeys((r.case.device.name, r.device_memory) for r in rehearsed):
        rows = [
            [
                *("ok" if r.ok else "FAIL", r.case.stack.name, r.subject, r.reached, r.case.batch),
                format_bytes(r.device_bytes) if r.device_bytes else None,
            ]
            for r in rehearsed
            if r.case.device.name == device
        ]
        size = f"which has {format_bytes(memory)}" if memory else "whose memory is unknown"
        table = text_table(rows, ["", "stack", "case", "reached", "batch", "needs"], numbers=2)
        parts.append(f"Rehearsal for the {device}, {size}\n{table}")
    reached = {r.reached for r in rehearsed}
    legend = [f"{stage}: {text}." for stage, text in _STAGES.items() if stage in reached]
    if any(r.case.stack.framework == "pytorch" for r in rehearsed):
        legend += [
            "PyTorch is traced on its CPU path, so its GPU attention and LSTMs are not seen."
        ]
    legend += ["needs: without CUDA's context and cuDNN's workspaces."]
    parts += ["\n".join(legend), *_remarks(rehearsed)]
    failed = sum(not r.ok for r in rehearsed)
    summary = f"{count_of(len(rehearsed), 'case')} rehearsed, {failed or 'none'} failed."
    return "\n\n".join([*parts, f"{summary} No GPU was used, so nothing was verified or timed."])


def _remarks(rehearsed: Sequence[Rehearsed]) -> Iterator[str]:
    noted: dict[str, list[str]] = {}
    for r in rehearsed:
        title = f"{r.case.stack.framework} {r.subject} at batch {r.case.batch}"
        for note in r.notes:
            noted.setdefault(note, []).append(title)
        if not r.ok:
            facts = {"seen": r.reason, "cause": r.cause, "fix": r.fix, "log": r.log}
            lines = (f"  {name}: {text}" for name, text in facts.items() if text)
            yield "\n".join([f"FAIL: {title}", *lines])
    for note, titles in noted.items():
        yield f"Note on {titles[0] if len(titles) == 1 else count_of(len(titles), 'case')}: {note}."
