"""Llama's family in every framework: training, prefill and decoding, right and with faults."""

from functools import cache

import numpy as np
import pytest

from dlmarks.catalog.graph import load_network
from dlmarks.catalog.tolerances import tolerance_of
from dlmarks.hardware.machine import detect_machine
from dlmarks.provisioning.reference_maker import reference_job
from dlmarks.worker import rotary, seeded
from dlmarks.worker.adapters.tensorflow import switches
from dlmarks.worker.observation import relative_error
from many_jobs import UPDATE, cpu_stack, job_for, references_of, run_jobs
from support import BRIEF, DATA, FRAMEWORKS, cells_of, dlmarks

in_every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
LLAMA, UNTIED = (load_network(DATA / f"decoders/{name}.yaml") for name in ("llama", "untied"))
SERVED, UNTIED_SERVED = (network.resolved(None, serves=True) for network in (LLAMA, UNTIED))
ONE_TOKEN = LLAMA.resolved(1, serves=True)

CORRECT = {
    "training": (LLAMA, {}),
    "training in bf16": (UNTIED, {"precision": "bf16", "step": "forward-backward"}),
    "prefill": (UNTIED_SERVED, {"step": "prefill", "batch": 3, "task": "measure"}),
    "prefill in bf16": (SERVED, {"step": "prefill", "batch": 1, "precision": "bf16"}),
    "decoding": (SERVED, {"step": "decode", "batch": 5, "task": "measure"}),
    "decoding in bf16": (UNTIED_SERVED, {"step": "decode", "batch": 1, "precision": "bf16"}),
    "decoding with no prompt": (ONE_TOKEN, {"step": "decode", "batch": 2}),
}
FAULTS = [
    ("interleaved rotation", "prefill"),
    ("interleaved rotation", "decode"),
    ("wrong grouping", "prefill"),
    ("wrong grouping", "decode"),
    ("no causal mask", "forward"),
    ("no causal mask", "prefill"),
    ("no mask on the cache", "decode"),
    ("position off by one", "decode"),
    ("stale cache", "decode"),
    ("cache read too soon", "decode"),
]


@cache
def references():
    return references_of([LLAMA, UNTIED, SERVED, UNTIED_SERVED, ONE_TOKEN])


@cache
def answers(framework):
    stack = cpu_stack(framework)

    def job(network, **options):
        return job_for(stack, network, references()[network.reference_name], **options)

    jobs = {name: job(network, **options) for name, (network, options) in CORRECT.items()}
    for fault, step in FAULTS:
        network = LLAMA if step == "forward" else SERVED
        jobs[f"{fault}, {step}"] = job(network, step=step, batch=1, llama_fault=fault)
    if framework == "pytorch":
        jobs["choice"] = job(SERVED, step="prefill", fault="first_token_chosen")
        jobs["no cache"] = job(SERVED, step="prefill", fault="cache_left_empty")
        jobs["no way back"] = job(SERVED, step="decode", fault="position_goes_back_too_far")
        jobs["graph"] = job(SERVED, step="decode", fault="cuda_graph_faked", task="measure")
    if framework == "tensorflow":
        jobs["compiled"] = job(SERVED, step="decode", mode="compiled", task="measure")
    return run_jobs(stack, jobs)


@pytest.mark.frameworks
@in_every_framework
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_step_verifies_and_names_its_attention(framework, name):
    answer = answers(framework)[name]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["parameters"] == CORRECT[name][0].parameters
    kernels = {"pytorch": "flash", "tensorflow": "unfused", "jax": "xla"}
    assert answer["options"]["attention"] == kernels[framework]


@pytest.mark.frameworks
@in_every_framework
@pytest.mark.parametrize(("fault", "step"), FAULTS)
def test_a_planted_fault_passes_even_the_limit_of_bf16(framework, fault, step):
    answer = answers(framework)[f"{fault}, {step}"]
    assert answer["status"] == "mismatch", answer["reason"]
    widest = tolerance_of("bf16", on_gpu=True, network=LLAMA).logits
    assert answer["verification"]["logits_error"] > 2 * widest


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("choice", "a chosen token has not the largest logit"),
        ("no cache", "cache off by 1 "),
        ("no way back", "at position 8"),
    ],
)
def test_what_the_first_logits_do_not_show_is_caught_too(name, complaint):
    assert complaint in answers("pytorch")[name]["reason"]


@pytest.mark.frameworks
@pytest.mark.parametrize(("framework", "name"), [("pytorch", "graph"), ("tensorflow", "compiled")])
def test_one_fixed_program_decodes_at_every_position(framework, name):
    answer = answers(framework)[name]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["step"]["samples_ms"]


@pytest.mark.frameworks
def test_a_reference_made_layer_by_layer_is_that_of_the_whole_network():
    stack = cpu_stack("pytorch")
    job = reference_job(LLAMA, stack, detect_machine()) | {"whole": True}
    whole = run_jobs(stack, {"whole": job})["whole"]["reference"]["samples"]
    for ours, theirs in zip(references()["llama"].samples, whole, strict=True):
        assert ours["gradients"].keys() == theirs["gradients"].keys()
        pairs = [(ours[key], theirs[key]) for key in ("loss", "logits")]
        pairs += [(ours["gradients"][name], own) for name, own in theirs["gradients"].items()]
        assert max(relative_error(*pair) for pair in pairs) < 1e-12


def sharded_run(folder, *options):
    case = ("--network", LLAMA.path, "--ranks", 2, "--threads", 1, "--sharding", "full")
    case += ("--runtime", "native", "--step", UPDATE, "--repeats", 1)
    done = dlmarks("run", *BRIEF, *case, *options, "--out", folder)
    assert "TensorFlow has no sharded step" in done.stdout
    return {(cell["framework"], cell["sharding"], cell["status"]) for cell in cells_of(folder)}


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "options",
    [
        ("--precision", "fp32"),
        pytest.param(("--precision", "bf16", "--mode", "compiled"), marks=pytest.mark.exhaustive),
    ],
)
def test_sharded_training_verifies(folder, options):
    expected = {(framework, "full", "verified") for framework in ("pytorch", "jax")}
    assert sharded_run(folder, *options) == expected


@pytest.mark.parametrize(
    ("flags", "precision", "network", "switch"),
    [
        ("avx2 avx512f", "bf16", LLAMA, "0"),
        ("avx2 avx512f", "fp32", LLAMA, None),
        ("avx2 avx512f avx512_bf16", "bf16", LLAMA, None),
        ("avx2 avx512f", "bf16", load_network(DATA / "networks/convolutional.yaml"), None),
    ],
)
def test_tensorflow_avoids_onednns_slow_products(monkeypatch, flags, precision, network, switch):
    monkeypatch.setattr(switches.Path, "read_text", lambda *_, **__: f"flags : {flags}")
    monkeypatch.setattr(switches.os, "environ", {})
    switches.before_import({"device": "cpu", "precision": precision, "network": network.graph()})
    assert switches.os.environ.get("TF_ENABLE_ONEDNN_OPTS") == switch


def test_the_rows_of_a_pooled_matrix_are_unlike_each_other():
    weight = {"name": "w", "shape": [300, 2000], "deviation": 0.5, "pooled": True}
    matrix = seeded.drawn(1, weight)
    assert matrix.std() == pytest.approx(0.5, rel=0.03)
    assert np.abs(np.corrcoef(matrix) - np.eye(300)).max() < 0.12


def test_llama_3_stretches_only_its_slow_turns():
    node = {"input": [2], "width": 128, "theta": 500_000, "stretch": 8}
    plain, stretched = (np.arcsin(rotary.turns(node | {"stretch": s})[1][1, 64:]) for s in (1, 8))
    waves = 2 * np.pi / plain
    assert (plain / stretched)[waves < 2048] == pytest.approx(1)
    assert (plain / stretched)[waves > 8192] == pytest.approx(8)
    assert np.count_nonzero((plain / stretched > 1.01) & (plain / stretched < 7.99)) == 6


@pytest.mark.frameworks
@pytest.mark.exhaustive
def test_pytorch_serves_when_compiled_whole_and_block_by_block(tmp_path):
    stack = cpu_stack("pytorch")
    ways = {"prefill": ("prefill", False), "blocks": ("decode", False), "whole": ("decode", True)}
    jobs = {
        name: job_for(
            stack, SERVED, references()[SERVED.reference_name], step=step, mode="compiled"
        )
        | {"task": "measure", "options": {"one_graph": is_one}}
        for name, (step, is_one) in ways.items()
    }
    answers = run_jobs(stack, jobs, tmp_path / "cache").values()
    assert [answer["reason"] for answer in answers] == [None] * 3
