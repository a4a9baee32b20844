"""What the jobs of several tasks have in common."""

from base64 import b64encode
from typing import cast

from dlmarks.catalog.graph import DEFAULT_TRAINING, SEED
from dlmarks.catalog.study import Timing
from dlmarks.catalog.versions import version_key
from dlmarks.dimensions import dimensions_of
from dlmarks.hardware.cpu import Cpu
from dlmarks.planning.plan import Case
from dlmarks.worker.messages import Budgets, FrameworkJob, ModelJob, ModelSource, NetworkJob

# For a job that is run to see whether it works.
BRIEF = Timing(warmup_s=0, step_s=0.01, forward_s=0.01)


def framework_job(task: str, case: Case, timing: Timing, cpu: Cpu) -> FrameworkJob:
    return {
        **cast(FrameworkJob, dimensions_of(case)),
        "task": task,
        "framework": case.stack.adapter or case.stack.framework,
        "device": "gpu" if case.device.is_gpu else "cpu",
        "capability": [*version_key(case.device.capability)] if case.device.capability else [],
        "shares_host_memory": case.device.shares_host_memory,
        "threads": case.cpus_per_node or cpu.default_threads,
        # A CPU case is pinned to as many CPUs as it has threads; a GPU case may use them all.
        "cpus": cpu.allowed[: case.cpus_per_node],
        "timing": timing_budgets(timing),
        "options": dict(case.options),
    }


def network_job(task: str, case: Case, timing: Timing, cpu: Cpu) -> NetworkJob:
    assert case.graph
    return {
        **framework_job(task, case, timing, cpu),
        "network": case.graph.graph(),
        "parameters": case.graph.parameters,
        "batch": case.batch,
        "seed": SEED,
    }


def model_job(task: str, case: Case, timing: Timing, cpu: Cpu) -> ModelJob:
    model = case.model
    assert model
    source: ModelSource = {
        "name": model.name,
        "zoo": model.zoo,
        "entry": model.entry,
        "script": model.path.name if model.path and not model.zoo else None,
        "runs_remote_code": model.runs_remote_code,
        "uses_keras": model.uses_keras,
        "files": {name: b64encode(p.read_bytes()).decode() for name, p in model.sources.items()},
    }
    job: NetworkJob = {
        **framework_job(task, case, timing, cpu),
        "network": {"layers": [], "training": DEFAULT_TRAINING.model_dump()},
        "parameters": None,
        "batch": case.batch,
        "seed": SEED,
    }
    return cast(ModelJob, {**job, "model": source})


def timing_budgets(timing: Timing) -> Budgets:
    return {"warmup_s": timing.warmup_s, "step_s": timing.step_s, "forward_s": timing.forward_s}
