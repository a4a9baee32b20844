"""The whole job, as users start it."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import uv

from dlmarks.images.mirrors import certificate_bundle
from ordinary_user import fresh_copy
from support import FRAMEWORKS, PROJECT, assert_twelve_verified, cells_of, dlmarks, run, unavailable

pytestmark = [pytest.mark.frameworks, pytest.mark.system]


@pytest.mark.engines
def test_make_suite_under_docker(docker, namespaces, folder):
    run(["make", "images", "RUNTIME=docker", "GPU=cpu"], cwd=PROJECT)
    done = run([*namespaces, "make", "suite", f"ARGS=--out '{folder}'"], cwd=PROJECT)
    assert "12 of 12 cells verified" in done.stdout
    assert "geometric mean" in done.stdout
    assert_twelve_verified(folder, "docker")
    assert "12 of 12 measured cells matched" in (folder / "report.html").read_text()


@pytest.mark.engines
def test_an_ordinary_user_builds_under_apptainer_and_runs_with_no_network(user, namespaces):
    make = [*user.command(), "make", "--no-print-directory", "-C", user.clone]
    built = run([*make, "images", "RUNTIME=apptainer"]).stdout.splitlines()
    assert [Path(sif).stat().st_uid for sif in built] == [user.uid] * 3
    assert all(sif.startswith(user.cache) for sif in built)

    run([*namespaces, *make, "suite"])
    (results,) = (user.clone / "results").iterdir()
    assert_twelve_verified(results, "apptainer")
    assert list((user.folder / "home").iterdir()) == []


def uv_command(*arguments, **options):
    environment = os.environ | {"SSL_CERT_FILE": str(certificate_bundle()), "UV_PYTHON": ""}
    run([uv.find_uv_bin(), *arguments, "--no-python-downloads"], env=environment, **options)


def installed(requirement, folder):
    uv_command("venv", "--python", sys.executable, folder / "venv")
    uv_command("pip", "install", "--python", folder / "venv/bin/python", requirement)
    return folder / "venv/bin/dlmarks"


@pytest.fixture
def program(tmp_path):
    """The command, installed from a wheel."""
    source = fresh_copy(tmp_path / "source")
    uv_command("build", "--python", sys.executable, "--out-dir", tmp_path, cwd=source)
    shutil.rmtree(source)
    return installed(next(tmp_path.glob("*.whl")), tmp_path)


def test_installed_from_a_wheel_it_runs_every_framework(program, folder):
    run([program, "run", "--quick", "--runtime", "native", "--network", "mnist"], cwd=folder)
    cells = cells_of(next(folder.glob("results/*")))
    assert [(c["framework"], c["status"]) for c in cells] == [(f, "verified") for f in FRAMEWORKS]


@pytest.mark.exhaustive
def test_installed_from_a_wheel_it_runs_the_quick_suite(program, folder):
    run([program, "run", "--quick", "--runtime", "native"], cwd=folder)
    assert_twelve_verified(next(folder.glob("results/*")), "native")


def test_installed_from_a_git_url_it_runs(tmp_path, folder):
    if not shutil.which("git"):
        unavailable("git is not installed")
    source = fresh_copy(tmp_path / "source")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message=Source"]):
        run(["git", *command], cwd=source)
    program = installed(f"git+file://{source}", tmp_path)
    shutil.rmtree(source)
    options = ["--runtime", "native", "--framework", "pytorch", "--network", "googlenet"]
    run([program, "run", "--quick", *options, "--out", "run"], cwd=folder)
    assert [cell["status"] for cell in cells_of(folder / "run")] == ["verified"]


def test_with_only_python_3_6_make_says_how_to_get_a_newer_one(tmp_path):
    stack = "tensorflow-1.5-cpu"
    old = Path(dlmarks("build", "--runtime", "native", "--stack", stack).stdout.strip())
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(old / "bin/python3")
    for name in ("make", "sh", "cat", "grep"):
        (tools / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(tools), "HOME": str(tmp_path)}
    done = run(["make", "suite"], status=2, cwd=fresh_copy(tmp_path / "clone"), env=environment)
    assert "needs Python 3.10 or later with the venv module; found Python 3.6" in done.stderr
    assert "dnf install python3.12" in done.stderr
