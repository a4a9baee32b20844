import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from dlmarks.cli.main import invoke
from dlmarks.home import Home
from dlmarks.progress import Progress
from dlmarks.runtimes.registry import open_runtime
from dlmarks.runtimes.runtime import RuntimeUnavailableError
from nvml_stand_in import NvmlStandIn, h100, p100
from ordinary_user import User, account, fresh_copy
from support import run, unavailable

pytest_plugins = ["pretended_gpu", "wheel_index"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# The tests pull only from a registry of their own, with no credentials, and never use a GPU.
_DOCKER_CONFIG = tempfile.TemporaryDirectory()
Path(_DOCKER_CONFIG.name, "config.json").write_text("{}")
os.environ["DOCKER_CONFIG"] = _DOCKER_CONFIG.name
os.environ.pop("DLMARKS_REGISTRY", None)
os.environ["DLMARKS_BASE"] = "bootstrap"
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# Loading readline sets it, and reports would then be wrapped as for a terminal.
# os.environ does not see what readline sets in this very process, but its children would.
os.environ.pop("COLUMNS", None)
os.unsetenv("COLUMNS")
# What was given to `make test` must not reach the makes that tests start.
for variable in ("MAKEFLAGS", "MAKELEVEL", "ARGS", "GPU", "DRIVER", "RUNTIME", "STUDY"):
    os.environ.pop(variable, None)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run the slow tests too")


def shared_by(item):
    """Tests that share something run in one process, one after another."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    used = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    if used & {"docker", "podman"} or item.path.parent.name == "runtimes":
        return "containers"  # they look for containers and images that are left over
    if used & {"users_clone", "slurm", "two_nodes"}:
        return "user"  # one clone, one cache and one Slurm
    return item.path.stem  # a file's answers from a framework


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(shared_by(item)))
        if item.get_closest_marker("engines") or item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.system)
    if not config.getoption("--exhaustive"):
        slow = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def working_runtime(name):
    home = Home.from_environment()
    runtime = open_runtime(name, home, Progress())
    try:
        runtime.check(needs_gpu=False)
    except RuntimeUnavailableError as error:
        unavailable(str(error))
    has_base = shutil.which("mmdebstrap") or any((home.root / "bases").glob("*.tar"))
    if runtime.is_container and not has_base:
        unavailable("mmdebstrap is not installed")
    return runtime


@pytest.fixture(
    params=[
        "native",
        pytest.param("docker", marks=pytest.mark.engines),
        pytest.param("apptainer", marks=pytest.mark.engines),
        pytest.param("podman", marks=pytest.mark.engines),
    ]
)
def runtime(request):
    return working_runtime(request.param)


@pytest.fixture
def docker():
    return working_runtime("docker")


@pytest.fixture
def apptainer():
    return working_runtime("apptainer")


@pytest.fixture
def podman():
    return working_runtime("podman")


@pytest.fixture
def nvml(monkeypatch):
    """A stand-in for the driver's library, with a P100 and an H100."""
    library = NvmlStandIn([p100(), h100()])
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return library


@pytest.fixture(scope="session")
def users_clone():
    entry = account()
    with tempfile.TemporaryDirectory(dir=entry.pw_dir) as temporary:
        folder = Path(temporary)
        owner = User(entry, fresh_copy(folder / "my clône"), folder)
        owner.take(folder)
        run([*owner.command(), "make", "setup"], cwd=owner.clone)
        yield owner.clone


@pytest.fixture
def user(users_clone):
    entry = account()
    with tempfile.TemporaryDirectory(dir=entry.pw_dir) as temporary:
        found = User(entry, users_clone, Path(temporary))
        (found.folder / "home").mkdir()
        found.take(temporary)
        yield found


@pytest.fixture
def namespaces():
    """The start of a command line that gets mounts and a network of its own."""
    command = ["unshare", "--mount", "--net", *(["--map-root-user"] if os.getuid() else [])]
    if not shutil.which("unshare") or subprocess.call([*command, "true"]):
        unavailable("namespaces cannot be created")
    return command


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def folder(tmp_path):
    """Paths with spaces and accents must work everywhere."""
    path = tmp_path / "résultats du jour"
    path.mkdir()
    return path


@pytest.fixture
def mark():
    return uuid.uuid4().hex


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs dlmarks in this process, in an empty folder with an empty DLMARKS_HOME."""
    monkeypatch.setenv("DLMARKS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        found = invoke(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, out + err
        assert "unexpected" not in err
        return SimpleNamespace(out=out, err=err)

    return call
