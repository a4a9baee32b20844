"""Resolving added packages against the shipped locks, with uv and an index of the tests' own."""

import json
from pathlib import Path

import pytest

CUDA = ("--gpu", "cpu", "--stack", "pytorch-2.7-cuda12.6")
CONDA = ("--gpu", "cpu", "--stack", "pytorch-2.13-cpu")


@pytest.fixture(autouse=True)
def releases(index):
    index.publish("torch", "2.7.1", "nvidia-cublas-cu12")
    index.publish("torch", "2.13.0", "nvidia-cublas-cu12")
    index.publish("nvidia-cublas-cu12", "12.9")
    index.publish("numpy", "9.0")
    index.publish("vision", "1.0", "torch==2.7.1", "numpy")
    index.publish("vision", "2.0", "torch==2.13.0", "numpy")
    index.publish("vision", "3.0", "torch==2.99.0")
    index.publish("zoo", "1.0", "vision", "torch")
    index.publish("old", "1.0", "numpy>=1.22,<1.27")
    index.publish("future", "1.0", python=">=3.99")


def locked(cli, *options):
    text = Path(cli("lock", *options).out.strip()).read_text()
    assert "://" not in text
    return {package["name"]: package["version"] for package in json.loads(text)["wheels"]}


@pytest.mark.parametrize(("stack", "vision"), [(CUDA, "1.0"), (CONDA, "2.0")])
def test_the_releases_that_fit_the_stack_are_taken_and_nothing_it_holds(cli, stack, vision):
    assert locked(cli, *stack, "--pip", "zoo") == {"zoo": "1.0", "vision": vision}


def test_what_the_stack_holds_needs_no_index(cli, index):
    assert not cli("lock", *CONDA, "--pip", "torch>=2", "--pip", "Typing_Extensions").out
    assert not index.requests


def test_an_extra_of_a_held_package_is_added(cli, index):
    index.publish("jinja2", "3.1.6", 'babel; extra == "i18n"')
    index.publish("babel", "2.0")
    assert locked(cli, *CONDA, "--pip", "jinja2[i18n]") == {"babel": "2.0"}


def test_a_conda_package_that_is_not_pythons_does_not_stand_for_its_namesake(cli, index):
    index.publish("tzdata", "2025.2")
    assert locked(cli, *CONDA, "--pip", "tzdata") == {"tzdata": "2025.2"}


@pytest.mark.parametrize(
    ("requirements", "cause"),
    [
        (["torch==2.7.1"], "torch==2.7.1 is asked for, but pytorch-2.13-cpu pins torch at 2.13.0"),
        (["zoo", "vision>2"], "needs torch==2.99.0, but pytorch-2.13-cpu pins torch at 2.13.0"),
        (["old"], "old needs numpy>=1.22,<1.27, but pytorch-2.13-cpu pins numpy at 2.5.4"),
        (["future"], "needs Python>=3.99, but pytorch-2.13-cpu has Python 3.12"),
        (["zooo"], "the index has no package zooo"),
        (["zoo==7"], "the index has no zoo==7"),
        (["vision<2", "vision>1"], "no versions fit each other"),
        (["nvidia-cublas-cu12"], "no framework or CUDA is ever added"),
    ],
)
def test_a_conflict_is_explained_before_anything_is_fetched(cli, tmp_path, requirements, cause):
    options = [f"--pip={requirement}" for requirement in requirements]
    assert cause in cli("run", *CONDA, "--runtime", "native", *options, status=2).err
    assert not list(tmp_path.glob("home/packages/*"))
    assert not list(tmp_path.glob("results/*"))


def test_a_stack_never_gets_a_second_framework_and_the_others_go_on(cli):
    done = cli("lock", "--gpu", "cpu", "--framework=jax", "--framework=pytorch", "--pip=zoo")
    assert "needs torch, which jax-0.12-cpu lacks" in done.err
    assert [Path(line).name[:7] for line in done.out.splitlines()] == ["pytorch"]


def test_an_index_that_is_down_is_no_conflict_and_the_login_nodes_command_is_given(cli, index):
    index.is_down = True
    error = cli("run", *CONDA, "--runtime", "native", "--pip", "zoo", status=2).err
    assert "cannot resolve the packages to add" in error
    assert "--stack pytorch-2.13-cpu --pip=zoo" in error


def test_an_index_may_be_a_folder(cli, index, tmp_path, monkeypatch):
    index.publish("plain", "1.0")
    file = "plain-1.0-py3-none-any.whl"
    (page := tmp_path / "simple/plain").mkdir(parents=True)
    (page / file).write_bytes(index.wheels[file])
    (page / "index.html").write_bytes(index.page_at("simple/plain").replace(b'"/', b'"'))
    monkeypatch.setenv("PIP_INDEX_URL", page.parent.as_uri())
    assert locked(cli, *CONDA, "--pip", "plain") == {"plain": "1.0"}


def test_clean_frees_locks_and_layers(cli, tmp_path):
    lock = Path(cli("lock", *CONDA, "--pip", "zoo").out.strip())
    (layer := tmp_path / "home/images/layers/py3.12-0123456789ab").mkdir(parents=True)
    cli("clean", "images")
    assert (lock.exists(), layer.exists()) == (True, False)
    cli("clean", "packages")
    assert not lock.exists()
