"""The job that verifies and times a network."""

from dataclasses import asdict

from dlmarks.catalog.study import Timing
from dlmarks.catalog.tolerances import Tolerance, tolerance_of
from dlmarks.hardware.cpu import Cpu
from dlmarks.kinds.network.data_parallel import expected_of
from dlmarks.launching.jobs import network_job
from dlmarks.planning.plan import Case
from dlmarks.provisioning.references import Reference
from dlmarks.worker.messages import MeasuringJob


def tolerance_for(case: Case) -> Tolerance:
    return tolerance_of(case.precision, on_gpu=case.device.is_gpu, network=case.graph)


def measuring_job(
    case: Case, reference: Reference, timing: Timing, cpu: Cpu, *, time_mismatches: bool = False
) -> MeasuringJob:
    return {
        **network_job("measure", case, timing, cpu),
        "expected": expected_of(case, reference) | {"tolerance": asdict(tolerance_for(case))},
        "time_mismatches": time_mismatches,
        "ceilings": False,
    }
