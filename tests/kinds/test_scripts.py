"""Users' own networks and scripts, starting from the examples in the docs."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from docker import from_env

from dlmarks.catalog.lookup import find_stack
from dlmarks.catalog.paths import RECIPES
from dlmarks.images.base import BOOTSTRAP
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.report.analysis.model import load_report
from dlmarks.report.formats.data import report_document
from support import PROJECT, cells_of, command_line, dlmarks, processes_marked, run, wait_until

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
def test_dropout_may_stand_between_flatten_and_dense(folder):
    (folder / "net.yaml").write_text(
        "input: [1, 20, 20]\nbatch: 8\nlayers:\n"
        "  - {type: conv, channels: 8, kernel: 3, activation: relu}\n"
        "  - {type: max-pool, kernel: 2, stride: 2}\n"
        "  - {type: flatten}\n  - {type: dropout, rate: 0.4}\n  - {type: dense, units: 5}\n"
    )
    dlmarks("run", *NATIVE, "--network", "net.yaml", "--quick", "--out", "run", cwd=folder)
    found = [(cell["status"], cell["parameters"]) for cell in cells_of(folder / "run")]
    assert found == [("verified", 3325)] * 3


def with_daemon(mark, then):
    """Code that leaves a printing child, and a silent one in a session of its own."""
    return (
        f"import subprocess, time; subprocess.Popen(['yes', '{mark}']); "
        f"subprocess.Popen(['sh', '-c', 'sleep 600; :', '{mark}'], start_new_session=True); {then}"
    )


@pytest.mark.frameworks
def test_a_script_is_timed_inside_and_its_children_end_with_it(runtime, folder, mark):
    # The script's own age, from the kernel's record of its start.
    age = (
        "import os; started = int(open('/proc/self/stat').read().split()[21]); "
        "age = time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf('SC_CLK_TCK'); "
        "os.write(1, b'got %f ' % age); os._exit(0)"
    )
    entry = script("parent", with_daemon(mark, age), r"got ([\d.]+)")
    entry["metrics"][0]["better"] = "lower"
    dlmarks("run", "--gpu", "cpu", "--runtime", runtime.name, *study(folder, entry))
    (record,) = (json.loads(path.read_text()) for path in folder.glob("run/cases/*/*.json"))
    (metric,), (wall_ms,) = record["metrics"], record["step"]["samples_ms"]
    assert (metric["better"], processes_marked(mark)) == ("lower", [])
    assert wall_ms / 1e3 == pytest.approx(metric["value"], abs=0.15)


@pytest.mark.frameworks
def test_a_script_and_its_children_end_when_dlmarks_is_killed(runtime, folder, mark):
    entry = {"name": "s", "command": ["python", "-c", with_daemon(mark, "time.sleep(600)")]}
    command = command_line("run", "--gpu", "cpu", "--runtime", runtime.name, *study(folder, entry))
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as driver:
        wait_until(lambda: len(processes_marked(mark)) >= 2, driver)
        driver.kill()
    wait_until(lambda: not processes_marked(mark), limit_s=30)
    runtime.sweep()


@pytest.mark.frameworks
def test_a_script_that_imports_its_neighbour_is_reproduced(folder):
    (folder / "main.py").write_text("import near; print('got', near.RATE)")
    (folder / "near.py").write_text("RATE = 5")
    dlmarks("run", *NATIVE, *study(folder, script("s", "") | {"command": ["python", "main.py"]}))
    (folder / "near.py").unlink()
    dlmarks("reproduce", folder / "run", "--out", folder / "again", "--threshold", 9999)
    assert [metric["value"] for metric in metrics_of(folder / "again")] == [5]


@pytest.mark.engines
def test_a_script_runs_in_an_image_with_no_python(docker, folder, mark):
    (folder / "Dockerfile").write_text("FROM scratch\nCOPY root /\n")
    for file in re.findall(r"/\S+", run(["ldd", "/bin/echo"]).stdout + " /bin/echo"):
        (folder / f"root{file}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"root{file}")
    client = from_env()
    client.images.build(path=str(folder), tag=mark, rm=True)
    try:
        entry = script("bare", "", image=mark) | {"command": ["echo", "got 4"]}
        done = dlmarks("run", "--gpu", "cpu", "--runtime", "docker", *study(folder, entry))
    finally:
        client.images.remove(mark)
    assert [metric["value"] for metric in metrics_of(folder / "run")] == [4]
    assert "includes starting its container" in done.stdout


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
