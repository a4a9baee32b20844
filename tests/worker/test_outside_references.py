"""The shipped references against other people's implementations, given the same weights."""

import pytest

from dlmarks.catalog.lookup import find_network
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.provisioning.reference_maker import reference_job
from dlmarks.provisioning.references import find_reference
from dlmarks.worker.observation import relative_error
from many_jobs import cpu_stack, run_script
from support import DATA

pytestmark = [pytest.mark.frameworks, pytest.mark.exhaustive]


@pytest.mark.parametrize(
    ("name", "model", "batch"),
    [
        ("alexnet", "alexnet", 2),
        ("vgg-a", "vgg11", 2),
        ("resnet-50", "resnet50", 4),
        ("vit-b16", "vit_b_16", 1),
        ("gpt2-small", "gpt2", 1),
    ],
)
def test_a_reference_agrees_with_the_public_model(name, model, batch):
    network = find_network(name)
    expected = find_reference(network, Home.from_environment()).expected(batch)
    job = reference_job(network, cpu_stack("pytorch"), detect_machine()) | {
        "model": model,
        "counts": expected["counts"],
    }
    found = run_script(f"{DATA}/stacks/pytorch-torchvision.yaml", "torchvision_reference.py", job)

    assert found["parameters"] == network.parameters
    pairs = [(found["loss"], expected["loss"]), (found["logits"], expected["logits"][:batch])]
    pairs += [(found["gradients"][key], sketch) for key, sketch in expected["gradients"].items()]
    if name == "resnet-50":
        pairs.append((found["inference"], expected["inference"]["logits"]))
    worst = max(relative_error(*pair) for pair in pairs)
    print(name, worst)
    # The references are stored to nine digits.
    assert worst < 1e-8
