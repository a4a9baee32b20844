"""Stands in for the worker: computes a reference with torchvision's or Hugging Face's own model."""

import json
import sys
from pathlib import Path

import torch
from dlmarks_worker import seeded
from dlmarks_worker.observation import groups_of, logits_digest
from dlmarks_worker.sketch import sketch

job = json.loads(Path(sys.argv[1], "job.json").read_text())
is_gpt2 = job["model"] == "gpt2"
if is_gpt2:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config())
else:
    import torchvision

    model = getattr(torchvision.models, job["model"])()
model.double().eval()
count = sum(parameter.numel() for parameter in model.parameters())


def as_stored(name, value):
    """Hugging Face's GPT-2 keeps the kernels of its blocks transposed."""
    return value.T if is_gpt2 and name.endswith("kernel") else value


# Both list their weights in the same order, except that ViT's class token comes first.
weights = dict(seeded.named_weights(job["seed"], job["network"]))
names = sorted(weights, key=lambda name: name != "class.token")
parameters = dict(zip(names, model.parameters()))
for name, parameter in parameters.items():
    value = torch.from_numpy(as_stored(name, weights.pop(name)))
    assert value.shape == parameter.squeeze().shape or value.shape == parameter.shape, name
    parameter.detach().copy_(value)
buffers = (buffer for name, buffer in model.named_buffers() if "running_" in name)
for buffer, (_, value) in zip(buffers, seeded.named_statistics(job["seed"], job["network"])):
    buffer.copy_(torch.from_numpy(value))

inputs, labels = map(
    torch.from_numpy, seeded.known_batch(job["seed"], job["network"], job["counts"])
)


def run():
    logits = model(inputs.long()).logits if is_gpt2 else model(inputs.double())
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten().long())
    groups = groups_of(logits.detach().numpy(), job["counts"])
    return loss, [logits_digest(group[0]).tolist() for group in groups]


answer = {"status": "verified", "parameters": count}
if seeded.nodes_of(job["network"], "batch-norm"):
    with torch.no_grad():
        answer["inference"] = run()[1]
    # The others stay as they are, since training would turn their dropout on.
    model.train()
loss, answer["logits"] = run()
loss.backward()
answer["loss"] = loss.item()
answer["gradients"] = {
    name: sketch(as_stored(name, parameter.grad.numpy())).tolist()
    for name, parameter in parameters.items()
}
Path(sys.argv[2], "answer.json").write_text(json.dumps(answer))
