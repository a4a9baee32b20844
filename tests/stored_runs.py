"""Run folders with chosen times, written through the real run-folder code."""

from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.results import records
from dlmarks.results.run_folder import RunFolder
from dlmarks.running.manifests import case_key, describe_run, keep_inputs
from support import COUNTS, machine

MODELS = {"cpu": "Xeon E5-2690 v4", "p100": "Tesla P100-PCIE-16GB"}

TIMES = {
    ("p100", "pytorch 2.7", "alexnet"): [10, 10.2, 9.8],
    ("p100", "jax 0.12", "alexnet"): [40, 40, 40],
    ("p100", "pytorch 2.7", "vgg-a"): [100, 100, 100],
    ("p100", "jax 0.12", "vgg-a"): ["out-of-memory"],
    ("cpu", "pytorch 2.7", "alexnet"): [200, 200, 200],
    ("cpu", "jax 0.12", "alexnet"): [3200, 3200, 3200],
    ("cpu", "pytorch 2.7", "vgg-a"): [1000, 1000, 1000],
    ("cpu", "jax 0.12", "vgg-a"): [9000, 9000, 9000],
}


def write_run(path, times, *, host="node1", cores=28, driver="535.54.03", batch=128):
    """`times` maps (device, "framework version", network) to one ms or status per process."""
    keys = {
        (device, software, network): records.CaseKey(
            host=host,
            device=device,
            runtime="docker",
            stack=software.replace(" ", "-"),
            network=network,
            batch=batch,
            threads=cores if device == "cpu" else None,
        )
        for device, software, network in times
    }
    devices, softwares, networks = (dict.fromkeys(names) for names in zip(*times, strict=True))
    folder = RunFolder(path)
    folder.write_manifest(
        records.Manifest(
            id=str(path),
            created="2026-01-01T00:00:00+00:00",
            dlmarks_version="0.1.0",
            command="dlmarks run --out here --gpu p100",
            study="deepmarks",
            quick=False,
            processes=3,
            method={},
            worker_hash="w",
            host={
                "name": host,
                "cpu": "Xeon",
                "allowed_cores": cores,
                "node_cores": 28,
                "system": "Linux",
            },
            devices=[
                {"name": name, "model": MODELS[name], "driver": None if name == "cpu" else driver}
                for name in devices
            ],
            stacks=[
                {"name": s.replace(" ", "-"), "framework": s.split()[0], "version": s.split()[1]}
                for s in softwares
            ],
            networks=[
                {
                    "name": name,
                    "title": name.title(),
                    "parameters": 1,
                    "macs": COUNTS[name][1],
                    "graph_hash": "g",
                }
                for name in networks
            ],
            cases=[{"key": key} for key in keys.values()],
        )
    )
    for case, processes in times.items():
        for number, result in enumerate(processes, start=1):
            folder.add(record(keys[case], number, result), "log")
    return path


def write_plan(path, result_of, *visible, **request):
    """A run of a real plan, whose processes end as `result_of(case)` says.

    That is a time, fields, or a list with a time for each process.
    """
    node = machine(*visible)
    plan = make_plan(Request(**request), node)
    folder = RunFolder(path)
    options = {"command": "dlmarks run", "worker_hash": "w", "time_mismatches": False}
    folder.write_manifest(describe_run(plan, node, "docker", **options))
    keep_inputs(plan, folder)
    for case in plan.cases:
        result, key = result_of(case), case_key(case, plan, node, "docker")
        changes = result if isinstance(result, dict) else {}
        times = result if isinstance(result, list) else [result] * plan.processes_of(case)
        for process, ms in enumerate(times, start=1):
            stored = record(key, process, 1 if changes else ms).model_dump() | changes
            folder.add(records.Record(**stored), "log")
    return path


def record(key, process, result, attempt=1):
    outcome = {"status": result, "reason": "it broke"}
    if not isinstance(result, str):
        samples = {
            "warmup_steps": 1,
            "steps_per_block": 1,
            "samples_ms": [result / 2, result, result * 9],
        }
        outcome = {"status": "verified", "step": samples}
    provenance = {"cpu": "Xeon", "engine": "Docker 20", "image": "i", "worker_hash": "w", "seed": 1}
    return records.Record(
        key=key,
        process=process,
        attempt=attempt,
        started="2026-01-01T00:00:00+00:00",
        wall_s=1,
        rerun="dlmarks run --again",
        provenance=provenance,
        **outcome,
    )
