"""PyTorch: eager torch.nn modules in NCHW, with cuDNN's autotuning on."""

import re
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import torch
from torch import nn

from .. import seeded
from ..adapter import Adapter, CaseError, Outputs
from ..seeded import Array, Batch, Json


class Concat(nn.Module):  # type: ignore[misc]
    def __init__(self, branches: List[Any]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, inputs: Any) -> Any:
        return torch.cat([branch(inputs) for branch in self.branches], dim=1)


class PyTorchAdapter(Adapter):
    layout = "NCHW"

    def __init__(self, job: Json) -> None:
        if job["device"] == "gpu" and not torch.cuda.is_available():
            raise CaseError("PyTorch sees no GPU")
        _configure(job["threads"])
        self._device = torch.device("cuda" if job["device"] == "gpu" else "cpu")
        self._dtype = torch.float64 if job["precision"] == "fp64" else torch.float32
        self._seed = job["seed"]
        self._weights: Dict[str, Any] = {}
        self._model = self._sequence(job["network"]["layers"])
        self._parameters = list(self._model.parameters())
        self._loss = nn.CrossEntropyLoss()

    def _sequence(self, layers: Sequence[Json]) -> Any:
        return nn.Sequential(*[module for node in layers for module in self._modules(node)])

    def _modules(self, node: Json) -> Iterator[Any]:
        kind = node["type"]
        before, after = node.get("padding", (0, 0))
        if before != after or (kind == "max-pool" and 2 * before > node["kernel"]):
            fill = float("-inf") if kind == "max-pool" else 0.0
            yield nn.ConstantPad2d((before, after, before, after), fill)
            before = 0
        # Layers are made tiny, since drawing weights that are replaced at once takes seconds.
        if kind == "conv":
            yield self._seeded(nn.Conv2d(1, 1, node["kernel"], node["stride"], before), node)
        elif kind == "dense":
            yield self._seeded(nn.Linear(1, 1), node)
        elif kind == "max-pool":
            yield nn.MaxPool2d(node["kernel"], node["stride"], before)
        elif kind == "average-pool":
            yield nn.AvgPool2d(node["kernel"], node["stride"])
        elif kind == "flatten":
            yield nn.Flatten()
        else:
            yield Concat([self._sequence(branch) for branch in node["branches"]])
        if node.get("activation") == "relu":
            yield nn.ReLU(inplace=True)

    def _seeded(self, module: Any, node: Json) -> Any:
        values = seeded.weights(self._seed, node)
        for attribute, weight, value in zip(("weight", "bias"), node["weights"], values):
            parameter = nn.Parameter(torch.from_numpy(value).to(self._device, self._dtype))
            setattr(module, attribute, parameter)
            self._weights[weight["name"]] = parameter
        return module

    def load(self, batch: Batch) -> None:
        self._inputs = torch.from_numpy(batch.inputs).to(self._device, self._dtype)
        self._labels = torch.from_numpy(batch.labels).to(self._device, torch.int64)
        self._synchronise()

    def step(self) -> Outputs:
        # Otherwise backward() would also add to the last step's gradients.
        for parameter in self._parameters:
            parameter.grad = None
        logits = self._model(self._inputs)
        loss = self._loss(logits, self._labels)
        loss.backward()
        return Outputs(loss, logits)

    def forward(self) -> Outputs:
        with torch.no_grad():
            logits = self._model(self._inputs)
            return Outputs(self._loss(logits, self._labels), logits)

    def wait(self, outputs: Outputs) -> None:
        self._synchronise()

    def _synchronise(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def to_host(self, tensor: Any) -> Array:
        return tensor.detach().cpu().numpy()

    def gradients(self, outputs: Outputs) -> Iterator[Tuple[str, Array]]:
        for name, parameter in self._weights.items():
            if parameter.grad is not None:
                yield name, self.to_host(parameter.grad)

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if outputs.logits.is_cuda else "cpu"

    def parameter_count(self) -> int:
        return sum(p.numel() for p in self._model.parameters() if p.requires_grad)

    def libraries(self) -> Json:
        blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
        return {"framework": str(torch.__version__), "blas": blas.group(1) if blas else None}


def _configure(threads: int) -> None:
    # As TensorFlow and XLA do. It comes first, so that the thread pool inherits it.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    if hasattr(torch.backends, "fp32_precision"):
        torch.backends.cuda.matmul.fp32_precision = "ieee"
        torch.backends.cudnn.conv.fp32_precision = "ieee"
    elif hasattr(torch.backends.cudnn, "allow_tf32"):
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False


ADAPTER = PyTorchAdapter
