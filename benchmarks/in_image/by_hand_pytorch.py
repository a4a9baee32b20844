"""AlexNet in torch.nn, timed with torch.utils.benchmark's clock."""

import os
from typing import Any

from comparing import CONVOLUTIONS, DENSE, Loop, compare


def loop_for(job: dict[str, Any], way: dict[str, Any]) -> Loop:
    import torch
    from torch import nn
    from torch.utils import benchmark

    layers, inputs = [], 3
    for channels, kernel, stride, padding, pools in CONVOLUTIONS:
        layers += [nn.Conv2d(inputs, channels, kernel, stride, padding), nn.ReLU(inplace=True)]
        layers += [nn.MaxPool2d(3, 2)] if pools else []
        inputs = channels
    layers.append(nn.Flatten())
    for sizes in DENSE:
        layers += [nn.Linear(*sizes), nn.ReLU(inplace=True)]
    device = "cuda" if job["device"] == "gpu" else "cpu"
    order = torch.channels_last if way["layout"] == "NHWC" else torch.contiguous_format
    model = nn.Sequential(*layers[:-1]).to(device, memory_format=order)
    images = torch.randn(job["batch"], 3, 224, 224).to(device, memory_format=order)
    labels = torch.randint(1000, (job["batch"],), device=device)

    def loss() -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=way.get("half", False)):
            return nn.functional.cross_entropy(model(images), labels)

    if "DLMARKS_COMPILE_CACHE" in os.environ:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["DLMARKS_COMPILE_CACHE"]
    objective = torch.compile(loss) if way.get("compiles") else loss

    def loop(steps: int) -> float:
        started = benchmark.timer()  # waits for a GPU
        for _ in range(steps):
            model.zero_grad()
            objective().backward()
        return (benchmark.timer() - started) / steps

    return loop


compare(loop_for)
