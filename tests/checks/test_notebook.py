"""docs/try-a-gpu.ipynb in a real kernel, and the file that it leaves."""

import json
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from dlmarks.checks.probes import PRECISION_PROBE
from dlmarks.hardware.python_environment import installed_stacks
from dlmarks.results.evidence import pack_evidence
from ordinary_user import fresh_copy
from support import DATA, P100, PROJECT, cells_of, dlmarks

NOTEBOOK = PROJECT / "docs" / "try-a-gpu.ipynb"


def contents(archive):
    with zipfile.ZipFile(archive) as packed:
        return {name: packed.read(name).decode() for name in packed.namelist()}


def plant(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_the_notebook_stores_no_output():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.frameworks
@pytest.mark.system
def test_the_notebook_leaves_one_file_even_if_a_framework_fails(built, folder, tmp_path):
    shutil.make_archive(folder / "upload (1)", "zip", tmp_path, fresh_copy(tmp_path / "main").name)
    # The host has a broken framework, and a package that would displace one of dlmarks' own.
    plant(tmp_path / "host/torch/__init__.py", "raise RuntimeError('no kernel image is available')")
    plant(tmp_path / "host/pydantic.py", "raise ImportError('the host has an old one')")
    select = "--gpu cpu --framework jax --framework pytorch"
    variables = {
        "PYTHONPATH": str(tmp_path / "host"),
        "DLMARKS_HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path),
        "NOTEBOOK_PYTHON": built,
        "NOTEBOOK_CHECKS": f"{select} --check strict-fp32",
        "NOTEBOOK_STUDY": f"{select} --network mnist --quick",
    }
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=900).execute(cwd=folder, env=os.environ | variables)

    assert {path.name for path in folder.iterdir()} == {"upload (1).zip", "dlmarks-evidence.zip"}
    packed = folder / "dlmarks-evidence.zip"
    assert packed.stat().st_size < 50_000
    files = contents(packed)
    checks = json.loads(files["test-gpu.json"])["findings"]
    found = {(finding["seen"].partition(":")[0], finding["level"]) for finding in checks}
    assert found == {("jax", "ok"), ("pytorch", "fail")}
    cells = {cell["framework"]: cell for cell in cells_of(packed)}
    assert (cells["jax"]["status"], cells["pytorch"]["status"]) == ("verified", "failed")
    assert cells["jax"]["ms"] > 0
    log = Path(cells["pytorch"]["log"]).relative_to(packed)
    assert "no kernel image" in files[str(log)]
    assert "1 fine, 1 failed." in files["output.txt"]
    assert "unexpected" not in files["output.txt"]
    for private in (f"{Path.home()}/", f'"{socket.gethostname()}"', "(uid "):
        assert not [name for name, text in files.items() if private in text]
    page = notebook.cells[-1].outputs[-1].data["text/html"]
    assert "&lt;table" in page
    assert "jax 0.12" in page


@pytest.fixture
def find_source(tmp_path, monkeypatch):
    """The notebook's own function, in a folder that is laid out as Kaggle's."""
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")
    settings, installing, *_ = (
        cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code"
    )
    names = {}
    exec(f"{settings}\n{installing.partition('source = find_source()')[0]}", names)

    def call(source=""):
        names["SOURCE"] = source
        return names["find_source"]()

    return call


def test_an_upload_is_found_by_its_contents(find_source, tmp_path):
    plant(tmp_path / "working/cut-short.zip", "PK")
    plant(tmp_path / "working/data.tar.gz", "not an archive")
    pack_evidence(tmp_path / "nothing", "dlmarks-evidence.zip")
    with pytest.raises(RuntimeError, match="Upload a"):
        find_source()

    unpacked = tmp_path / "input/datasets/someone/upload/project-main"
    plant(unpacked / "suite/dlmarks/__main__.py")
    assert find_source() == str(unpacked)

    wheel = tmp_path / "input/upload/dlmarks-0.1.0-py3-none-any.whl"
    Path(shutil.make_archive(wheel, "zip", unpacked / "suite")).rename(wheel)
    assert find_source() == str(wheel)

    archive = shutil.make_archive(tmp_path / "working/any name", "gztar", unpacked)
    assert find_source() == archive


def test_a_source_is_a_path_or_a_git_url(find_source, tmp_path):
    url = "https://example.org/dlmarks.git@main"
    assert find_source(url) == find_source(f"git+{url}") == f"git+{url}"
    assert find_source("..") == str(tmp_path)
    with pytest.raises(RuntimeError, match="neither a file nor a URL"):
        find_source("missing.zip")


@pytest.mark.frameworks
@pytest.mark.system
def test_the_file_names_no_host_card_or_process_and_reports_the_same(
    pretence, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-laptop")
    pretence.card.computing = {7: "/usr/bin/secret-trainer"}
    options = (*pretence.select, "--network", PRECISION_PROBE, "--quick")
    checked = cli("test-gpu", *options, "--check", "identity", "--out", "kept/test-gpu.json")
    timed = cli("run", *options, "--no-cpu-baseline", "--out", "kept/run")
    plant(tmp_path / "kept/output.txt", checked.out + timed.out)
    before = "".join(path.read_text() for path in tmp_path.glob("kept/**/*.json"))
    pack_evidence("kept", "sent.zip")
    after = "".join(contents("sent.zip").values())
    for private in ("secret-laptop", "secret-trainer", P100.uuid[4:], '"user"', '"gpu_serial"'):
        assert private in before
        assert private not in after
    (own,), (sent,) = cells_of(tmp_path / "kept/run"), cells_of(tmp_path / "sent.zip")
    for name in ("device", "status", "ms", "logits_error", "flags"):
        assert sent[name] == own[name]


def test_a_host_may_have_the_name_of_a_device(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "cpu")
    shutil.copytree(DATA / "run-format-1", tmp_path / "kept/run")
    pack_evidence(tmp_path / "kept", tmp_path / "sent.zip")
    own, sent = (
        [(cell["device"], cell["ms"]) for cell in cells_of(tmp_path / name)]
        for name in ("kept/run", "sent.zip")
    )
    assert len(own) == 12
    assert sent == own


def test_a_file_with_no_run_or_cut_short_is_refused(cli, tmp_path):
    plant(tmp_path / "kept/output.txt", "dlmarks: error: no framework can run as asked")
    pack_evidence("kept", "sent.zip")
    assert "output.txt says what happened" in cli("report", "sent.zip", status=2).err
    (tmp_path / "cut.zip").write_bytes((tmp_path / "sent.zip").read_bytes()[:50])
    assert "cut.zip is damaged" in cli("report", "cut.zip", status=2).err


def test_figures_are_drawn_under_a_backend_that_only_jupyter_has(tmp_path):
    variables = os.environ | {"MPLBACKEND": "backend_of_a_notebook"}
    dlmarks("report", DATA / "run-format-1", "--out", tmp_path / "r.html", env=variables)
    assert "image/svg" in (tmp_path / "r.html").read_text()


def test_a_broken_or_removed_framework_does_not_hide_the_others(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    plant(tmp_path / "host/torch/__init__.py", "raise OSError('libcudnn.so.9: cannot open')")
    plant(tmp_path / "host/jax/__init__.py", "__version__ = '0.7.2'")
    (tmp_path / "host/tensorflow/__pycache__").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "host"))
    stacks = installed_stacks(str(tmp_path / "env/bin/python"))
    assert {stack.framework: stack.version for stack in stacks} == {"pytorch": "0", "jax": "0.7.2"}
