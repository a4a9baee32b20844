"""YAML files, good and bad."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmarks.catalog.graph import load_network
from dlmarks.catalog.lock import load_lock
from dlmarks.catalog.lookup import find_network, shipped_stacks
from dlmarks.catalog.paths import CONTAINERS, RECIPES
from dlmarks.catalog.stack import load_stack
from dlmarks.catalog.study import load_study
from dlmarks.errors import DlmarksError
from support import COUNTS

NETWORK = """\
input: [3, 8, 8]
batch: 2
layers:
  - {type: conv, channels: 4, kernel: 3, activation: relu}
  - type: concat
    branches:
      - [{type: conv, channels: 2, kernel: 1}]
      - [{type: max-pool, kernel: 3, stride: 1, padding: 1}]
  - {type: flatten}
  - {type: dense, units: 5}
"""


def load(tmp_path, content, loader=load_network):
    path = tmp_path / "mine.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return loader(path)


@pytest.mark.parametrize("name", COUNTS)
def test_shipped_networks_have_the_published_counts(name):
    network = find_network(name)
    assert (network.parameters, network.macs) == COUNTS[name]


def test_counts_follow_the_shapes(tmp_path):
    network = load(tmp_path, NETWORK)
    assert network.parameters == (108 + 4) + (8 + 2) + (6 * 36 * 5 + 5)
    assert network.macs == 108 * 36 + 8 * 36 + 6 * 36 * 5


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("batch:", "bacth:", 2, "did you mean 'batch'"),
        ("channels: 2", "chanels: 2", 7, "did you mean 'channels'"),
        ("max-pool", "maxpool", 8, "did you mean 'max-pool'"),
        ("relu", "rleu", 4, "did you mean 'relu'"),
        (", units: 5", "", 10, "'units' is missing"),
        ("type: flatten", "name: flat", 9, "'type' is missing"),
        ("batch: 2", "batch: 0", 2, "greater than 0"),
        ("batch: 2", "batch: two", 2, "found 'two'"),
        ("batch: 2", "batch: 2\nbatch: 3", 3, "given twice"),
        ("8, 8]", "8, 8", 2, "starts on line 1"),
        ("  - {type: flatten}", "\t- {type: flatten}", 9, "spaces, not tabs"),
        ("kernel: 3, act", "kernel: 9, act", 4, "'conv1': its kernel of 9 does not fit"),
        ("stride: 1, padding: 1", "stride: 1", 5, "2x6x6, 4x4x4"),
        ("padding: 1", "padding: 3", 8, "smaller than the kernel"),
        ("  - {type: flatten}\n", "", 9, "put a flatten layer before it"),
        ("  - {type: dense, units: 5}\n", "", 9, "a dense layer must follow it"),
        ("units: 5", "units: 1", 10, "two or more classes"),
        ("{type: flatten}", "{type: flatten, name: conv1}", 9, "another layer has this name"),
        ("[3, 8, 8]", "[8, 8]", 1, "channels, height, width"),
        ("batch: 2", "batch: 2\nname: ../up", 3, "cannot serve as a name"),
    ],
)
def test_a_fault_is_given_its_file_line_and_cause(tmp_path, old, new, line, message):
    with pytest.raises(DlmarksError) as raised:
        load(tmp_path, NETWORK.replace(old, new))
    assert str(raised.value).startswith(f"{tmp_path / 'mine.yaml'}:{line}: ")
    assert message in str(raised.value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 50))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "empty", id="empty"),
        pytest.param("- a list", "key: value", id="list"),
        pytest.param(b"title: caf\xe9\n", "save it as UTF-8", id="latin-1"),
        pytest.param(BOMB, "expands to more than", id="bomb"),
        pytest.param("a: &a [*a]", "expands to more than", id="cycle"),
        pytest.param("[" * 5000, "nested", id="deep"),
        pytest.param("#" * 2_000_000, "larger than", id="huge"),
    ],
)
def test_unreadable_files_are_refused(tmp_path, content, message):
    with pytest.raises(DlmarksError, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding):
    saved = load(tmp_path, NETWORK.replace("\n", "\r\n").encode(encoding))
    assert saved == load(tmp_path, NETWORK)


def test_numbers_and_versions_read_as_meant(tmp_path):
    study = load(tmp_path, "workloads: [{network: a}]\ntiming: {step_s: 1e-3}", load_study)
    stack = load(tmp_path, "framework: jax\nversion: 0.10\npython: 3.10", load_stack)
    assert (study.timing.step_s, stack.version, stack.python) == (0.001, "0.10", "3.10")


def test_merge_keys_work(tmp_path):
    merged = NETWORK.replace("- {type: conv, channels: 4", "- &first {type: conv, channels: 4")
    merged = merged.replace("{type: conv, channels: 2,", "{<<: *first, channels: 2,")
    assert load(tmp_path, merged).layers[1]["branches"][0][0]["activation"] == "relu"


@given(st.data())
def test_a_mangled_file_loads_or_gets_a_clear_error(tmp_path_factory, data):
    start = data.draw(st.integers(0, len(NETWORK)))
    insert = data.draw(st.text("{}[]:,-&*!~ \n0x", max_size=4))
    text = NETWORK[:start] + insert + NETWORK[start + data.draw(st.integers(0, 12)) :]
    try:
        outcome = load(tmp_path_factory.getbasetemp(), text).name
    except DlmarksError as error:
        outcome = str(error)
    assert "mine" in outcome


STUDIES_STACKS = list(map(load_stack, sorted(RECIPES.glob("studies/*/*.yaml"))))


@pytest.mark.parametrize("stack", [*shipped_stacks(), *STUDIES_STACKS], ids=lambda s: s.name)
def test_a_stack_says_what_its_lock_holds(stack):
    locked = {package.name: package.version for package in load_lock(stack).packages}

    def version_of(*names):
        return next(locked[name] for name in names if name in locked) + "."

    builds = (stack.framework + end for end in ("", "-cpu", "-gpu", "-cu112"))
    assert version_of(stack.family.module, *builds).replace(".post2", "") == stack.version + "."
    assert version_of("python").startswith(stack.python + ".")
    assert "://" not in stack.lock_path.read_text()
    if stack.name in ("cntk-2.7-cuda10.0", "pytorch-1.4-cuda10.1"):
        # Their wheels hold their own CUDA and cuDNN.
        assert not {"cudatoolkit", "cudnn"} & set(locked)
    elif stack.gpu:
        runtimes = (f"nvidia-cuda-runtime{end}" for end in ("-cu11", "-cu12", ""))
        assert version_of("cudatoolkit", *runtimes).startswith(stack.gpu.cuda + ".")
        cudnn = version_of(*(f"nvidia-cudnn-cu{major}" for major in (11, 12, 13)), "cudnn")
        assert cudnn.startswith(stack.gpu.cudnn + ".")
    else:
        assert not [name for name in locked if "nvidia" in name or "cuda" in name]


def test_every_lock_belongs_to_a_stack():
    assert set((CONTAINERS / "locks").iterdir()) == {stack.lock_path for stack in shipped_stacks()}


def test_a_missing_stale_or_damaged_lock_says_how_to_remake_it(tmp_path):
    text = (RECIPES / "stacks/tensorflow-1.5-cpu.yaml").read_text()
    stack = load(tmp_path, text.replace("1.16.6", "1.19.5"), load_stack)
    with pytest.raises(DlmarksError, match=r"(?s)has no lock.*dlmarks lock --stack"):
        load_lock(stack)
    stack.lock_path.write_text((CONTAINERS / "locks/tensorflow-1.5-cpu.lock").read_text())
    with pytest.raises(DlmarksError, match="out of date"):
        load_lock(stack)
    stack.lock_path.write_text("{")
    with pytest.raises(DlmarksError, match="damaged"):
        load_lock(stack)
