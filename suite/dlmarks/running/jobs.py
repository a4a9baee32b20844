"""Jobs: all that the worker needs to know, resolved, as JSON."""

from dataclasses import asdict, replace

from dlmarks.catalog.graph import Network
from dlmarks.catalog.study import Timing
from dlmarks.catalog.subjects import Transfer
from dlmarks.catalog.versions import version_key
from dlmarks.hardware.cpu import Cpu
from dlmarks.planning.plan import Case
from dlmarks.running.data_parallel import expected_of
from dlmarks.running.references import SEED, Reference
from dlmarks.running.tolerances import Tolerance, tolerance_of
from dlmarks.running.worker_process import Job

# For a job that is run to see whether it works.
BRIEF = Timing(warmup_s=0, step_s=0.01, forward_s=0.01)


def tolerance_for(case: Case) -> Tolerance:
    assert isinstance(case.network, Network)
    return tolerance_of(case.precision, on_gpu=case.device.is_gpu, network=case.network)


def measuring_job(
    case: Case, reference: Reference, timing: Timing, cpu: Cpu, *, time_mismatches: bool = False
) -> Job:
    return _network_job(case, timing, cpu) | {
        "task": "measure",
        "expected": expected_of(case, reference) | {"tolerance": asdict(tolerance_for(case))},
        "time_mismatches": time_mismatches,
    }


def rehearsal_job(case: Case, cpu: Cpu) -> Job:
    """Of one rank's share. A copy has nothing to rehearse but its libraries."""
    if not isinstance(case.network, Network):
        return {}
    share = replace(case, batch=-(-case.batch // case.ranks), ranks=1, nodes=1)
    return _network_job(share, BRIEF, cpu) | {"device_memory": case.device.memory}


def _network_job(case: Case, timing: Timing, cpu: Cpu) -> Job:
    assert isinstance(case.network, Network)
    return _timed_job(case, timing, cpu) | {
        "network": case.network.graph(),
        "parameters": case.network.parameters,
        "batch": case.batch,
        "ranks": case.ranks,
        "nodes": case.nodes,
        "precision": case.precision,
        "mode": case.mode,
        "options": dict(case.options),
        "step": case.step,
        "feed": case.feed,
        "seed": SEED,
    }


def transfer_job(case: Case, transfer: Transfer, timing: Timing, cpu: Cpu) -> Job:
    return _timed_job(case, timing, cpu) | {"task": "transfer", **asdict(transfer)}


def _timed_job(case: Case, timing: Timing, cpu: Cpu) -> Job:
    return {
        "framework": case.stack.adapter or case.stack.framework,
        "device": "gpu" if case.device.is_gpu else "cpu",
        "capability": version_key(case.device.capability) if case.device.capability else None,
        "shares_host_memory": case.device.shares_host_memory,
        "threads": case.cpus_per_node or cpu.default_threads,
        # A CPU case is pinned to as many CPUs as it has threads; a GPU case may use them all.
        "cpus": cpu.allowed[: case.cpus_per_node],
        "timing": timing_budgets(timing),
    }


def timing_budgets(timing: Timing) -> dict[str, float]:
    return timing.model_dump(include={"warmup_s", "step_s", "forward_s"})


def reference_job(network: Network, cpu: Cpu) -> Job:
    return {
        "task": "reference",
        "framework": "pytorch",
        "device": "cpu",
        "network": network.graph(),
        "precision": "fp64",
        "step": "forward-backward",
        "feed": "resident",
        "seed": SEED,
        "threads": cpu.default_threads,
        "cpus": cpu.allowed,
    }
