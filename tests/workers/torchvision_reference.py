"""Stands in for the worker: computes a reference with torchvision's own model."""

import json
import sys
from pathlib import Path

import torch
import torchvision
from dlmarks_worker import seeded
from dlmarks_worker.sketch import sketch

job = json.loads(Path(sys.argv[1], "job.json").read_text())
with torch.device("meta"):
    model = getattr(torchvision.models, job["torchvision"])().eval()
nodes = [node for node in seeded.walk(job["network"]["layers"]) if "weights" in node]
values = [torch.from_numpy(v).double() for n in nodes for v in seeded.weights(job["seed"], n)]
model.load_state_dict(dict(zip(model.state_dict(), values)), assign=True)

inputs, labels = seeded.known_batch(job["seed"], job["network"], [1, 1])
logits = model(torch.from_numpy(inputs).double())
loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels).long())
loss.backward()
answer = {
    "status": "verified",
    "logits": logits.tolist(),
    "loss": loss.item(),
    "gradients": [sketch(parameter.grad.numpy()).tolist() for parameter in model.parameters()],
}
Path(sys.argv[2], "answer.json").write_text(json.dumps(answer))
