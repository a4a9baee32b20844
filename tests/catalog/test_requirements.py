"""What --pip takes: requirements, and files of them as people save them."""

import codecs
import json
import sys

import pytest

from dlmarks.catalog.requirements import read_requirements, requirement_files
from dlmarks.errors import DlmarksError
from support import PROJECT, run

TEXT = """\
# Für das Modell

Einops == 0.8.1   # pinned
timm>=1.0 \\
    --hash=sha256:aa \\
    --hash=sha256:bb
\ttyping_extensions ; python_version < "3.11"
fsspec[http]"""
MEANT = (
    "einops==0.8.1",
    "fsspec[http]",
    "timm>=1.0",
    'typing-extensions; python_version < "3.11"',
)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode("cp1252"),
        f"{TEXT}\n\n{TEXT} \\\n".encode(),
    ],
    ids=["plain", "BOM and CRLF", "PowerShell", "CR and Latin", "twice"],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "requirements.txt").write_bytes(content)
    assert read_requirements(["requirements.txt"], tmp_path) == MEANT
    assert read_requirements(MEANT, tmp_path) == MEANT, "a stored request is read again"


def test_a_file_includes_others_from_its_own_folder(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/all.txt").write_text("-r base.txt\n")
    (tmp_path / "sub/base.txt").write_text("einops\n")
    assert read_requirements(["timm", "sub/all.txt"], tmp_path) == ("einops", "timm")
    assert requirement_files(["timm", "sub/all.txt"], tmp_path) == set(tmp_path.glob("sub/*"))
    (tmp_path / "sub/base.txt").write_text("--requirement all.txt\n")
    with pytest.raises(DlmarksError, match="includes itself"):
        read_requirements(["sub/all.txt"], tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("einops timm", "one package at a time"),
        ("numpy=1.26.4=py312_0", "is not a requirement"),
        ("-e .", "not a package of an index"),
        ("git+https://example.org/a.git", "not a package of an index"),
        ("a @ file:///tmp/a", "not a package of an index"),
        ("dist/a-1-py3-none-any.whl", "not a package of an index"),
        ("--extra-index-url https://example.org", "PIP_INDEX_URL names another index"),
    ],
)
def test_what_cannot_be_locked_is_refused_with_its_line(cli, tmp_path, line, message):
    (tmp_path / "r.txt").write_text(f"einops\n\n{line}\n")
    error = cli("plan", "--pip", "r.txt", status=2).err
    assert "r.txt, line 3" in error
    assert message in error
    assert message in cli("plan", f"--pip={line}", status=2).err


def test_a_missing_file_is_not_taken_for_a_package(cli):
    error = cli("plan", "--pip", "requirments.txt", status=2).err
    assert "cannot read the requirements file requirments.txt" in error


def test_a_study_adds_its_packages_to_the_flags_but_not_to_an_existing_python(cli, tmp_path):
    (tmp_path / "s").mkdir()
    (tmp_path / "s/needs.txt").write_text("timm\n")
    (tmp_path / "s/s.yaml").write_text("pip: needs.txt\nworkloads: [{network: mnist}]\n")
    command = ("plan", "--gpu", "cpu", "--study", "s/s.yaml")
    cases = json.loads(cli(*command, "--pip", "einops", "--format", "json").out)["cases"]
    assert [case["added_packages"] for case in cases] == [["einops", "timm"]] * 3
    assert "on top" not in cli(*command, "--python", sys.executable).out
    error = cli(*command, "--python", sys.executable, "--pip", "einops", status=2).err
    assert "--pip can add nothing" in error


def test_make_takes_packages_and_images_only_from_its_own_arguments(monkeypatch):
    dry = ["make", "--dry-run", "--old-file=setup", "suite"]
    printed = run([*dry, "PIP=einops timm>=1", "IMAGE=a.sif b:1"], cwd=PROJECT).stdout
    assert "run --pip 'einops' --pip 'timm>=1' --image 'a.sif' --image 'b:1'" in printed
    monkeypatch.setenv("PIP", "pip3")
    monkeypatch.setenv("IMAGE", "of-the-pipeline")
    assert "--" not in run(dry, cwd=PROJECT).stdout
