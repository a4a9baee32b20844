"""A torchvision model's step as torch.utils.benchmark times it, in turns with the worker's."""

from typing import Any

from comparing import Loop, compare


def loop_for(job: dict[str, Any], way: dict[str, Any]) -> Loop:
    import torch
    import torchvision
    from torch.utils import benchmark

    device = "cuda" if job["device"] == "gpu" else "cpu"
    names = {
        "model": torchvision.models.get_model(job["model"]["entry"]).to(device),
        "images": torch.randn(job["batch"], 3, 224, 224, device=device),
        "labels": torch.randint(1000, (job["batch"],), device=device),
        "cross_entropy": torch.nn.functional.cross_entropy,
    }
    step = "model.zero_grad(); cross_entropy(model(images), labels).backward()"
    timer = benchmark.Timer(step, globals=names, num_threads=job["threads"])
    return lambda steps: timer.timeit(steps).mean


compare(loop_for)
