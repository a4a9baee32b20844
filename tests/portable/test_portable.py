"""Bundles, self-contained and foreign SIFs, cleaning, and reproducing."""

import hashlib
import io
import json
import os
import shutil
import tarfile

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.home import Home
from dlmarks.images.base import BOOTSTRAP
from dlmarks.portable.bundle import write_archive
from dlmarks.provisioning.image_store import ImageStore
from support import BRIEF, DATA, cells_of, dlmarks, run

JAX = find_stack("jax-0.12-cpu")
SELECTION = ("--gpu", "cpu", "--framework", "jax", "--network", "cifar10", "--quick")
ADDED = ("--pip", "einops==0.8.1")


def added_to(run):
    records = (json.loads(path.read_text()) for path in run.glob("cases/*/*.json"))
    return [record["provenance"]["added_packages"] for record in records]


def statuses(path):
    return [(cell["status"], cell["runtime"], cell["stack"]) for cell in cells_of(path)]


@pytest.mark.engines
def test_a_bundle_runs_for_an_ordinary_user_with_nothing_else(apptainer, user, namespaces):
    bundle = user.folder / "cpu.bundle"
    dlmarks("bundle", *SELECTION, *ADDED, "--out", bundle)
    # No Apptainer on its PATH, no caches, and no route out.
    bare = user.command(PATH="/usr/bin:/bin", DLMARKS_HOME="/nowhere")
    # With FUSE closed too, so that the image must be unpacked.
    close_fuse = '[ ! -e /dev/fuse ] || mount --bind /dev/null /dev/fuse; exec "$@"'
    unpack = [*namespaces, "sh", "-c", close_fuse, "sh", *bare, "sh", bundle, "un packed"]
    run([*unpack, "run", *SELECTION, *ADDED, "--out", "run"], cwd=user.folder)
    assert added_to(user.folder / "run") == [{"einops": "0.8.1"}]
    assert statuses(user.folder / "run") == [("verified", "apptainer", JAX.name)]
    again = run([*unpack, "report", "run"], cwd=user.folder)
    assert ("1 of 1 cell verified" in again.stdout, again.stderr) == (True, "")


@pytest.mark.engines
def test_an_ordinary_user_installs_apptainer_and_it_is_found(user):
    bare = user.command(PATH="/usr/bin:/bin", DLMARKS_HOME=user.folder / "cache")
    done = run([*bare, user.clone / ".venv/bin/dlmarks", "install-apptainer"], cwd=user.folder)
    assert done.stdout == f"{user.folder}/cache/tools/apptainer/bin/apptainer\n"
    assert "starts containers here" in done.stderr


@pytest.mark.engines
def test_a_self_contained_sif_writes_results_by_itself(apptainer, folder, namespaces):
    dlmarks("bundle", *BRIEF, "--framework", "jax", *ADDED, "--out", folder / "x.sif")
    (work := folder / "work").mkdir()
    command = [
        apptainer.program.path,
        "run",
        "--nv",
        "--bind",
        work,
        folder / "x.sif",
        "--gpu",
        "cpu",
    ]
    done = run([*namespaces, *command], cwd=work, env=apptainer.program.environment(folder))
    assert "1 of 1 cell verified" in done.stdout
    assert statuses(next(work.glob("results/*"))) == [("verified", "apptainer", JAX.name)]
    assert added_to(next(work.glob("results/*"))) == [{"einops": "0.8.1"}]
    (folder / "x.sif").unlink()


@pytest.mark.engines
def test_an_image_from_docker_is_converted_and_used(apptainer, docker, tmp_path):
    image = ImageStore(docker, "", [BOOTSTRAP]).ensure([JAX])[JAX.name]
    run(["docker", "save", "--output", tmp_path / "jax.tar", image.reference])
    first, second = ({"env": os.environ | {"DLMARKS_HOME": str(tmp_path / n)}} for n in "ab")
    sif = dlmarks("load", tmp_path / "jax.tar", **first).stdout.strip()
    assert "Warning" not in dlmarks("load", sif, **second).stderr
    done = dlmarks("run", *SELECTION, "--runtime", "apptainer", "--out", tmp_path / "run", **second)
    assert "Building" not in done.stderr
    assert statuses(tmp_path / "run") == [("verified", "apptainer", JAX.name)]

    os.truncate(sif, 50_000_000)
    dlmarks("load", sif, status=2, **second)
    assert next(tmp_path.glob("b/images/apptainer/*.sif")).stat().st_size > 50_000_000
    shutil.rmtree(tmp_path)


@pytest.fixture
def small_bundle(tmp_path):
    """The real header, over an installer that only leaves a mark."""
    (tmp_path / "install").write_text('mkdir "$1"\n' + "#" * 3000)
    write_archive(tmp_path / "b", {"setup/install-tools.sh": tmp_path / "install"}, "it's $(x)")
    return tmp_path / "b"


def test_a_damaged_or_truncated_bundle_is_refused_before_anything_is_written(
    small_bundle, tmp_path
):
    whole = small_bundle.read_bytes()
    flipped = whole.replace(b"###", b"#!#", 1)
    for content in (
        flipped,
        whole.replace(b"Unpacking", b"Unpicking"),
        whole[:-1],
        whole[:4000],
        whole[:900],
    ):
        small_bundle.write_bytes(content)
        run(["sh", small_bundle, tmp_path / "out"], status=2)
        assert not (tmp_path / "out").exists()
    small_bundle.write_bytes(whole)
    assert "holds other files" in run(["sh", small_bundle, tmp_path], status=2).stderr
    assert "it's $(x)" in run(["sh", small_bundle, "--help"]).stdout
    run(["sh", small_bundle, tmp_path / "out"])
    assert (tmp_path / "out/tools").is_dir()


@pytest.mark.parametrize("name", ["../escaped", "ABSOLUTE", "link"])
def test_a_bundle_cannot_write_outside_its_folder(small_bundle, tmp_path, name):
    member = tarfile.TarInfo(name.replace("ABSOLUTE", str(tmp_path / "escaped")))
    if name == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    payload = io.BytesIO()
    with tarfile.open(fileobj=payload, mode="w") as archive:
        archive.addfile(member)
    _, _, script = small_bundle.read_bytes().partition(b"\n}\n")[0].split(b"\n", 2)
    rest = script + b"\n}\n" + payload.getvalue()
    small_bundle.write_bytes(
        f"#!/bin/sh\nchecksum={hashlib.sha256(rest).hexdigest()}\n".encode() + rest
    )
    assert "outside its folder" in run(["sh", small_bundle, tmp_path / "out"], status=2).stderr
    assert not {"out", "escaped"} & {path.name for path in tmp_path.iterdir()}


def test_clean_frees_only_what_dlmarks_made(cli, tmp_path):
    ours = [
        "packages/0123456789abcdef/a.whl",
        *(f"images/apptainer/j-0123456789ab.{end}" for end in ("sif", "sha256")),
    ]
    theirs = [
        "thesis.tex",
        "images/cat.png",
        "images/apptainer/mine-202401151200.sif",
        "logs/build-thesis.log",
    ]
    theirs += ["tmp/my.precious/a", "tools/apptainer/bin/apptainer", "apptainer/cache/blob"]
    for name in ours + theirs:
        (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "home" / name).write_bytes(bytes(2_000_000))
    (tmp_path / "home/packages/fedcba9876543210").symlink_to(tmp_path / "home/images")

    def left():
        return [name for name in ours + theirs if (tmp_path / "home" / name).exists()]

    assert "6 MB" in cli("clean").out
    with Home.from_environment().scratch():
        assert "is at work" in cli("clean", "--all", status=2).err
    assert left() == ours + theirs
    assert cli("clean", "packages").out == "Freed 2 MB.\n"
    assert cli("clean", "datasets").out == "Freed 0 MB.\n"
    assert left() == ours[1:] + theirs
    cli("clean", "--all")
    assert left() == theirs


@pytest.mark.engines
def test_clean_removes_an_engines_image_that_this_home_built(docker, cli, tmp_path, mark):
    tag = f"dlmarks/mine:{mark[:12]}"
    tarfile.open(tmp_path / "empty.tar", "w").close()
    run(["docker", "import", tmp_path / "empty.tar", tag])
    cli("clean", "images")
    assert docker._client.images.list("dlmarks/mine"), "another home's image stays"
    (Home.from_environment().folder("images", "docker") / f"mine-{mark[:12]}").write_text(
        f"{tag} 0"
    )
    cli("clean", "images")
    assert not docker._client.images.list("dlmarks/mine")


@pytest.mark.frameworks
@pytest.mark.system
def test_reproduce_uses_the_runs_own_recipes_after_they_have_changed(folder):
    for name in ("tiny.yaml", "brief.yaml"):
        shutil.copy(DATA / name, folder)
    stack = shutil.copy(JAX.path, folder)
    shutil.copy(JAX.lock_path, folder)
    options = ("--gpu", "cpu", "--runtime", "native", "--study", "brief.yaml", "--stack", stack)
    dlmarks("run", *options, "--batch", 6, "--step", "forward", "--out", "old", cwd=folder)

    (folder / JAX.path.name).write_text(JAX.path.read_text().replace("0.12.1", "0.11.0"))
    for name in (JAX.lock_path.name, "tiny.yaml", "brief.yaml"):
        (folder / name).unlink()
    done = dlmarks("reproduce", "old", "--out", "new", cwd=folder)
    assert "old (old) against new (new)" in done.stdout
    old, new = (
        json.loads(next(folder.glob(f"{n}/cases/*/*.json")).read_text()) for n in ("old", "new")
    )
    assert (new["key"], new["status"]) == (old["key"], "verified")
    assert new["provenance"]["lock_hash"] == old["provenance"]["lock_hash"]
    assert new["provenance"]["libraries"]["framework"] == "0.12.1"

    (folder / "old/inputs/stacks" / JAX.lock_path.name).unlink()
    assert (
        "lacks the stack file or the lock"
        in dlmarks("reproduce", "old", status=2, cwd=folder).stderr
    )
