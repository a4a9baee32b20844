"""An ordinary user with the engines, and the ranges of user ids, that real sites have."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import cells_of, run, unavailable

pytestmark = pytest.mark.engines

QUICK = ("--gpu", "cpu", "--quick", "--framework", "jax", "--network", "mnist", "--out", "run")
NO_NEWUIDMAP = "for p in newuidmap newgidmap; do mount --bind /dev/null /usr/bin/$p; done"
NO_USER_NAMESPACES = "#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2; exit 1\n"


def engine(name):
    folder = Path(os.environ.get("DLMARKS_TEST_ENGINES", ""), name, "bin")
    if not folder.is_dir():
        unavailable(f"{name} is not installed; see scripts/engines.sh")
    return folder


def with_a_range(user, then="true"):
    """In mounts and processes of its own, so that the range and any helper end with the command."""
    table = user.folder / "subuid"
    table.write_text(f"{user.entry.pw_name}:500000:65536\n")
    script = f'mount --bind "$0" /etc/subuid; mount --bind "$0" /etc/subgid; {then}; "$@"'
    return ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script, table]


def dlmarks(user, *arguments, path, before=(), status=0, **variables):
    home = user.folder / "cache"
    if not home.exists():
        user.share_packages(home)
    search = ":".join(map(str, [*path, "/usr/bin", "/bin"]))
    command = [*before, *user.command(PATH=search, DLMARKS_HOME=home, **variables)]
    done = run([*command, user.clone / ".venv/bin/dlmarks", *arguments], status, cwd=user.folder)
    assert "Traceback" not in done.stderr
    return done


def verified_under(user):
    (cell,) = cells_of(user.folder / "run")
    assert cell["status"] == "verified"
    (record,) = {path.read_text() for path in user.folder.glob("run/cases/*/p1-a1.json")}
    return json.loads(record)["provenance"]["engine"]


def program(folder, name, text):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)
    return folder


def site_that_only_runs(user):
    real = engine("singularityce") / "singularity"
    refusal = "echo 'FATAL: requires root or some kind of fake root' >&2; exit 255"
    text = f'#!/bin/sh\ncase "$*" in *--writable*) {refusal};; esac\nexec {real} "$@"\n'
    site = program(user.folder / "site", "singularity", text)
    (site / "unsquashfs").symlink_to(real.with_name("unsquashfs"))
    return site


@pytest.mark.parametrize(
    ("name", "version"), [("singularityce", "version 3.9.5"), ("old-apptainer", "version 1.1.3")]
)
def test_with_no_range_a_run_is_verified_and_its_image_is_unpacked_once(user, name, version):
    """Neither of these can mount a SIF for a user, and would unpack it at every start."""
    done = dlmarks(user, "run", *QUICK, "--runtime", "singularity", path=[engine(name)])
    assert version in verified_under(user)
    assert done.stderr.count("Unpacking") == 1
    assert not (user.folder / "cache/tools").exists()

    (unpacked,) = user.folder.glob("cache/images/apptainer/*.unpacked")
    shutil.rmtree(next(unpacked.glob("opt/stack/lib/python3.12/site-packages/jaxlib")))
    words = ("exec", "--runtime", "singularity", "--framework", "jax", "--", "python", "-c")
    healed = dlmarks(user, *words, "import jax", path=[engine(name)])
    assert "has changed since it was made" in healed.stderr


def test_a_range_with_no_newuidmap_does_no_harm(user):
    before, path = with_a_range(user, NO_NEWUIDMAP), [engine("apptainer")]
    dlmarks(user, "run", *QUICK, "--runtime", "apptainer", path=path, before=before)
    assert "apptainer version 1.4.5" in verified_under(user)


def test_an_engine_that_cannot_build_runs_what_another_has_built(user):
    path = [site_that_only_runs(user)]
    report = dlmarks(user, "doctor", "--format=json", path=path).stdout
    assert "in a user namespace; it cannot build, so an Apptainer that dlmarks will" in report
    assert not (user.folder / "cache/tools").exists()
    done = dlmarks(user, "run", *QUICK, "--runtime", "singularity", path=path)
    assert "installs its own Apptainer" in done.stderr
    assert "version 3.9.5" in verified_under(user)


def test_where_nothing_can_build_nothing_is_downloaded(user):
    (user.folder / "cache").mkdir()
    user.take(user.folder / "cache")
    site = program(site_that_only_runs(user), "unshare", NO_USER_NAMESPACES)
    error = dlmarks(user, "run", *QUICK, "--runtime", "singularity", path=[site], status=2).stderr
    assert all(words in error for words in ("fake root", "dlmarks load", "--runtime native"))
    assert not {"packages", "bases", "tools"} & {path.name for path in user.folder.glob("cache/*")}


def test_rootless_podman_verifies_a_run(user):
    if not shutil.which("podman"):
        unavailable("podman is not installed")
    (settings := user.folder / "containers.conf").write_text(
        '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
    )
    (user.folder / "state").mkdir(mode=0o700)
    user.take(user.folder)
    variables = {"CONTAINERS_CONF": settings, "XDG_RUNTIME_DIR": user.folder / "state"}
    words = ("run", *QUICK, "--runtime", "podman")
    dlmarks(user, *words, path=[], before=with_a_range(user), **variables)
    assert "Podman" in verified_under(user)
