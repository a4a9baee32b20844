"""What users' programs read. Each function gives lists of facts, under their subjects."""

import csv
import io

import pytest

from dlmarks import api
from promises.sandbox import HOLLOW

# Between them, these runs fill every table of a report.
_REPORT = "report runs/study runs/old runs/new --expect runs/old"
SUBMIT = (
    f"submit --gpu p100 {HOLLOW} --driver 535.54.03 --study recipes/shipped.yaml --batch 8"
    " --precision fp32 --mode standard --step forward --feed host --label nightly --repeats 3"
    " --target 4 --budget 9 --sustain 20 --scaling weak --no-largest-batch --no-cpu-baseline"
    " --timeout 70 --baseline-limit 2 --time-mismatches --account physics --sbatch=--qos=high"
)


def json_keys(box):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_JOB_ID", "17")
        doctor = box.json("doctor", status=(0, 1))
    box.dlmarks(f"test-gpu --gpu cpu {HOLLOW} --network alexnet --out record.json", status=1)
    documents = {
        "plan": [
            box.json("plan --gpu p100 --study recipes/study.yaml"),
            box.json("plan --gpu k80 --framework jax --framework pytorch"),
            box.json("plan --gpu b200 --driver 570.86.10"),
        ],
        "list": [box.json("list")],
        "report": [box.json(_REPORT, status=1)],
        "report_document": [api.report_document(api.load_report(["runs/study", "runs/new"]))],
        "compare": [box.json("compare runs/old runs/new", status=1)],
        "status": [box.json("status runs/submitted")],
        "audit": [box.json(f"audit --gpu p100 {HOLLOW}", status=1)],
        "doctor": [doctor],
        "test-gpu": [box.read("record.json")],
    }
    return {name: key_paths(*found) for name, found in documents.items()}


def key_paths(*documents):
    return sorted({path for document in documents for path in _paths(document, "")})


def _paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield f"{path}[]"
            yield from _paths(inner, f"{path}[]")


def csv_columns(box):
    document = box.json(_REPORT, status=1)
    tables = document.keys() - {"format_version", "not_run", "sources", "warnings", "notes"}
    texts = {
        table: box.dlmarks(f"{_REPORT} --format csv --table {table}", status=1)
        for table in sorted(tables)
        if document[table]
    }
    return {table: next(csv.reader(io.StringIO(text))) for table, text in texts.items()}


def written_files(box):
    """What this version writes. Its cases fail, since the framework is hollow."""
    settings = "--precision bf16 --mode compiled --step forward --feed host --label nightly"
    one = f"--gpu cpu {HOLLOW} --network alexnet --threads 1 --repeats 1"
    box.dlmarks(f"run {one} {settings} --out written/run", status=1)
    box.dlmarks(f"{SUBMIT} --out written/submitted")
    submission = box.read("written/submitted/submission.json")
    records = sorted((box.path / "written/run/cases").glob("*/*.json"))
    asked = {name: submission[name] for name in ("request", "options", "slurm")}
    return {
        "case ids": [path.parent.name for path in records],
        "files": sorted(str(p.relative_to(box.path)) for p in box.path.glob("written/*/[!.]*")),
        "record": key_paths(*map(box.read, records)),
        "manifest.json": key_paths(box.read("written/run/manifest.json")),
        "submission.json": key_paths(submission),
        "job": key_paths(box.read("written/submitted/jobs/17.json")),
        "what was submitted": [
            f"{part}.{key} = {value}".replace(str(box.path), "")
            for part, values in asked.items()
            for key, value in values.items()
        ],
        # A run is resumed only if these are as they were.
        "definitions": [f"{n['name']} {n['graph_hash']}" for n in submission["plan"]["networks"]],
    }


def yaml_keys(box):
    found = {}
    for kind in ("network", "study"):
        box.path.joinpath("schema.json").write_text(box.dlmarks(f"schema {kind}"))
        schema = box.read("schema.json")
        found[kind] = sorted(set(_allowed(schema, "", schema["$defs"], set())))
    return found


def _allowed(schema, path, definitions, seen):
    """The names of definitions are those of classes, so they are followed and left out."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in seen:
            seen.add(name)
            yield from _allowed(definitions[name], path, definitions, seen)
        return
    properties = schema.get("properties", {})
    # A layer is the same however deep it lies.
    path = properties.get("type", {}).get("const", path)
    yield from (f"{path} takes {word}" for word in schema.get("enum", ()))
    for key, inner in properties.items():
        yield f"{path}.{key}"
        if isinstance(inner.get("default"), str | int | float):
            yield f"{path}.{key} is {inner['default']} by default"
        yield from _allowed(inner, f"{path}.{key}", definitions, seen)
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from _allowed(inner, path, definitions, seen) if inner else ()
