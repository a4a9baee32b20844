"""Stored runs of a GPU, with chosen speeds and readings."""

from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.results import records
from dlmarks.results.run_folder import RunFolder
from dlmarks.running.manifests import case_key, describe_run, keep_inputs
from stored_runs import record
from support import P100, machine

# Microway's fastest times on the P100.
PUBLISHED_MS = {"alexnet": 44, "overfeat": 107, "googlenet": 247, "vgg-a": 222}
HEALTHY = {"tflops": 8.37, "side": 4096, "gb_per_s": 549}


def write_gpu_run(path, speed=1, *, gpu=P100, host="node1", fields=None, only=None, **request):
    """`speed` is over the published P100's. `fields` changes the records of `only`, or of all."""
    node = machine(gpu)
    node = type(node)(host, node.cpu, node.survey)
    request = {"frameworks": ("pytorch",), "cpu_baseline": False} | request
    plan = make_plan(Request(**request), node)
    folder = RunFolder(path)
    options = {"command": "dlmarks run", "worker_hash": "w", "time_mismatches": False}
    folder.write_manifest(describe_run(plan, node, "docker", **options))
    keep_inputs(plan, folder)
    for case in plan.cases:
        key = case_key(case, plan, node, "docker")
        ms = PUBLISHED_MS.get(key.network, 100) / speed * (1 if case.device.is_gpu else 50)
        changes = (fields or {}) if only in (None, key.network) else {}
        for process in range(1, plan.processes_of(case) + 1):
            stored = record(key, process, ms * 1.005 ** (process - 2)).model_dump()
            folder.add(records.Record(**stored | {"ceilings": HEALTHY} | changes), "log")
    return path
