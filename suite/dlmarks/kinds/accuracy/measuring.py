"""The job for `worker/tasks/accuracy.py`."""

from dlmarks.catalog.graph import SEED
from dlmarks.catalog.training import Pixels
from dlmarks.hardware.cpu import Cpu
from dlmarks.kinds.accuracy.subject import Training
from dlmarks.kinds.network.measuring import verify_and_time
from dlmarks.launching.worker_process import Outcome
from dlmarks.planning.plan import Case
from dlmarks.provisioning.datasets import folder_of, is_whole
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.worker.messages import Json

# These data sets fit in memory, so a few keep a GPU fed.
_WORKERS_FOR_A_GPU = 4


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    training, home = case.network, attempts.provision.store.runtime.home
    assert isinstance(training, Training)
    if not is_whole(training.data, home):
        fix = "run `dlmarks build` with this study where there is internet, or give --data"
        reason = f"the data set {training.data.name} is missing or damaged"
        return Outcome({"status": "failed", "reason": reason, "fix": fix})
    timing, folder = attempts.provision.plan.timing, folder_of(training.data, home)
    task = training_task(case, inherited.process, attempts.cpu)
    return verify_and_time(
        attempts, case, timing, timeout_s, inherited.cache, task=task, data=folder
    )


def training_task(case: Case, process: int, cpu: Cpu) -> Json:
    """What turns the job that verifies the network into one that goes on to train it."""
    training = case.network
    assert isinstance(training, Training)
    entry, data = training.entry, training.data
    usual = min(_WORKERS_FOR_A_GPU, cpu.default_threads - 1) if case.device.is_gpu else 0
    return {
        "task": "accuracy",
        "loader": {"workers": usual if case.loader_workers is None else case.loader_workers},
        "dataset": data.model_dump(
            include={"name", "format", "sample", "classes", "train", "test"}
        ),
        "schedule": {
            "seed": SEED + process,
            "rates": training.rates(),
            "steps_per_epoch": training.steps_per_epoch(case.batch),
            "tests_per_epoch": entry.tests_per_epoch,
            "shuffle": entry.shuffle,
            "leave_out": entry.leave_out,
            "pixels": entry.pixels.model_dump() if isinstance(entry.pixels, Pixels) else None,
            "augment": entry.augment.model_dump(),
            "weight_average": entry.weight_average,
            "spreads": training.spreads(),
            "target": training.target.model_dump(),
        },
    }
