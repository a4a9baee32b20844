"""The GPUs, cores, memory and time that a plan's jobs ask for."""

import math
import re
from collections.abc import Sequence

from dlmarks.catalog.gpu_names import capability_named, gpu_named
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.slurm import Node
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.settings import TUNED
from dlmarks.running.measuring import guessed_seconds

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


def gpu_type(device: str, nodes: Sequence[Node]) -> str | None:
    """What this cluster calls the GPU, such as tesla_p100-pcie; None if it gives them no type."""
    kinds = dict.fromkeys(kind for node in nodes for kind in node.gpus)
    # A MIG profile, such as a100_1g.5gb, is not the card.
    cards = {kind: gpu_named(kind) for kind in kinds if not re.search(r"\dg\.\d", kind)}
    if capability := capability_named(device):
        fitting = [k for k, card in cards.items() if card and card.entry.capability == capability]
        return min(fitting, key=len, default="") or None
    whole_words = re.compile(
        rf"(^|[_-]){'[_-]?'.join(map(re.escape, device.replace('-', '')))}($|[_-])"
    )
    # The catalogue knows that a6000 is the rtx-a6000, and that rtx_3080_ti is not the rtx3080.
    named = [
        kind
        for kind, card in cards.items()
        if (card.entry.name == device if card else whole_words.search(kind.lower()))
    ]
    if named:
        return min(named, key=len)
    return None if "" in kinds else device


def completed(
    settings: SlurmSettings,
    plan: Plan,
    tasks: Sequence[Sequence[Case]],
    nodes: Sequence[Node],
    *,
    gpus: int = 1,
    rounds: int = 1,
    baseline_limit_s: float,
) -> SlurmSettings:
    """Fills in what the user left open, for the most demanding task. Each is run `rounds` times."""
    device = plan.devices[0]
    kind = gpu_type(device.name, nodes) if device.is_gpu else None
    fitting = [
        node for node in nodes if not device.is_gpu or (kind in node.gpus if kind else node.gpus)
    ]
    node_cores = min((node.cores for node in fitting), default=None)
    gpus = max(gpus, plan.gpus_per_node)
    ranks = max(case.ranks_per_node for case in plan.cases)
    wanted_cores = ranks * max(plan.request.threads, default=0) or (
        _CORES_FOR_A_GPU * gpus if device.is_gpu else node_cores or _CORES_FOR_A_GPU
    )
    memory_mb = max(gpus, ranks) * max(_memory_mb(case) for cases in tasks for case in cases)
    seconds = rounds * max(_seconds(plan, cases, baseline_limit_s) for cases in tasks)
    defaults = SlurmSettings(
        gres=":".join(filter(None, ["gpu", kind, str(gpus)])) if device.is_gpu else None,
        cores=wanted_cores
        if plan.request.threads
        else min(wanted_cores, node_cores or wanted_cores),
        memory=f"{min([memory_mb, *(node.memory_mb for node in fitting)])}M",
        time=str(max(_LEAST_MINUTES, math.ceil(seconds / 60))),
    )
    return defaults.overridden(settings)


def _memory_mb(case: Case) -> int:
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
