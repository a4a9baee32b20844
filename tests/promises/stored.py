"""What is read from the files that a release left. Each function gives lists of facts."""

import platform
import shutil
import subprocess

import pytest

from promises.interfaces import SYSTEM_PATH

_IDENTITY = (
    *("host", "device", "runtime", "stack", "network", "batch", "label", "precision", "mode"),
    *("step", "feed", "threads", "ranks", "nodes", "task"),
)
# How these are worded or estimated may improve.
_NOT_PROMISED = ("_low", "_high", "flags", "flag_reason", "cause", "fix")


def _cells(report):
    found = {}
    for cell in report["cells"]:
        name = " ".join(str(cell[key]) for key in _IDENTITY)
        found[name] = [
            f"{key} = {value:.6g}" if isinstance(value, float) else f"{key} = {value}"
            for key, value in cell.items()
            if value is not None and key not in _IDENTITY and not key.endswith(_NOT_PROMISED)
        ]
    return found


def case_ids(box):
    """A result is found only in the folder that is named by its case's id."""
    cells = box.json("report runs/keys")["cells"]
    return {"found": sorted(cell["log"].split("/")[-2] for cell in cells)}


def run_folder(box):
    return _cells(box.json("report runs/study"))


def exported_table(box):
    return _cells(box.json("report cells.csv"))


def submission(box):
    tasks = box.json("status runs/submitted")["tasks"]
    shutil.copytree("runs/submitted", "resubmitted")
    box.dlmarks("resubmit resubmitted")
    script = (box.path / "batch.sh").read_text().replace(str(box.path), "").splitlines()
    return _cells(box.json("report runs/submitted")) | {
        "status": [f"{t['name']} {t['state']} {t['finished_cases']} {t['job']}" for t in tasks],
        "resubmit": [line for line in script if line.startswith(("#SBATCH", "export"))],
    }


def recipes(box):
    plan = box.json("plan --gpu p100 --study recipes/study.yaml --stack recipes/stack.yaml")
    keys = ("stack", "network", "batch", "step", "feed", "task", "parameters", "macs")
    on_gpu = (case for case in plan["cases"] if case["device"] == "p100")
    return {
        "cases": [" ".join(str(case[key]) for key in keys) for case in on_gpu],
        "stacks": [f"{key} = {value}" for stack in plan["stacks"] for key, value in stack.items()],
        "cautions": [text.partition(";")[0].rstrip(".") for text in plan["cautions"]],
    }


def bundle(box):
    """It brings its own dlmarks, so what a later one reads is the home that it unpacks."""
    if platform.machine() != "x86_64":
        pytest.skip("a bundle unpacks only on the kind of processor that made it")
    subprocess.run(["sh", "bundle.sh", "unpacked"], env={"PATH": SYSTEM_PATH}, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLMARKS_HOME", str(box.path / "unpacked/home"))
        box.dlmarks("render --gpu p100 --stack recipes/stack.yaml --with-packages --out rendered")
    packages = box.path.glob("rendered/*/packages/conda/*")
    return {"packages": [f"{path.name}: {path.read_text()}" for path in packages]}
