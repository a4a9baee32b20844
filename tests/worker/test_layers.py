"""Every kind of layer, optimiser and step in every framework, with and without planted faults."""

import copy
from functools import cache

import pytest

from dlmarks.catalog.graph import load_network, walk
from dlmarks.catalog.lookup import find_stack
from many_jobs import UPDATE, cpu_stack, job_for, references_of, run_jobs
from margins import limits_of
from support import DATA, FRAMEWORKS

pytestmark = pytest.mark.frameworks
in_every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)

NETWORKS = {path.stem: load_network(path) for path in sorted(DATA.glob("networks/*.yaml"))}
NETWORKS["tiny"] = load_network(DATA / "tiny.yaml")

CORRECT = {name: (name, {}) for name in NETWORKS} | {
    "batch norm at 8": ("convolutional", {"batch": 8, "step": "forward-backward"}),
    "batch norm at 3": ("convolutional", {"batch": 3}),
    "inference": ("convolutional", {"batch": 7, "step": "forward", "task": "measure"}),
    "fed from the host": ("recurrent", {"batch": 7, "feed": "host", "task": "measure"}),
}

# The network, what is built wrongly in it (a layer's name, or a part of `training`), and the
# complaint that must follow.
MISBUILT = {
    "batch-norm epsilon": ("convolutional", {"stem-norm": {"epsilon": 1e-3}}, "logits off"),
    "batch-norm momentum": ("convolutional", {"stem-norm": {"momentum": 0.01}}, "statistics off"),
    "misplaced stride": (
        "convolutional",
        {"block/narrow": {"stride": 2}, "block/wide": {"stride": 1, "input": [4, 6, 6]}},
        "logits off",
    ),
    "no ReLU after the sum": ("convolutional", {"block": {"activation": "none"}}, "logits off"),
    "LRN scaling": ("convolutional", {"response": {"alpha": 0.05 / 5}}, "logits off"),
    "tanh for sigmoid": ("convolutional", {"hidden": {"activation": "tanh"}}, "logits off"),
    "no L2": ("convolutional", {"training": {"l2": {}}}, "loss off"),
    "momentum": ("convolutional", {"optimiser": {"momentum": 0.9}}, "update of"),
    "dropout rate": ("recurrent", {"drop": {"rate": 0.35}}, "drop drops 0.3"),
    "mean for sum": ("recurrent", {"training": {"token_loss": "mean"}}, "loss off"),
    "no clipping": ("recurrent", {"training": {"clip_norm": None}}, "update of"),
    "Adadelta's rho": ("recurrent", {"optimiser": {"rho": 0.95}}, "update of"),
    "no causal mask": ("language", {"block/2/attend/attention": {"causal": False}}, "logits off"),
    "layer-norm epsilon": ("language", {"block/1/attend/norm": {"epsilon": 1e-3}}, "logits off"),
    "no weight decay": ("language", {"optimiser": {"weight_decay": 0}}, "update of"),
    "Adam's beta2": ("language", {"optimiser": {"beta2": 0.999}}, "update of"),
    "Adam's beta1": ("vision", {"optimiser": {"beta1": 0.8}}, "update of"),
    "number of heads": ("vision", {"attention": {"heads": 4}}, "logits off"),
    "wrong token": ("vision", {"pick": {"index": 6}}, "logits off"),
    "wrong GELU": ("vision", {"mlp": {"activation": "gelu-tanh"}}, "logits off"),
}
# Faults in the adapter's behaviour, which tests/in_image/many_jobs.py plants.
MISBEHAVING = {
    "gates_swapped": ("recurrent", "logits off"),
    "state_lost": ("recurrent", "logits off"),
    "last_sample_wrong": ("recurrent", "logits off"),
    "dropout_skipped": ("recurrent", "no fresh dropout masks"),
    "update_skipped": ("vision", "update of"),
    "weights_not_restored": ("vision", "logits off"),
}
TRANSFERS = [(d, m) for d in ("to-device", "to-host") for m in ("pageable", "pinned")]
LONG_RUN = 1000


@cache
def references():
    return references_of(list(NETWORKS.values()))


def job(stack, network, **options):
    return job_for(stack, NETWORKS[network], references()[network], **options)


def misbuilt(stack, network, changes, complaint):
    # Inference shows wrong logits too, and compiles much faster.
    correct = job(stack, network, step="forward" if complaint == "logits off" else UPDATE)
    built = copy.deepcopy(correct["network"])
    parts = {node["name"]: node for node in walk(built["layers"])}
    parts |= {"training": built["training"], "optimiser": built["training"]["optimiser"]}
    for name, change in changes.items():
        parts[name].update(change)
    return correct | {"built": built}


@cache
def answers(framework):
    stack = cpu_stack(framework)
    jobs = {name: job(stack, network, **options) for name, (network, options) in CORRECT.items()}
    jobs |= {name: misbuilt(stack, *fault) for name, fault in MISBUILT.items()}
    for name, (network, _) in MISBEHAVING.items():
        jobs[name] = job(stack, network, fault=name)
    jobs["long"] = job(stack, "vision", task="train", steps=LONG_RUN, feed="host")
    jobs["resident"] = job(stack, "vision", task="train", steps=2, step="forward")
    if framework == "jax":
        jobs["cudnn"] = job(stack, "recurrent", fault="cudnn_lstm_faked")
    transfer = jobs["tiny"] | {"task": "transfer", "bytes": 1_000_003}
    for direction, memory in TRANSFERS:
        jobs[f"{direction} {memory}"] = transfer | {"direction": direction, "memory": memory}
    jobs["damaged"] = jobs["to-host pageable"] | {"fault": "copy_damaged"}
    return run_jobs(stack, jobs)


@in_every_framework
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_network_verifies(framework, name):
    answer = answers(framework)[name]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["parameters"] == NETWORKS[CORRECT[name][0]].parameters


@in_every_framework
@pytest.mark.parametrize("name", [*MISBUILT, *MISBEHAVING])
def test_a_planted_fault_is_caught(framework, name):
    answer = answers(framework)[name]
    assert answer["status"] == "mismatch", answer["reason"]
    assert (MISBUILT | MISBEHAVING)[name][-1] in answer["reason"]
    print(framework, name, answer["reason"])
    # The two kinds of GELU differ by less than a GPU is allowed.
    if "logits off" in answer["reason"] and name != "wrong GELU":
        on_a_gpu = limits_of(NETWORKS[(MISBUILT | MISBEHAVING)[name][0]], "fp32")
        assert answer["verification"]["logits_error"] > on_a_gpu.logits


@in_every_framework
def test_batch_norm_names_its_route(framework):
    names = ("batch norm at 8", "batch norm at 3")
    routes = [answers(framework)[name]["verification"]["route"] for name in names]
    assert routes == ["three-to-one", "one-sample"]


@in_every_framework
def test_inference_is_timed_as_the_step_and_has_no_gradients(framework):
    answer = answers(framework)["inference"]
    assert answer["step"]["samples_ms"]
    assert "forward" not in answer
    assert "gradient_error" not in answer["verification"]


@in_every_framework
def test_a_cpu_case_names_its_blas_and_has_no_device_memory(framework):
    answer = answers(framework)["fed from the host"]
    assert answer["libraries"]["blas"]
    assert answer["device_memory"] is None


@in_every_framework
def test_timed_updates_leave_the_loss_where_it_was(framework):
    first, last = answers(framework)["long"]["losses"]
    assert last == pytest.approx(first, rel=1e-4)


@in_every_framework
def test_only_a_host_feed_copies_the_batch_in_every_step(framework):
    assert [answers(framework)[name]["copies"] for name in ("long", "resident")] == [LONG_RUN, 0]


def test_jax_packs_an_lstm_as_cudnn_takes_it():
    answer = answers("jax")["cudnn"]
    assert answer["status"] == "verified", answer["reason"]


@in_every_framework
@pytest.mark.parametrize("direction", ["to-device", "to-host"])
def test_a_transfer_is_timed_or_says_why_not(framework, direction):
    pageable, pinned = (answers(framework)[f"{direction} {m}"] for m in ("pageable", "pinned"))
    assert pageable["status"] == "verified", pageable["reason"]
    # No core copies a megabyte in two microseconds.
    assert min(pageable["step"]["samples_ms"]) > 0.002
    assert (pinned["status"], "GPU" in pinned["reason"]) == ("unsupported", True)


@in_every_framework
def test_a_damaged_transfer_gets_no_time(framework):
    answer = answers(framework)["damaged"]
    assert (answer["status"], answer.get("step")) == ("mismatch", None)


@pytest.mark.exhaustive
def test_every_kind_of_layer_runs_in_pytorch_1_4():
    stack = find_stack("pytorch-1.4-cpu")
    jobs = {name: job(stack, name) for name in NETWORKS}
    for answer in run_jobs(stack, jobs).values():
        assert answer["status"] == "verified", answer["reason"]


def test_pytorch_pads_a_pool_only_where_rounding_up_cannot_place_its_windows(tmp_path):
    networks = {}
    for name, padding in {"late": [0, 1], "early": [1, 0]}.items():
        pool = f"{{type: max-pool, kernel: 3, stride: 2, padding: {padding}}}"
        layers = f"[{pool}, {{type: flatten}}, {{type: dense, units: 3}}]"
        (tmp_path / f"{name}.yaml").write_text(f"input: [2, 8, 8]\nbatch: 4\nlayers: {layers}")
        networks[name] = load_network(tmp_path / f"{name}.yaml")
    references = references_of(list(networks.values()))
    # The references are PyTorch's own, so JAX is the witness.
    for framework, extra_work in {"pytorch": [[], ["pads before a pool"]], "jax": [[], []]}.items():
        stack = cpu_stack(framework)
        found = run_jobs(stack, {n: job_for(stack, networks[n], references[n]) for n in networks})
        assert [answer["status"] for answer in found.values()] == ["verified"] * 2
        assert [answer["extra_work"] for answer in found.values()] == extra_work


def test_the_rounding_in_pytorchs_norm_of_a_large_tensor_is_no_mismatch(tmp_path):
    path = tmp_path / "wide.yaml"
    path.write_text(
        "input: [6000]\nbatch: 4\nlayers: [{type: dense, units: 6000}, {type: dense, units: 9}]\n"
        "training: {optimiser: {type: sgd, rate: 20}, clip_norm: 1}\n"
    )
    network, stack = load_network(path), cpu_stack("pytorch")
    wide = job_for(stack, network, references_of([network])["wide"])
    answer = run_jobs(stack, {"wide": wide})["wide"]
    assert answer["status"] == "verified", answer["reason"]
