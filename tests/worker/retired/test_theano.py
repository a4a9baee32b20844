"""Theano's layers, optimisers and steps, with and without planted faults."""

import pytest

from dlmarks.catalog.graph import load_network, walk
from dlmarks.catalog.lookup import find_stack
from many_jobs import job_for, references_of, run_jobs
from support import DATA

pytestmark = [pytest.mark.frameworks, pytest.mark.exhaustive]

STACK = find_stack("theano-1.0-cpu")
PATHS = [DATA / "tiny.yaml", *sorted(DATA.glob("networks/*.yaml"))]
NETWORKS = {path.stem: load_network(path) for path in PATHS}

CORRECT = {name: (name, {}) for name in NETWORKS} | {
    "no update": ("tiny", {"batch": 7, "step": "forward-backward", "task": "measure"}),
    "inference fed from the host": ("tiny", {"batch": 1, "step": "forward", "feed": "host"}),
}
# The network, the part that is built wrongly and how, and the complaint that must follow.
MISBUILT = {
    "pool shifted": ("tiny", "max-pool2", {"padding": [1, 2]}, "logits off"),
    "batch-norm momentum": ("convolutional", "stem-norm", {"momentum": 0.01}, "statistics off"),
    "Adam's beta1": ("vision", "optimiser", {"beta1": 0.8}, "update of"),
}
MISBEHAVING = {"state_lost": "logits off", "dropout_skipped": "no fresh dropout masks"}


@pytest.fixture(scope="module")
def compiled(pytestconfig):
    """Kept between runs, as the stack is: filling it takes g++ about five minutes."""
    return pytestconfig.cache.mkdir("compiled")


@pytest.fixture(scope="module")
def answers(compiled):
    references = references_of(list(NETWORKS.values()))

    def job(network, **options):
        return job_for(STACK, NETWORKS[network], references[network], **options)

    jobs = {name: job(network, **options) for name, (network, options) in CORRECT.items()}
    jobs |= {name: job("recurrent", fault=name) for name in MISBEHAVING}
    for name, (network, part, change, _) in MISBUILT.items():
        built = job(network)["network"]
        parts = {node["name"]: node for node in walk(built["layers"])}
        (parts | {"optimiser": built["training"]["optimiser"]})[part].update(change)
        jobs[name] = job(network, built=built)
    jobs["two ranks"] = job("tiny") | {"ranks": 2}
    return run_jobs(STACK, jobs, cache=compiled)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_network_verifies(answers, name):
    assert answers[name]["status"] == "verified", answers[name]["reason"]


@pytest.mark.parametrize("name", [*MISBUILT, *MISBEHAVING])
def test_a_planted_fault_is_caught(answers, name):
    assert answers[name]["status"] == "mismatch", answers[name]["reason"]
    assert (MISBEHAVING.get(name) or MISBUILT[name][-1]) in answers[name]["reason"]


def test_a_pool_after_a_pool_gives_exact_gradients_and_records_the_cost(answers):
    assert answers["tiny"]["verification"]["gradient_error"] < 1e-4
    assert answers["tiny"]["extra_work"] == [
        "a count of equal maxima in each pool that follows a pool",
        "padding before each unevenly padded pool",
    ]
    assert answers["convolutional"]["extra_work"] == []


def test_several_ranks_are_unsupported(answers):
    assert "Unsupported: this stack runs on one rank only" in answers["two ranks"]["reason"]


def test_the_cases_cache_holds_what_was_compiled(answers, compiled):
    assert list(compiled.glob("theano/tmp*/*.so"))


def test_the_blas_is_named(answers):
    assert answers["tiny"]["libraries"]["blas"].startswith("OpenBLAS 0.")
