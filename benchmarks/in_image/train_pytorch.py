"""Fashion-MNIST in torch.nn, with a DataLoader that takes whole batches from tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset


def epoch_for(job: dict[str, Any]) -> Callable[[Any, Any], float]:
    device = "cuda" if job["device"] == "gpu" else "cpu"
    order = torch.channels_last if device == "cpu" else torch.contiguous_format
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(True), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(True)),
        *(nn.Flatten(), nn.Linear(1568, 128), nn.ReLU(True), nn.Linear(128, 10)),
    ).to(device, memory_format=order)
    optimiser = torch.optim.Adam(model.parameters(), 0.002)

    def batches(split: Any, training: bool) -> Any:
        data = TensorDataset(*map(torch.from_numpy, split))
        sampler = BatchSampler(RandomSampler(data) if training else range(len(data)), 128, training)
        for images, labels in DataLoader(data, batch_size=None, sampler=sampler):
            yield (images.to(device).view(-1, 1, 28, 28) - 72.9) / 90, labels.to(device).long()

    def epoch(train: Any, test: Any) -> float:
        for images, labels in batches(train, training=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
        with torch.no_grad():
            right = sum((model(x).argmax(1) == y).sum() for x, y in batches(test, training=False))
        return int(right) / len(test[1])

    return epoch
