"""One piece of work on a GPU that is watched meanwhile, and may drop off the bus."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from dlmarks.diagnosis import fault_named
from dlmarks.errors import DlmarksError
from dlmarks.launching.gpu_watch import watching
from dlmarks.launching.telemetry import joules_between, summarise
from dlmarks.launching.worker_process import Answer, Outcome
from dlmarks.results.records import Samples, Telemetry

# It must end when its event is set.
Work = Callable[[threading.Event], Outcome]


def run_watched(work: Work, gpu_uuid: str | None, *, is_whole: bool = True) -> tuple[Outcome, bool]:
    """The outcome with its telemetry, and whether a GPU is lost.

    Commas separate several GPUs. `is_whole` says that no other node has a part in the work.
    """
    outcome = Outcome({})
    with ExitStack() as stack:
        watch, *others = (stack.enter_context(watching(u)) for u in (gpu_uuid or "").split(","))
        for other in others:
            own, other.lost = other.lost, watch.lost
            if own.is_set():
                watch.lost.set()
        try:
            if not watch.lost.is_set():
                outcome = work(watch.lost)
        except DlmarksError:
            # An engine refuses to start on a GPU that has just gone.
            if not watch.lost.wait(1 if gpu_uuid else 0):
                raise
    answer, is_lost = outcome.answer, watch.lost.is_set()
    if "step" in answer:
        each = [summarise(one, Samples.model_validate(answer["step"])) for one in (watch, *others)]
        answer |= {"telemetry": each[0] if is_whole and not others else _over_gpus(each, is_whole)}
        started = (answer["step"].get("window") or [0])[0]
        for test in answer["learning"]["tests"] if "learning" in answer else ():
            test["energy_j"] = joules_between(watch, started, started + test["seconds"])
    elif is_lost:
        when = f"while {answer.get('phase', 'running')}" if answer else "before this case started"
        answer |= failure_by_loss(when)
    return outcome, is_lost


def _over_gpus(each: list[Telemetry | None], is_whole: bool) -> Telemetry | None:
    """The first GPU's readings, with the energy of all and whatever disturbed any."""
    found = [telemetry for telemetry in each if telemetry]
    if not found:
        return None
    joules = [telemetry.energy_j for telemetry in found if telemetry.energy_j]
    throttle: dict[str, float] = {}
    for reason, share in (item for t in found for item in (t.throttle or {}).items()):
        throttle[reason] = max(share, throttle.get(reason, 0))
    busiest = max(found, key=lambda telemetry: telemetry.other_processes or 0)
    return found[0].model_copy(
        update={
            "energy_j": sum(joules) if is_whole and len(joules) == len(each) else None,
            "throttle": throttle or found[0].throttle,
            "other_processes": busiest.other_processes,
            "other_process_names": busiest.other_process_names,
        }
    )


def failure_by_loss(when: str) -> Answer:
    fault = fault_named("gpu-lost")
    reason = f"the GPU was lost {when}"
    return {"status": "failed", "reason": reason, "cause": fault.cause, "fix": fault.fix}
