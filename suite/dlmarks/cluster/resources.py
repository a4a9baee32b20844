"""The GPUs, cores, memory and time that a plan's jobs ask for."""

import math
import os
from collections.abc import Sequence

from dlmarks.cluster.gpu_choice import GpuChoice
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.settings import TUNED
from dlmarks.running.durations import guessed_seconds

# Enough to launch one GPU's work, and a CPU baseline that is worth having.
_CORES_FOR_A_GPU = 8
_MEMORY_FOR_A_FRAMEWORK_MB = 8000
# Weights, gradients and the optimiser's state, with the copies made to verify them.
_BYTES_PER_PARAMETER = 48
# On a CPU the activations come too; this is of VGG-A, which has the most.
_BYTES_PER_MAC = 0.03
# Compiling and tuning on a GPU, and a shared file system's first reads.
_SLOW_START_S = 45
_COMPILING_S = 600
_TRIES_OF_A_SEARCH = 10
_LEAST_MINUTES = 15


def completed(
    settings: SlurmSettings,
    plan: Plan,
    tasks: Sequence[Sequence[Case]],
    choice: GpuChoice,
    *,
    gpus: int = 1,
    rounds: int = 1,
    baseline_limit_s: float,
) -> SlurmSettings:
    """Fills in what the user left open, for the most demanding task. Each is run `rounds` times."""
    device, fitting = plan.devices[0], choice.nodes
    node_cores = min((node.cores for node in fitting), default=None)
    gpus = max(gpus, plan.gpus_per_node)
    ranks = max(case.ranks_per_node for case in plan.cases)
    wanted_cores = ranks * max(plan.request.threads, default=0) or (
        _CORES_FOR_A_GPU * gpus if device.is_gpu else node_cores or _CORES_FOR_A_GPU
    )
    memory_mb = max(gpus, ranks) * max(_memory_mb(case) for cases in tasks for case in cases)
    seconds = rounds * max(_seconds(plan, cases, baseline_limit_s) for cases in tasks)
    node_memory = [node.memory_mb or 0 for node in fitting]
    has_own_memory = any(f"SBATCH_MEM_PER_{unit}" in os.environ for unit in ("CPU", "GPU"))
    defaults = SlurmSettings(
        gres=None
        if choice.kind is None
        else ":".join(filter(None, ["gpu", choice.kind, str(gpus)])),
        cores=wanted_cores
        if plan.request.threads
        else min(wanted_cores, node_cores or wanted_cores),
        memory=f"{min([memory_mb, *node_memory])}M"
        if all(node_memory) and not has_own_memory
        else None,
        time=str(max(_LEAST_MINUTES, math.ceil(seconds / 60))),
    )
    filled = defaults.overridden(settings)
    return filled.narrowed(choice.constraint) if choice.constraint else filled


def _memory_mb(case: Case) -> int:
    if case.model:  # whose size no plan knows, and whose reference is made on the node
        return 4 * _MEMORY_FOR_A_FRAMEWORK_MB
    if not case.graph:
        return 2 * _MEMORY_FOR_A_FRAMEWORK_MB
    size = _BYTES_PER_PARAMETER * case.graph.parameters
    activations = 0 if case.device.is_gpu else _BYTES_PER_MAC * case.graph.macs * case.batch
    return _MEMORY_FOR_A_FRAMEWORK_MB + int((size + activations) / 1e6)


def _seconds(plan: Plan, cases: Sequence[Case], baseline_limit_s: float) -> float:
    """Generous: a job that times out costs a second wait in the queue."""

    def of(case: Case) -> float:
        if case.traits.is_users_own:
            return plan.timing.processes * plan.timing.timeout_s
        starts = _TRIES_OF_A_SEARCH if case.traits.is_search else plan.timing.processes
        starts += _TRIES_OF_A_SEARCH if case.mode == TUNED else 0
        seconds = starts * (_SLOW_START_S + 2 * guessed_seconds(case, plan.timing))
        seconds += _COMPILING_S if case.mode != "standard" else 0
        is_narrowed = plan.timing.target_percent and case.aims_at_target
        return max(seconds, plan.timing.case_budget_s if is_narrowed else 0)

    baseline = sum(of(case) for case in cases if case.is_baseline)
    return sum(of(case) for case in cases if not case.is_baseline) + min(baseline, baseline_limit_s)
