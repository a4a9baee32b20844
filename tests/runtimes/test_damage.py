"""Images that were changed, purged, moved or cut short after they were built."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.catalog.versions import is_same_release
from dlmarks.home import Home
from dlmarks.images import base
from dlmarks.images.recipe import render
from dlmarks.progress import Progress
from dlmarks.runtimes import seals
from dlmarks.runtimes.apptainer import Apptainer
from support import BRIEF, cells_of, dlmarks

JAX = find_stack("jax-0.12-cpu")
DAMAGE = {
    "purged": lambda tree: (tree / "lib/a.py").unlink(),
    "cut short": lambda tree: (tree / "lib/a.py").write_text("a"),
    "added to": lambda tree: (tree / "lib/b.py").touch(),
    "renamed": lambda tree: (tree / "lib").rename(tree / "lib2"),
}


@pytest.fixture
def tree(folder):
    (folder / "tree/lib/__pycache__").mkdir(parents=True)
    (folder / "tree/lib/a.py").write_text("a = 1")
    seals.seal_tree(folder / "tree")
    seals._whole_trees.clear()
    return folder / "tree"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_changed_tree_is_not_whole(tree, damage):
    DAMAGE[damage](tree)
    assert not seals.is_tree_whole(tree)


def test_new_bytecode_and_times_do_no_harm_but_another_path_does(tree):
    (tree / "lib/__pycache__/a.pyc").touch()
    os.utime(tree / "lib/a.py", (0, 0))
    assert seals.is_tree_whole(tree)
    assert not seals.is_tree_whole(Path(shutil.copytree(tree, tree.with_name("copy"))))


@pytest.mark.parametrize(
    ("content", "is_whole"), [(b"image", True), (b"ima", False), (b"IMAGE", False)]
)
def test_a_sif_is_found_only_with_the_content_that_was_built(folder, capsys, content, is_whole):
    runtime, recipe = Apptainer(Home(folder), Progress()), render(JAX, base.BOOTSTRAP)
    (folder / "draft").write_bytes(b"image")
    os.utime(folder / "draft", (1, 1))
    seals.seal_sif(folder / "draft", runtime._sif(recipe), "sha256:1")
    runtime._sif(recipe).write_bytes(content)
    image = runtime.find(recipe)
    assert (image and image.base_digest) == ("sha256:1" if is_whole else None)
    assert ("has changed" in capsys.readouterr().err) != is_whole


@pytest.mark.parametrize("kept", [0, 512, 2000])
def test_a_base_that_was_cut_short_is_made_again(folder, monkeypatch, kept):
    def bootstrap(path, home):
        (folder / "file").write_bytes(bytes(5000))
        with tarfile.open(folder / "raw.tar", "w") as raw:
            raw.add(folder / "file", "./file")
        base._copy_without_host_traces(folder / "raw.tar", path)

    monkeypatch.setattr(base, "_bootstrap", bootstrap)
    path = base.base_archive(base.BOOTSTRAP, Home(folder), Progress())
    whole = path.read_bytes()
    os.truncate(path, kept)
    assert len(base.base_archive(base.BOOTSTRAP, Home(folder), Progress()).read_bytes()) == len(
        whole
    )


def test_what_frameworks_call_themselves_is_their_packages_release():
    same = [
        ("2.13.0+cpu", "2.13.0"),
        ("1.0.0", "1.0"),
        ("2.7", "2.7.post2"),
        ("2.7.1+cu126", "2.7.1"),
    ]
    assert all(is_same_release(*pair) for pair in same)
    assert not any(is_same_release(*pair) for pair in [("0.10.2", "0.12.1"), ("2.7.1", "2.7")])


@pytest.mark.frameworks
@pytest.mark.system
def test_a_changed_environment_fails_its_case_or_is_built_again(folder):
    (folder / "home").mkdir()
    (folder / "home/packages").symlink_to(Home.from_environment().folder("packages"))
    options = {"env": os.environ | {"DLMARKS_HOME": str(folder / "home")}, "cwd": folder}
    words = ("--runtime", "native", "--framework", "jax", *BRIEF)
    site = Path(dlmarks("build", *words, **options).stdout.strip(), "lib/python3.12/site-packages")

    # Every file keeps its size, so only what is loaded gives this away.
    version = site / "jax/version.py"
    version.write_text(version.read_text().replace("0.12.1", "0.12.9", 2))
    shutil.rmtree(site / "jax/__pycache__")
    dlmarks("run", *words, "--out", "other", status=1, **options)
    (record,) = (json.loads(path.read_text()) for path in folder.glob("other/cases/*/*.json"))
    assert (record["status"], record["step"]) == ("failed", None)
    assert record["reason"] == "jax 0.12.9 was loaded, and the lock has 0.12.1"

    shutil.rmtree(site / "jaxlib")
    assert "so it is made again" in dlmarks("run", *words, "--out", "healed", **options).stderr
    assert [cell["status"] for cell in cells_of(folder / "healed")] == ["verified"]
    shutil.rmtree(folder)
