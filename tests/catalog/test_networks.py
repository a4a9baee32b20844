"""The shipped networks, and what a network file may and may not say."""

import re

import numpy as np
import pytest

from dlmarks.catalog.graph import load_network
from dlmarks.catalog.lookup import find_network, shipped_networks
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.provisioning.references import find_reference
from support import DATA, PROJECT

# Parameters and forward MACs, computed apart from dlmarks from the originals' definitions.
COUNTS = {
    "fcn-5": (117_997_696, 117_964_800),
    "fcn-8": (130_586_752, 130_547_712),
    "alexnet-dlbench": (62_378_344, 1_135_256_096),
    "resnet-50": (25_557_032, 4_089_184_256),
    "lstm-32": (6_180_624, 115_474_432),
    "lstm-64": (6_180_624, 230_948_864),
    "cifar10": (1_068_298, 18_470_784),
    "fashion-mnist": (207_034, 477_952),
    "mnist": (1_663_370, 12_273_152),
    "ptb-small": (4_651_600, 52_800_000),
    "mnist-pytorch": (1_199_882, 11_992_448),
    "word-lm": (13_986_078, 255_346_000),
    "depth-5": (102_430_010, 102_420_000),
    "depth-15": (142_450_010, 142_420_000),
    "depth-30": (202_480_010, 202_420_000),
    "depth-45": (262_510_010, 262_420_000),
    "depth-60": (322_540_010, 322_420_000),
    "depth-75": (382_570_010, 382_420_000),
}
every_shipped_network = pytest.mark.parametrize("network", shipped_networks(), ids=lambda n: n.name)


def edited(tmp_path, name, old, new):
    text = (DATA / f"networks/{name}.yaml").read_text()
    assert old in text
    path = tmp_path / "mine.yaml"
    path.write_text(text.replace(old, new, 1))
    return path


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts_are_those_of_the_originals(name):
    network = find_network(name)
    assert (network.parameters, network.macs) == COUNTS[name]


def test_a_transformers_macs_include_attention_and_the_tied_output():
    def blocks(tokens):
        return 12 * (12 * tokens * 768**2 + 2 * tokens**2 * 768)

    assert find_network("gpt2-small").macs == blocks(1024) + 1024 * 768 * 50257
    assert find_network("vit-b16").macs == 196 * 768 * 3 * 16**2 + blocks(197) + 768 * 1000


def test_only_text_has_tokens():
    names = ("ptb-small", "gpt2-small", "vit-b16", "fcn-5")
    assert [find_network(name).tokens for name in names] == [20, 1024, None, None]


# The 8B trains only when sharded, and its reference is then computed at the length in use.
@pytest.mark.parametrize(
    "network", [n for n in shipped_networks() if n.name != "llama-3.1-8b"], ids=lambda n: n.name
)
def test_a_shipped_reference_is_current_and_tells_its_samples_apart(network, tmp_path):
    expected = find_reference(network, Home(tmp_path)).expected(4)
    for first, second in np.array([expected["logits"], expected["inference"]["logits"]]):
        assert np.linalg.norm(first - second) > 0.02 * np.linalg.norm(first)
    assert all(np.linalg.norm(gradient) > 1e-6 for gradient in expected["gradients"].values())


@every_shipped_network
def test_the_docs_give_the_true_counts(network):
    page = (PROJECT / "docs/networks.md").read_text()
    row = re.search(rf"^\| `{network.name}` .*", page, re.MULTILINE).group()
    assert f"| {network.batch} | {network.parameters:,} | {network.macs:,} |" in row


def test_the_docs_examples_load(tmp_path):
    examples = re.findall(
        r"```yaml\n(.*?)```", (PROJECT / "docs/networks.md").read_text(), re.DOTALL
    )
    networks = []
    for example in examples:
        (tmp_path / "mine.yaml").write_text(example)
        networks.append(load_network(tmp_path / "mine.yaml"))
    assert [network.tokens for network in networks] == [None, 128]


def test_training_defaults_to_plain_sgd_and_l2_patterns_name_weights():
    assert find_network("alexnet").graph()["training"]["optimiser"] == {"type": "sgd", "rate": 0.01}
    assert find_network("cifar10").training.l2 == {"fc3.kernel": 0.004, "fc4.kernel": 0.004}


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "message"),
    [
        ("convolutional", "12, kernel: 1", "8, kernel: 1", 10, "'block': its layers give 12x6x6"),
        ("convolutional", "kernel: 3, stride: 2", "kernel: 3, stride: 20", 17, "4 or more"),
        ("convolutional", "radius: 2", "radius: 8", 21, "less than or equal to 7"),
        ("convolutional", "*.kernel", "stem.kernal", 5, "did you mean 'stem.kernel'"),
        ("convolutional", "momentum: 0.8", "momentun: 0.8", 4, "did you mean 'momentum'"),
        ("convolutional", "12, kernel: 1", "12, kernal: 1", 19, "did you mean 'kernel'"),
        ("convolutional", "flatten", "layer-norm", 22, "needs tokens x features or features"),
        ("convolutional", "7, bias: false", "7, tied: true", 24, "has no embedding"),
        ("recurrent", "adadelta", "adadleta", 5, "did you mean 'adadelta'"),
        ("recurrent", "rate: 0.3", "rate: 1", 10, "less than 1"),
        ("recurrent", "[6]", "[3, 6, 6]", 9, "'words': it needs `input: [tokens]`"),
        ("recurrent", "embedding, vocabulary: 800", "dense", 11, "'lstm': it needs tokens x"),
        ("recurrent", "lstm, units: 9", "embedding, vocabulary: 9, units: 9", 12, "first layer"),
        ("recurrent", "lstm, units: 9", "batch-norm", 12, "needs channels x height x width"),
        ("language", "heads: 3", "heads: 5", 17, "'block/1/attend/attention': its 5 heads"),
        ("language", "units: 30", "units: 31", 19, "31x12, but the embedding"),
        ("language", "times: 2", "times: 1000000000", 17, "more than 10,000 layers"),
        ("vision", "  - {type: to-tokens}\n", "", 7, "an embedding or to-tokens layer"),
    ],
)
def test_a_misfit_is_given_its_line_and_layer(tmp_path, name, old, new, line, message):
    path = edited(tmp_path, name, old, new)
    with pytest.raises(DlmarksError) as raised:
        load_network(path)
    assert message in str(raised.value)
    assert str(raised.value).startswith(f"{path}:{line}: ")


def test_the_formats_own_words_may_have_capitals(tmp_path):
    text = """
input: [3, 8, 8]
batch: 2
training: {optimiser: {type: Momentum, momentum: 0.5}}
layers:
  - type: Concat
    branches:
      - [{type: CONV, channels: 2, kernel: 1, activation: ReLU}]
      - [{type: conv, channels: 2, kernel: 1}]
  - {type: Flatten}
  - {type: dense, units: 4, activation: None}
"""
    (tmp_path / "typed.yaml").write_text(text)
    (tmp_path / "clean.yaml").write_text(text.lower())
    typed, clean = (load_network(tmp_path / f"{name}.yaml") for name in ("typed", "clean"))
    assert typed.layers[0]["type"] == "concat"
    assert typed.fingerprint() == clean.fingerprint()
