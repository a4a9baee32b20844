"""Fetching, building and starting images, for real."""

import hashlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from dlmarks.catalog.lock import Package, load_lock
from dlmarks.catalog.lookup import find_stack
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.images import packages
from dlmarks.images.base import BOOTSTRAP, BaseUnavailableError, base_archive, candidate_bases
from dlmarks.images.recipe import BASE_LABEL
from dlmarks.processes import Output
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.runtime import OWNER_LABEL, Launch, RuntimeUnavailableError
from support import command_line, dlmarks, processes_marked, run, wait_until

JAX = find_stack("jax-0.12-cpu")


def jax_with_setup(folder, step):
    shutil.copy(JAX.lock_path, folder / "mine.lock")
    (folder / "mine.yaml").write_text(f"{JAX.path.read_text()}setup: [{json.dumps(step)}]\n")
    return str(folder / "mine.yaml")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A conda channel on loopback, and a lock that wants its one package."""
    (tmp_path / "noarch").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    digest = hashlib.sha256(b"right").hexdigest()
    package = Package(name="a", version="1", file="a.conda", sha256=digest, size=5, subdir="noarch")
    lock = load_lock(JAX).model_copy(update={"installer": package, "conda": (), "wheels": ()})
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DLMARKS_CONDA_CHANNEL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(file=tmp_path / "noarch/a.conda", lock=lock)
        server.shutdown()


def test_only_a_package_with_the_locked_hash_enters_the_cache(mirror, folder):
    home = Home(folder)
    fetch = partial(packages.fetch, mirror.lock, "a", home, Progress())
    with pytest.raises(packages.FetchError, match="answered 404"):
        fetch()
    mirror.file.write_text("wrong")
    with pytest.raises(DlmarksError, match="does not match the sha256"):
        fetch()
    assert packages.missing_packages([mirror.lock], home)
    mirror.file.write_text("right")
    fetch()
    mirror.file.unlink()
    fetch()
    assert packages.cached_path(mirror.lock.installer, home).read_text() == "right"


@pytest.mark.parametrize("damage", ["", "ri", "wrong"])
def test_a_damaged_download_is_fetched_again(mirror, folder, capsys, damage):
    mirror.file.write_text("right")
    cached = packages.cached_path(mirror.lock.installer, Home(folder))
    cached.parent.mkdir(parents=True)
    cached.write_text(damage)
    packages.fetch(mirror.lock, "a", Home(folder), Progress())
    assert cached.read_text() == "right"
    assert "a.conda is damaged" in capsys.readouterr().err


def test_with_no_internet_the_command_for_the_login_node_is_printed(cli, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DLMARKS_CONDA_CHANNEL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        error = cli("run", "--runtime", "native", "--framework", "jax", status=2).err
    assert re.search(
        r"login node:\s+DLMARKS_HOME=\S+ \S*dlmarks build .*--stack jax-0.12-cpu", error
    )


def test_space_is_checked_before_fetching(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e9))
    error = cli("build", "--gpu", "p100", "--runtime", "native", status=2).err
    assert re.search(r"needs about \d\d\.\d GB in .* which has 5.0 GB free", error)
    assert not (tmp_path / "home/packages").exists()


def test_a_named_runtime_never_falls_back_but_auto_does(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setattr(ImageStore, "_build_all", lambda self, stacks: print(self.runtime.name))
    assert "no Docker daemon answers" in cli("build", "--runtime", "docker", status=2).err
    assert "neither apptainer nor" in cli("build", "--runtime", "singularity", status=2).err
    done = cli("build")
    assert done.out == "native\n"
    assert "No container can be had" in done.err
    assert "install Docker" in done.err


@pytest.mark.engines
def test_only_the_default_base_falls_back_to_the_bootstrapped_one(docker, monkeypatch):
    def refuse(reference):
        raise BaseUnavailableError(f"cannot pull {reference}")

    monkeypatch.setattr(docker, "pull", refuse)
    assert ImageStore(docker, "", candidate_bases(None))._base.identity == BOOTSTRAP.identity
    with pytest.raises(BaseUnavailableError, match="site/debian"):
        ImageStore(docker, "", candidate_bases("site/debian")).ensure([JAX])


@pytest.mark.engines
def test_with_no_base_auto_falls_back_and_then_stops_asking(apptainer, cli, monkeypatch):
    attempts, built = [], set()

    def build(store, stacks):
        attempts.append(store.runtime.name)
        if store.runtime.is_container:
            raise BaseUnavailableError("no base")
        store.runtime.home.folder("images", "native")
        built.update(("native", stack.name) for stack in stacks)

    monkeypatch.setattr(ImageStore, "_build_all", build)
    monkeypatch.setattr(
        ImageStore, "is_built", lambda s, stack: (s.runtime.name, stack.name) in built
    )
    assert "No container can be had" in cli("build").err
    assert ("apptainer" in attempts, attempts[-1]) == (True, "native")
    attempts.clear()
    assert "no base image could be had before" in cli("build").err
    assert attempts == []


@pytest.mark.engines
def test_the_bootstrapped_base_holds_nothing_of_the_host(apptainer):
    with tarfile.open(base_archive(BOOTSTRAP, apptainer.home, Progress())) as archive:
        names = archive.getnames()
    assert "./bin/sh" in names
    assert not [name for name in names if re.search(r"/etc/(resolv|hostname|ssl|apt/sou)", name)]


@pytest.mark.frameworks
@pytest.mark.system
def test_a_command_runs_as_a_case_would(runtime, folder):
    work = folder / 'odd, "name": here'
    work.mkdir()
    script = """
import importlib.util, json, os, socket, subprocess, sys, jax
open("made here", "w").write(sys.stdin.read())
print(json.dumps({
    "uid": os.getuid(), "variables": dict(os.environ), "home": os.listdir(os.environ["HOME"]),
    "links": [name for _, name in socket.if_nameindex()],
    "bytecode": os.stat(importlib.util.cache_from_source(jax.__file__)).st_size,
    "build": os.path.exists("/opt/dlmarks-build"), "groups": os.getgroups(),
    "localhost": socket.gethostbyname("localhost"),
    "ldconfig": subprocess.call(["/sbin/ldconfig", "-p"], stdout=subprocess.DEVNULL),
}))
sys.exit(7)"""
    leaks = {"SECRET": "1", "APPTAINERENV_SECRET": "1", "PYTHONPATH": "/nowhere"}
    command = (
        "exec",
        "--runtime",
        runtime.name,
        "--framework",
        "jax",
        "--",
        "python",
        "-Bc",
        script,
    )
    groups = {"extra_groups": [44]} if runtime.name == "docker" and os.getuid() == 0 else {}
    done = dlmarks(*command, status=7, cwd=work, input="héllo", env=os.environ | leaks, **groups)
    seen = json.loads(done.stdout)
    assert (work / "made here").read_text() == "héllo"
    assert (seen["uid"], seen["home"], seen["build"]) == (os.getuid(), [], False)
    assert not {"SECRET", "PYTHONPATH"} & set(seen["variables"])
    assert seen["bytecode"] > 0
    assert (seen["localhost"], seen["ldconfig"]) == ("127.0.0.1", 0)
    assert set(groups.get("extra_groups", ())) <= set(seen["groups"])
    if runtime.is_container:
        assert seen["links"] == ["lo"]


@pytest.mark.engines
def test_apptainer_passes_the_chosen_gpu_through_its_clean_environment(apptainer):
    image = ImageStore(apptainer, "", [BOOTSTRAP]).ensure([JAX])[JAX.name]
    output = Output()
    with apptainer.home.scratch() as scratch:
        launch = Launch(["printenv", "CUDA_VISIBLE_DEVICES"], scratch, gpu_uuid="GPU-1234")
        launch.create_folders()
        assert apptainer.run(image, launch, output).ok
    assert output.last_lines() == "GPU-1234"
    # Where a site has --nv use nvidia-container-cli, that reads the engine's own environment.
    command = apptainer._exec(apptainer._start_of(image), launch)
    assert command.environment["NVIDIA_VISIBLE_DEVICES"] == "GPU-1234"


@pytest.mark.frameworks
@pytest.mark.system
def test_what_the_driver_compiles_in_one_launch_is_there_in_the_next(runtime, mark):
    image = ImageStore(runtime, "", [BOOTSTRAP]).ensure([JAX])[JAX.name]
    file, output = f'"$CUDA_CACHE_PATH/{mark}"', Output()
    for script in (f'echo "$CUDA_CACHE_MAXSIZE" >{file}', f"cat {file} && rm {file}"):
        with runtime.home.scratch() as scratch:
            launch = runtime.prepared(Launch(["sh", "-c", script], scratch, gpu_uuid="GPU-1234"))
            # No engine here has a GPU to pass.
            assert runtime.run(image, replace(launch, gpu_uuid=None), output).ok, output.text()
    assert int(output.last_lines()) >= 2 << 30


@pytest.mark.engines
@pytest.mark.skipif(shutil.which("nvidia-container-runtime-hook"), reason="the toolkit is here")
def test_docker_without_the_nvidia_toolkit_is_found_out_before_building(docker):
    with pytest.raises(RuntimeUnavailableError, match="NVIDIA Container Toolkit"):
        docker.check(needs_gpu=True)
    assert docker._client.images.list("dlmarks/probe") == []


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_a_stopped_build_leaves_no_image_and_nothing_running(runtime, folder, mark, number):
    stack = jax_with_setup(folder, f'"$prefix/bin/python" -c "import time; time.sleep(300)" {mark}')
    store = ImageStore(runtime, "", [BOOTSTRAP])
    command = command_line("build", "--runtime", runtime.name, "--stack", stack)
    with subprocess.Popen(command, stderr=subprocess.PIPE) as driver:
        try:
            wait_until(lambda: processes_marked(mark), driver)
            assert not store.is_built(find_stack(stack))
        finally:
            driver.send_signal(number)
        driver.communicate()
    wait_until(lambda: not processes_marked(mark), limit_s=30)
    assert not store.is_built(find_stack(stack))
    # The next build of anything clears away the remains.
    store.ensure([])
    # A run in the other process may have begun that first, and not be done.
    wait_until(lambda: not list(runtime.home.root.glob("images/*/mine-*")), limit_s=30)
    if runtime.storage:
        ours = f"--filter=label={OWNER_LABEL}={runtime._owner}"
        assert run([runtime.name, "ps", "--all", "--quiet", ours]).stdout == ""


@pytest.mark.frameworks
@pytest.mark.system
def test_a_failed_build_quotes_its_cause_and_keeps_its_log(folder):
    stack = jax_with_setup(folder, "echo no such luck; false")
    error = dlmarks("build", "--runtime", "native", "--stack", stack, status=2).stderr
    assert "no such luck\n  log: " in error
    log = Home.from_environment().root / "logs" / error.split("/")[-1].strip()
    assert "+ jax==0.12.1" in log.read_text()
    log.unlink()


@pytest.mark.frameworks
@pytest.mark.system
def test_two_builds_at_once_share_one_image(folder):
    """Both start with an empty cache, in a DLMARKS_HOME with a space and an accent."""
    environment = os.environ | {"DLMARKS_HOME": str(folder)}
    command = command_line("build", "--runtime", "native", "--framework", "jax")
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    drivers = [subprocess.Popen(command, text=True, **options) for _ in range(2)]
    (first, first_log), (second, second_log) = (driver.communicate() for driver in drivers)
    assert [driver.returncode for driver in drivers] == [0, 0], first_log + second_log
    assert first == second
    assert (first_log + second_log).count("built in") == 1
    run([f"{first.strip()}/bin/python", "-c", "import jax"])
    assert "Building" not in run(command, env=environment).stderr
    shutil.rmtree(folder)


@pytest.mark.engines
def test_a_rendered_folder_builds_with_plain_apptainer(apptainer, tmp_path):
    dlmarks("render", "--stack", JAX.name, "--out", tmp_path)
    options = {"cwd": tmp_path / JAX.name, "env": apptainer.program.environment(tmp_path)}
    run([apptainer.program.path, "build", "--sandbox", "image", "Singularity.def"], **options)
    script = "import jax; print(jax.__version__)"
    assert (
        run([apptainer.program.path, "run", "image", "-c", script], **options).stdout == "0.12.1\n"
    )
    shutil.rmtree(tmp_path / JAX.name)


@pytest.mark.engines
def test_plain_docker_builds_a_rendered_folder_into_the_same_image(docker, tmp_path, mark):
    def facts(name):
        settings = docker._client.images.get(name).attrs["Config"]
        labels = {label: value for label, value in settings["Labels"].items() if value}
        labels.pop(BASE_LABEL, None)
        listing = "find /opt /dlmarks /work /etc/ld.so.cache -printf '%p %y %m\\n' | sort"
        files = run(["docker", "run", "--rm", "--network=none", name, "sh", "-c", listing]).stdout
        return sorted(settings["Env"]), settings["Cmd"], settings["Entrypoint"] or [], labels, files

    ours = ImageStore(docker, "", [BOOTSTRAP]).ensure([JAX])[JAX.name]
    dlmarks("render", "--stack", JAX.name, "--with-packages", "--out", tmp_path)
    build = ["docker", "build", "--network=none", "--force-rm", "--tag", mark, tmp_path / JAX.name]
    before = set(run(["docker", "images", "--quiet"]).stdout.split())
    try:
        run(build, env=os.environ | {"DOCKER_BUILDKIT": "0"})
        assert facts(mark) == facts(ours.reference)
    finally:
        made = set(run(["docker", "images", "--quiet"]).stdout.split()) - before
        run(["docker", "rmi", *made])


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_either_installer_refuses_a_wheel_with_another_hash(tmp_path, installer):
    dlmarks("render", "--stack", JAX.name, "--with-packages", "--out", tmp_path)
    folder = tmp_path / JAX.name
    (wheel,) = folder.glob("packages/wheels/opt_einsum*")
    content = wheel.read_bytes()
    wheel.unlink()  # a hard link to the cache
    wheel.write_bytes(content)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.comment = b"changed"
    if installer == "pip":
        (folder / "packages/uv").unlink()
    done = subprocess.run(["sh", folder / "install.sh", tmp_path / "made"], capture_output=True)
    assert done.returncode
    assert {"uv": b"Hash mismatch", "pip": b"DO NOT MATCH THE HASHES"}[installer] in done.stderr
    shutil.rmtree(tmp_path)


def test_a_users_stack_is_locked_beside_its_file(cli, folder, monkeypatch):
    monkeypatch.delenv("DLMARKS_BASE")
    (folder / "mine.yaml").write_text(
        "framework: jax\nversion: 1\npython: 3.12\nwheels: [six==1.16.0]"
    )
    assert "Resolving mine" in cli("render", "--stack", folder / "mine.yaml", "--out", "a").err
    assert "Resolving" not in cli("render", "--stack", folder / "mine.yaml", "--out", "b").err
    cli("lock", "--stack", folder / "mine.yaml")
    lock = load_lock(find_stack(str(folder / "mine.yaml")))
    assert [wheel.file for wheel in lock.wheels] == ["six-1.16.0-py2.py3-none-any.whl"]
    assert {"python", "pip"} <= {package.name for package in lock.conda}
    assert "://" not in (folder / "mine.lock").read_text()


def test_a_lock_leaves_out_the_wheels_that_its_stack_does_without(cli, folder):
    text = "framework: jax\nversion: 1\npython: 3.12\nwheels: [python-dateutil==2.9.0]\n"
    (folder / "mine.yaml").write_text(text + "without_wheels: [six]")
    cli("lock", "--stack", folder / "mine.yaml")
    lock = load_lock(find_stack(str(folder / "mine.yaml")))
    assert [wheel.name for wheel in lock.wheels] == ["python-dateutil"]
    (folder / "mine.yaml").write_text(text)
    with pytest.raises(DlmarksError, match="out of date"):
        load_lock(find_stack(str(folder / "mine.yaml")))
