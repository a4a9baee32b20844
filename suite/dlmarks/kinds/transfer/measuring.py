"""The job for `worker/tasks/transfer.py`."""

from dlmarks.catalog.study import Timing
from dlmarks.hardware.cpu import Cpu
from dlmarks.kinds.transfer.subject import Transfer
from dlmarks.launching.jobs import framework_job
from dlmarks.launching.worker_process import Outcome
from dlmarks.planning.plan import Case
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.worker.tasks.transfer import TransferJob


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    job = transfer_job(case, attempts.provision.plan.timing, attempts.cpu)
    return attempts.in_worker(case, job, timeout_s)


def transfer_job(case: Case, timing: Timing, cpu: Cpu) -> TransferJob:
    copy = case.network
    assert isinstance(copy, Transfer)
    return {
        **framework_job("transfer", case, timing, cpu),
        "direction": copy.direction,
        "memory": copy.memory,
        "bytes": copy.bytes,
    }
