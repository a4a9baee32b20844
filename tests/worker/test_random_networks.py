"""Seeded random networks must verify in every framework. DLMARKS_TEST_NETWORKS asks for more."""

import os
from random import Random

import pytest
import yaml

from dlmarks.catalog.graph import load_network
from many_jobs import UPDATE, cpu_stack, job_for, references_of, run_jobs
from support import FRAMEWORKS

pytestmark = pytest.mark.frameworks

SEEDS = range(int(os.environ.get("DLMARKS_TEST_NETWORKS", "8")))
ACTIVATIONS = ("relu", "sigmoid", "tanh", "gelu", "gelu-tanh", "none")
OPTIMISERS = ("sgd", "momentum", "adam", "adamw", "adadelta")


def weighted(random, kind, **keys):
    return {
        "type": kind,
        "bias": random.random() < 0.7,
        "activation": random.choice(ACTIVATIONS),
        **keys,
    }


def conv(random, channels):
    """It keeps the height and width, with padding that may be uneven."""
    kernel = random.randint(1, 4)
    before = random.randrange(kernel)
    padding = [before, kernel - 1 - before]
    return weighted(random, "conv", channels=channels, kernel=kernel, padding=padding)


def image_layers(random, channels):
    keeping_the_shape = [
        conv(random, channels),
        {"type": "batch-norm", "activation": random.choice(ACTIVATIONS)},
        {
            "type": "lrn",
            "radius": random.randint(1, 4),
            "alpha": 0.1,
            "beta": random.uniform(0.3, 1),
        },
        {"type": "dropout", "rate": 0.25},
        {"type": "residual", "layers": [conv(random, channels), {"type": "batch-norm"}]},
        {"type": "concat", "branches": [[conv(random, 2)], [conv(random, channels - 2)]]},
    ]
    pool = {"type": random.choice(["max-pool", "average-pool"]), "kernel": 2, "stride": 2}
    first = conv(random, channels) | {"stride": random.randint(1, 2)}
    return [first, *random.sample(keeping_the_shape, 2), pool]


def sequence_layers(random, features):
    attention = {
        "type": "attention",
        "heads": random.choice([1, 2, 4]),
        "causal": random.random() < 0.5,
    }
    keeping_the_shape = [
        {"type": "lstm", "units": features, "carry_state": random.random() < 0.5},
        {"type": "residual", "layers": [{"type": "layer-norm"}, attention]},
        {"type": "position-embedding"},
        {"type": "dropout", "rate": 0.25},
        {"type": "repeat", "times": 2, "layers": [weighted(random, "dense", units=features)]},
    ]
    return random.sample(keeping_the_shape, 2)


def random_network(random):
    width, classes = random.choice([8, 12]), random.randint(3, 20)
    last = {"type": "dense", "units": classes}
    pick = {"type": "pick-token", "position": random.choice(["first", "last"])}
    image = [random.randint(1, 3), random.randint(7, 12), random.randint(7, 12)]
    match random.choice(["image", "text", "image as tokens"]):
        case "image":
            shape, layers = image, [*image_layers(random, width), {"type": "flatten"}]
        case "text":
            embedding = {"type": "embedding", "vocabulary": classes, "units": width}
            shape, layers = [random.randint(2, 9)], [embedding, *sequence_layers(random, width)]
            layers += random.choice([[], [pick]])
            last["tied"] = random.random() < 0.5
        case _:
            shape, layers = image, image_layers(random, width)
            layers += [{"type": "to-tokens"}, {"type": "class-token"}]
            layers += [*sequence_layers(random, width), {"type": "flatten"}]
    training = {
        "optimiser": {"type": random.choice(OPTIMISERS)},
        "clip_norm": random.choice([None, 0.1, 100]),
        "l2": random.choice([{}, {"*": 0.01}]),
        "token_loss": random.choice(["mean", "sum"]),
    }
    return {
        "input": shape,
        "batch": random.randint(1, 9),
        "training": training,
        "layers": [*layers, last],
    }


@pytest.fixture(scope="module")
def networks_and_references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    for seed in SEEDS:
        (folder / f"seed-{seed}.yaml").write_text(yaml.safe_dump(random_network(Random(seed))))
    networks = [load_network(folder / f"seed-{seed}.yaml") for seed in SEEDS]
    return networks, references_of(networks)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_random_networks_verify(networks_and_references, framework):
    networks, references = networks_and_references
    stack, jobs = cpu_stack(framework), {}
    for network in networks:
        random = Random(network.name)
        step = random.choice([UPDATE, UPDATE, UPDATE, "forward-backward", "forward"])
        options = (network.batch, step, random.choice(["resident", "host"]))
        jobs[network.name] = job_for(stack, network, references[network.name], *options)
    answers = run_jobs(stack, jobs)
    assert {name: answer["reason"] for name, answer in answers.items() if answer["reason"]} == {}
    assert [answers[n.name]["parameters"] for n in networks] == [n.parameters for n in networks]
