"""Caffe's layers, solvers and steps, with and without planted faults."""

from textwrap import dedent

import pytest

from dlmarks.catalog.graph import load_network, walk
from dlmarks.catalog.lookup import find_stack
from many_jobs import job_for, references_of, run_jobs
from support import DATA

pytestmark = [pytest.mark.frameworks, pytest.mark.exhaustive]

STACK = find_stack("caffe-1.0-cpu")
SHARED = [DATA / "tiny.yaml", *sorted(DATA.glob("networks/*.yaml"))]
WRITTEN = {
    "pools": """
        input: [3, 14, 13]
        layers:
          - {type: conv, channels: 4, kernel: 3, padding: [0, 2], activation: tanh}
          - {type: max-pool, kernel: 3, stride: 2, padding: 1}
          - {type: max-pool, kernel: 3, stride: 1, padding: [0, 1]}
          - {type: batch-norm, activation: sigmoid}
          - {type: dropout, rate: 0.5}
          - {type: average-pool, kernel: 2, stride: 2}
          - {type: flatten}
          - {type: dense, units: 5}
        """,
    "tied": """
        input: [5]
        training: {optimiser: {type: sgd, rate: 1}, clip_norm: 0.1, l2: {"*lstm.*": 0.01}}
        layers:
          - {type: embedding, vocabulary: 30, units: 8}
          - {type: residual, layers: [{name: lstm, type: lstm, units: 8}]}
          - {type: dense, units: 30, tied: true}
        """,
    "picked": """
        input: [5]
        layers:
          - {type: embedding, vocabulary: 30, units: 8}
          - {type: lstm, units: 6}
          - type: concat
            branches:
              - [{type: pick-token, position: last}]
              - [{type: flatten}, {type: dense, units: 4}]
          - {type: dense, units: 3}
        """,
    "adam": "input: [6]\ntraining: {optimiser: {type: adam}}\nlayers: [{type: dense, units: 3}]",
    "gelu": "input: [6]\nlayers: [{type: dense, units: 3, activation: gelu}]",
}

CORRECT = {
    name: (name, {}) for name in ("tiny", "convolutional", "recurrent", "pools", "tied", "picked")
} | {
    "no update": ("convolutional", {"batch": 8, "step": "forward-backward", "task": "measure"}),
    "dropout with no update": ("recurrent", {"step": "forward-backward"}),
    "inference": ("convolutional", {"batch": 7, "step": "forward", "task": "measure"}),
    "fed from the host": ("recurrent", {"batch": 7, "feed": "host", "task": "measure"}),
    "Adam unused": ("adam", {"step": "forward-backward"}),
}
# The network, the part that is built wrongly and how, and the complaint that must follow.
MISBUILT = {
    "batch-norm momentum": ("convolutional", "stem-norm", {"momentum": 0.01}, "statistics off"),
    "LRN scaling": ("convolutional", "response", {"alpha": 0.05 / 5}, "logits off"),
    "no L2": ("convolutional", "training", {"l2": {}}, "loss off"),
    "momentum": ("convolutional", "optimiser", {"momentum": 0.9}, "update of"),
    "no clipping": ("tied", "training", {"clip_norm": None}, "update of"),
    "dropout rate": ("recurrent", "drop", {"rate": 0.35}, "drop drops 0.3"),
}
MISBEHAVING = {
    "gates_swapped": "logits off",
    "state_lost": "logits off",
    "dropout_skipped": "no fresh dropout masks",
    "update_skipped": "update of",
}
UNSUPPORTED = {
    "adam": "Caffe's Adam is another rule",
    "gelu": "Caffe has no error function",
    "vision": "Caffe has no layer that transposes",
    "language": "the Caffe adapter lacks position-embedding",
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    for name, text in WRITTEN.items():
        (folder / f"{name}.yaml").write_text("batch: 4\n" + dedent(text))
    networks = {path.stem: load_network(path) for path in [*SHARED, *folder.iterdir()]}
    references = references_of(list(networks.values()))

    def job(network, **options):
        return job_for(STACK, networks[network], references[network], **options)

    jobs = {name: job(network, **options) for name, (network, options) in CORRECT.items()}
    jobs |= {name: job("recurrent", fault=name) for name in MISBEHAVING}
    jobs |= {name: job(name) for name in UNSUPPORTED}
    for name, (network, part, change, _) in MISBUILT.items():
        built = job(network)["network"]
        parts = {node["name"]: node for node in walk(built["layers"])}
        parts |= {"training": built["training"], "optimiser": built["training"]["optimiser"]}
        parts[part].update(change)
        jobs[name] = job(network, built=built)
    jobs["long"] = job("convolutional", task="train", steps=1000)
    jobs["huge"] = job("tiny") | {"batch": 2**22}
    return run_jobs(STACK, jobs)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_network_verifies(answers, name):
    assert answers[name]["status"] == "verified", answers[name]["reason"]


@pytest.mark.parametrize("name", [*MISBUILT, *MISBEHAVING])
def test_a_planted_fault_is_caught(answers, name):
    assert answers[name]["status"] == "mismatch", answers[name]["reason"]
    assert (MISBEHAVING.get(name) or MISBUILT[name][-1]) in answers[name]["reason"]


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_is_unsupported_says_why(answers, name):
    assert f"Unsupported: {UNSUPPORTED[name]}" in answers[name]["reason"]


def test_a_batch_too_large_for_a_blob_is_refused_before_caffe_aborts(answers):
    assert "more values than a blob of Caffe's can hold" in answers["huge"]["reason"]


def test_only_a_network_that_needs_crops_records_them(answers):
    assert answers["convolutional"]["extra_work"] == []
    assert answers["pools"]["extra_work"] == [
        "a crop after each unevenly padded convolution",
        "a crop after each pool that gives too much",
    ]


def test_timed_updates_leave_the_loss_where_it_was(answers):
    first, last = answers["long"]["losses"]
    assert last == pytest.approx(first, rel=1e-4)


def test_the_blas_is_named(answers):
    assert answers["tiny"]["libraries"]["blas"].startswith("OpenBLAS 0.")
