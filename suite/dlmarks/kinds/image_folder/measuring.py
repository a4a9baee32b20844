"""The job for `worker/tasks/image_folder.py`."""

from pathlib import Path

from dlmarks.kinds.network.measuring import verify_and_time
from dlmarks.launching.worker_process import Outcome
from dlmarks.planning.plan import Case
from dlmarks.running.attempts import Attempts, Inherited


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    plan = attempts.provision.plan
    assert plan.request.image_folder
    folder = Path(plan.request.image_folder)
    if not folder.is_dir():
        return Outcome({"status": "failed", "reason": f"this node has no folder {folder}"})
    task = {"task": "image_folder", "loader": {"workers": case.loader_workers}}
    return verify_and_time(
        attempts, case, plan.timing, timeout_s, inherited.cache, task=task, data=folder
    )
