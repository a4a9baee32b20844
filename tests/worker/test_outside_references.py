"""The shipped references against other people's implementations, given the same weights."""

import pytest

from dlmarks.catalog.lookup import find_network
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.provisioning.reference_maker import reference_job
from dlmarks.provisioning.references import find_reference
from dlmarks.worker.observation import relative_error
from many_jobs import cpu_stack, references_of, run_script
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


def llama_config(layers, width, heads, kv_heads, hidden, words, theta, stretch, tied):
    rope = {"rope_type": "default", "rope_theta": theta}
    if stretch:
        rope |= {"rope_type": "llama3", "factor": stretch, "original_max_position_embeddings": 8192}
        rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": hidden,
        "vocab_size": words,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": tied,
        "max_position_embeddings": 131072,
        "rope_parameters": rope,
    }


# From the published configurations, and not from our files.
SMOLLM2 = llama_config(30, 576, 9, 3, 1536, 49152, 1e5, None, tied=True)
LLAMA_1B = llama_config(16, 2048, 32, 8, 8192, 128256, 5e5, 32.0, tied=True)
UNTIED = llama_config(2, 48, 6, 6, 64, 5000, 5e4, 8.0, tied=False)


@pytest.mark.parametrize(
    ("name", "config", "tokens", "serves"),
    [
        ("smollm2-135m", SMOLLM2, 128, False),
        ("smollm2-135m", SMOLLM2, 128, True),
        ("llama-3.2-1b", LLAMA_1B, 32, True),
        (f"{DATA}/decoders/untied.yaml", UNTIED, 600, False),
    ],
)
def test_a_decoders_reference_agrees_with_hugging_faces_llama(name, config, tokens, serves):
    network = find_network(name).resolved(tokens, serves=serves)
    reference = find_reference(network, Home.from_environment())
    expected = (reference or references_of([network])[network.reference_name]).samples[0]
    job = reference_job(network, cpu_stack("pytorch"), detect_machine())
    job |= {"config": config, "positions": list(expected["logits"]) if serves else []}
    stack = f"{DATA}/stacks/pytorch-torchvision.yaml"
    found = run_script(stack, "hugging_face_llama.py", {name: job})["answers"][name]

    assert found["parameters"] == network.parameters
    errors = [
        relative_error(found[key][part], value[part]) if part else relative_error(found[key], value)
        for key, value in expected.items()
        for part in (value if isinstance(value, dict) else [None])
    ]
    print(name, max(errors))
    # Its norms and angles are in fp32, even in a float64 model.
    assert max(errors) < 2e-5
