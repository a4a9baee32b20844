"""What the adapters of retired frameworks are all held to, on small networks."""

import copy
import tempfile
from functools import cache
from pathlib import Path

import yaml

from dlmarks.catalog.graph import load_network, walk
from dlmarks.catalog.lookup import find_stack
from dlmarks.home import Home
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.native import Native
from many_jobs import job_for, references_of, run_jobs
from support import DATA

_SOURCES = {
    path.stem: yaml.safe_load(path.read_text())
    for path in [DATA / "tiny.yaml", *sorted(DATA.glob("networks/*.yaml"))]
}
# Windows that a framework may or may not place by itself, on sides both odd and even.
_SOURCES["windows"] = yaml.safe_load("""
input: [3, 96, 90]
batch: 4
training: {optimiser: {type: sgd, rate: 0.1}, clip_norm: 0.1}
layers:
  - {type: conv, channels: 4, kernel: 5, stride: 3, padding: 2, activation: tanh}
  - {name: late, type: max-pool, kernel: 3, stride: 2, padding: [0, 1]}
  - {type: conv, channels: 8, kernel: 3, stride: 2, padding: 1, activation: relu}
  - {type: max-pool, kernel: 3, stride: 2, padding: 1}
  - {type: conv, channels: 8, kernel: 2, padding: 1}
  - {type: max-pool, kernel: 2, stride: 2}
  - {type: dropout, rate: 0.5}
  - {type: flatten}
  - {type: dense, units: 6}
""")
# The layers of `vision` without its exact GELU, around an LSTM.
_SOURCES["tokens"] = yaml.safe_load("""
input: [3, 8, 12]
batch: 4
training: {optimiser: {type: momentum, rate: 0.1}, clip_norm: 0.1, l2: {lstm.kernel: 0.1}}
layers:
  - {type: conv, channels: 8, kernel: 4, stride: 4}
  - {type: to-tokens}
  - {type: class-token}
  - {type: position-embedding}
  - {type: layer-norm}
  - {type: attention, heads: 2}
  - {name: lstm, type: lstm, units: 6}
  - {type: residual, layers: [{type: lstm, units: 6}]}
  - {type: dense, units: 16, activation: gelu-tanh}
  - {type: pick-token, position: last}
  - {type: dense, units: 5}
""")
_SOURCES["adam"] = _SOURCES["tiny"] | {"training": {"optimiser": {"type": "adam"}}}

CORRECT = {name: (name, {}) for name in _SOURCES} | {
    "batch norm at 8": ("convolutional", {"batch": 8, "step": "forward-backward"}),
    "batch norm at 3": ("convolutional", {"batch": 3}),
    "inference": ("convolutional", {"batch": 7, "step": "forward", "task": "measure"}),
    "fed from the host": ("recurrent", {"batch": 7, "feed": "host", "task": "measure"}),
}
# The network, the layer or the optimiser that is built wrongly, how, and the complaint.
_MISBUILT = {
    "batch-norm epsilon": ("convolutional", "stem-norm", {"epsilon": 1e-3}, "logits off"),
    "batch-norm momentum": ("convolutional", "stem-norm", {"momentum": 0.01}, "statistics off"),
    "momentum": ("convolutional", "optimiser", {"momentum": 0.9}, "update of"),
    "shifted pool": ("windows", "late", {"padding": [1, 0]}, "logits off"),
    "dropout rate": ("recurrent", "drop", {"rate": 0.35}, "drop drops 0.3"),
}
# tests/in_image/many_jobs.py plants these.
_MISBEHAVING = {
    "state_lost": ("recurrent", "logits off"),
    "dropout_skipped": ("windows", "no fresh dropout masks"),
    "update_skipped": ("tiny", "update of"),
}
COMPLAINTS = {name: fault[-1] for name, fault in (_MISBUILT | _MISBEHAVING).items()}


@cache
def networks():
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{name}.yaml") for name in _SOURCES}
        for name, path in paths.items():
            path.write_text(yaml.safe_dump(_SOURCES[name]))
        return {name: load_network(path) for name, path in paths.items()}


@cache
def _references():
    return references_of(list(networks().values()))


def job(stack, network, **options):
    return job_for(find_stack(stack), networks()[network], _references()[network], **options)


def _misbuilt(stack, network, part, change, _):
    correct = job(stack, network)
    built = copy.deepcopy(correct["network"])
    parts = {node["name"]: node for node in walk(built["layers"])}
    (parts | {"optimiser": built["training"]["optimiser"]})[part].update(change)
    return correct | {"built": built}


@cache
def answers(stack):
    jobs = {name: job(stack, network, **options) for name, (network, options) in CORRECT.items()}
    jobs |= {name: _misbuilt(stack, *fault) for name, fault in _MISBUILT.items()}
    jobs |= {name: job(stack, network, fault=name) for name, (network, _) in _MISBEHAVING.items()}
    jobs["long"] = job(stack, "tiny", task="train", steps=100, feed="host")
    jobs["no GPU"] = job(stack, "tiny", device="gpu")
    return run_jobs(stack, jobs)


def measured_alone(stack, network):
    """By the worker's own main program, which `answers` replaces."""
    runtime = Native(Home.from_environment(), Progress())
    image = ImageStore(runtime, "", ()).ensure([find_stack(stack)])[stack]
    measuring = job(stack, network, task="measure")
    return run_job(runtime, image, Worker.shipped(), measuring, timeout_s=900).answer


def assert_verified(stack, name):
    answer = answers(stack)[name]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["parameters"] == networks()[CORRECT[name][0]].parameters


def assert_caught(stack, name):
    answer = answers(stack)[name]
    assert answer["status"] == "mismatch", answer["reason"]
    assert COMPLAINTS[name] in answer["reason"]


def assert_timed_updates_keep_the_loss(stack):
    first, last = answers(stack)["long"]["losses"]
    assert abs(last - first) < 1e-4 * first
