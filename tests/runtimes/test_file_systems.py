"""Shared file systems: no locks, limits on files, and a daemon that is shut out."""

import errno
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dlmarks import locks, storage
from dlmarks.catalog.lookup import find_stack
from dlmarks.checks import doctor
from dlmarks.errors import DlmarksError
from dlmarks.home import Home, is_abandoned
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.results.run_folder import RunFolder
from dlmarks.runtimes.native import Native
from many_jobs import cpu_stack
from support import BRIEF, cells_of, command_line, dlmarks, run

# NFS with no lock service, a file system that never had locks, Lustre, and Cray's DVS.
NO_LOCKS = [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524]
HOLDER = """
import fcntl, sys, time
from pathlib import Path
def refuse(*_): raise OSError(int(sys.argv[1]), "no locks")
fcntl.flock = refuse
from dlmarks.home import Home
from dlmarks.results.run_folder import RunFolder
with Home(Path("home").resolve()).scratch() as scratch, RunFolder(Path("run")).exclusive():
    print(scratch, flush=True)
    time.sleep(300)
"""


@pytest.fixture
def no_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "_has_flock_by_device", {})
    return request.param


@pytest.mark.parametrize("no_locks", NO_LOCKS, indirect=True)
def test_without_flock_a_living_holder_is_respected_and_a_killed_one_is_not(no_locks, folder):
    command = [sys.executable, "-c", HOLDER, str(no_locks)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as holder:
        try:
            scratch = Path(holder.stdout.readline().strip())
            assert not is_abandoned(scratch)
            with (
                pytest.raises(DlmarksError, match="another"),
                RunFolder(folder / "run").exclusive(),
            ):
                pass
        finally:
            holder.kill()
    assert is_abandoned(scratch)
    with RunFolder(folder / "run").exclusive():
        RunFolder(folder / "run").require_unused()


@pytest.mark.parametrize("holder_has_flock", [True, False])
def test_a_folder_in_use_outlives_a_sweep_that_locks_in_the_other_way(
    holder_has_flock, tmp_path, monkeypatch
):
    home = Home(tmp_path)
    monkeypatch.setattr(locks, "has_flock", lambda _: holder_has_flock)
    with home.scratch() as scratch:
        os.utime(scratch, (0, 0))
        monkeypatch.setattr(locks, "has_flock", lambda _: not holder_has_flock)
        home.sweep_scratch()
        assert scratch.exists()
        assert not is_abandoned(scratch)


@pytest.fixture
def python_with_jax():
    runtime, stack = Native(Home.from_environment(), Progress()), cpu_stack("jax")
    return Path(ImageStore(runtime, "", ()).ensure([stack])[stack.name].reference, "bin/python")


@pytest.mark.frameworks
@pytest.mark.parametrize("no_locks", [524], indirect=True)
def test_without_flock_a_run_is_verified(python_with_jax, no_locks, cli, tmp_path):
    """In a home of its own, since leases would not keep it from other tests' builds."""
    case = ("--python", python_with_jax, "--framework=jax", "--network=mnist", "--batch=4")
    cli("run", *BRIEF, *case, "--out", tmp_path / "run")
    assert [cell["status"] for cell in cells_of(tmp_path / "run")] == ["verified"]


@pytest.mark.parametrize("no_locks", [errno.ENOLCK], indirect=True)
def test_doctor_tells_of_a_shared_file_system_without_flock(no_locks, folder, monkeypatch):
    monkeypatch.setattr(storage, "file_system_of", lambda _: "lustre")
    seen = [finding.seen for finding in doctor._file_system(folder, "")]
    assert ["quota" in seen[0], "no `flock`" in seen[1]] == [True, True]


def test_on_a_shared_file_system_a_build_says_what_it_takes(folder, monkeypatch, capsys):
    monkeypatch.setattr(storage, "file_system_of", lambda _: "nfs4")
    ImageStore(Native(Home(folder), Progress()), "", [])._require_space(
        [find_stack("jax-0.12-cpu")]
    )
    assert re.search(r"takes up to [\d.]+ [MG]B and \d\d,\d{3} files", capsys.readouterr().err)


def in_a_small_file_system(namespaces, folder, limits, script, *arguments, **options):
    mount = f'mount -t tmpfs -o {limits} none "$0"; set +e; {script}'
    return run([*namespaces, "sh", "-ec", mount, folder, *arguments], **options)


def test_too_few_inodes_are_found_before_any_download(namespaces, folder):
    command = command_line("build", "--runtime=native", "--framework=jax")
    script = 'DLMARKS_HOME=$0 "$@"; status=$?; ls "$0"; exit $status'
    done = in_a_small_file_system(
        namespaces, folder, "size=9g,nr_inodes=500", script, *command, status=2
    )
    assert re.search(r"makes about [\d,]+ files in .* which has room for 4\d\d", done.stderr)
    assert "packages" not in done.stdout


@pytest.mark.frameworks
@pytest.mark.system
def test_a_run_that_runs_out_of_inodes_keeps_what_it_has_and_goes_on_later(namespaces, tmp_path):
    (small := tmp_path / "small").mkdir()
    words = ("run", *BRIEF, "--runtime=native", "--framework=jax", "--repeats=3", "--out")
    dlmarks("build", "--runtime=native", "--framework=jax")
    script = '"$@" "$0/run"; status=$?; cp -R "$0/run" "$0/.."; exit $status'
    done = in_a_small_file_system(
        namespaces, small, "nr_inodes=18", script, *command_line(*words), status=2
    )
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    kept = {path: path.read_bytes() for path in tmp_path.glob("run/cases/*/*.json")}
    assert 0 < len(kept) < 3
    dlmarks(*words, tmp_path / "run")
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert len(list(tmp_path.glob("run/cases/*/*.json"))) >= 3


@pytest.mark.engines
def test_a_home_that_the_daemon_cannot_see_is_found_before_any_download(docker, namespaces, folder):
    stack = folder.with_name("unbuilt.yaml")
    jax = find_stack("jax-0.12-cpu")
    shutil.copy(jax.path, stack)
    shutil.copy(jax.lock_path, stack.with_suffix(".lock"))
    command = command_line("build", "--runtime=docker", "--stack", stack)
    script = 'DLMARKS_HOME=$0 "$@"; status=$?; ls "$0"; exit $status'
    done = in_a_small_file_system(namespaces, folder, "size=9g", script, *command, status=2)
    assert "put DLMARKS_HOME on a local disk" in done.stderr
    assert "packages" not in done.stdout
