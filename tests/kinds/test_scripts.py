"""Users' own networks and scripts, starting from the examples in the docs."""

import json
import os
import re
import sys

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.catalog.paths import RECIPES
from dlmarks.images.base import BOOTSTRAP
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.report.analysis.model import load_report
from dlmarks.report.formats.data import report_document
from support import PROJECT, cells_of, dlmarks, run

NATIVE = ("--gpu", "cpu", "--runtime", "native")


def examples(page, language):
    text = (PROJECT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def metrics_of(path):
    return report_document(load_report(path))["metrics"]


@pytest.mark.frameworks
def test_the_docs_own_network_verifies_from_any_folder(folder):
    text = "\ufeff" + examples("networks.md", "yaml")[0].replace("\n", "\r\n")
    (folder / "my-net.yaml").write_bytes(text.encode())
    options = ("--network", "my-net.yaml", "--step", "forward-backward-update", "--quick")
    dlmarks("run", *NATIVE, *options, "--out", "run", cwd=folder)
    assert [cell["status"] for cell in cells_of(folder / "run")] == ["verified"] * 3


@pytest.mark.frameworks
def test_the_docs_own_script_runs_in_every_runtime(runtime, folder, tmp_path):
    (folder / "my-study.yaml").write_text(examples("scripts.md", "yaml")[0])
    (folder / "multiply.py").write_text(examples("scripts.md", "python")[0])
    options = ("--gpu", "cpu", "--runtime", runtime.name, "--framework", "jax", "--repeats", 2)
    command = ("run", "--study", folder / "my-study.yaml", *options, "--out", tmp_path / "run")
    done = dlmarks(*command)
    (cell,), (metric,) = cells_of(tmp_path / "run"), metrics_of(tmp_path / "run")
    assert (cell["status"], cell["processes"], cell["runtime"]) == ("unverified", 2, runtime.name)
    assert (metric["name"], metric["unit"]) == ("rate", "GFLOP/s")
    assert 0 < metric["lowest"] <= metric["value"] <= metric["highest"]
    assert "Unverified" in done.stdout
    assert "rerun:" not in done.stdout
    assert (tmp_path / "run/inputs/scripts/multiply.py").exists()

    (folder / "multiply.py").write_text("print('rate: 1')")
    assert "definition of multiply" in dlmarks(*command, status=2).stderr


def study(folder, *scripts):
    document = {"frameworks": ["jax"], "scripts": scripts, "timing": {"processes": 1}}
    (folder / "s.yaml").write_text(json.dumps(document))
    return ("--study", folder / "s.yaml", "--out", folder / "run")


def script(name, code, pattern=r"got (\S+)", **keys):
    metrics = [{"name": keys.pop("metric", "m"), "pattern": pattern}]
    return {"name": name, "command": ["python", "-c", code], "metrics": metrics, **keys}


@pytest.mark.frameworks
def test_a_script_that_goes_wrong_costs_only_its_case(folder):
    pinned = "import os; print('got 9'); print('got', len(os.sched_getaffinity(0)))"
    options = study(
        folder,
        script("crash", "print('got 1'); raise SystemExit('no data')"),
        script("mute", "pass"),
        script("nan", "print('got nan')"),
        script("hang", "import time; time.sleep(300)"),
        script("pinned", pinned),
        script("many", "print('a=-1e-3 b=0')", r"(?P<k>\w)=(?P<value>\S+)", metric="of {k}"),
    )
    dlmarks("run", *NATIVE, *options, "--threads", 1, "--timeout", 4, status=1)
    assert [(cell["status"], cell["reason"]) for cell in cells_of(folder / "run")] == [
        ("failed", "the script exited with status 1 while running: no data"),
        ("failed", "its output has nothing for the metric 'm'"),
        ("failed", "'nan' is not a number, in the metric 'm'"),
        ("timeout", "still running after 4 s; --timeout allows more"),
        *[("unverified", None)] * 2,
    ]
    found = [(metric["name"], metric["value"]) for metric in metrics_of(folder / "run")]
    assert found == [("m", 1), ("of a", -0.001), ("of b", 0)]


@pytest.mark.frameworks
def test_a_script_runs_offline_in_an_image_that_the_user_names(runtime, folder):
    jax = find_stack("jax-0.12-cpu")
    image = ImageStore(runtime, "", [BOOTSTRAP]).ensure([jax])[jax.name]
    code = "import socket; print('got', len(socket.if_nameindex()))"
    options = study(folder, script("links", code, image=image.reference, offline=True))
    command = ("run", "--gpu", "cpu", "--runtime", runtime.name, *options)
    if not runtime.is_container:
        assert "never natively" in dlmarks(*command, status=2).stderr
        return
    dlmarks(*command)
    assert [metric["value"] for metric in metrics_of(folder / "run")] == [1]
    (path,) = folder.glob("run/cases/*/*.json")
    assert json.loads(path.read_text())["provenance"]["image_id"] == image.id


@pytest.mark.frameworks
def test_an_offline_script_does_not_start_when_auto_falls_back_to_native(folder, tmp_path):
    options = study(folder, script("upload", "open('started', 'w')", offline=True))
    no_engines = os.environ | {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    dlmarks("run", "--gpu", "cpu", *options, env=no_engines)
    assert [cell["status"] for cell in cells_of(folder / "run")] == ["unsupported"]
    assert not (folder / "started").exists()


def test_ai_benchmark_is_refused_outside_a_container(cli):
    for where in (("--runtime", "native"), ("--python", sys.executable)):
        assert "never natively" in cli("run", "--study", "ai-benchmark", *where, status=2).err


def test_ai_benchmarks_script_looks_for_a_network_itself(namespaces):
    """This Python has no AI Benchmark, so the script can get no further than its imports."""
    wrapper = [sys.executable, RECIPES / "studies/ai-benchmark/run.py"]
    assert "No module named" in run([*namespaces, *wrapper], status=1).stderr
    link = (
        "ip link add v0 type veth peer name v1; ip addr add 192.0.2.1/24 dev v0; ip link set v0 up"
    )
    done = run([*namespaces, "sh", "-ec", f'{link}; exec "$@"', "-", *wrapper], status=1)
    assert "only with the network off" in done.stderr
