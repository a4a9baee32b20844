"""PyTorch running a model: the network's own step, around the user's module or a Keras model."""

import inspect
from functools import partial
from typing import Any, Iterator, List, Tuple

import torch
from torch import nn

from ...adapter import Named, Outputs
from ...messages import ModelJob, NetworkJob
from ...models.adapter import ModelAdapter, Results
from ...models.torch_program import TorchProgram
from ...seeded import Array, Batch
from .adapter import PyTorchAdapter
from .parallel import ParallelPyTorchAdapter, Share
from .settings import open_device as open_device


class Called(nn.Module):  # type: ignore[misc]
    """Takes the model's inputs as a list, wherever the model itself wants them."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.model, self._call = program.model, program.call_with
        self._is_keras = not isinstance(program, TorchProgram)

    def forward(self, inputs: Any) -> Any:
        if self._is_keras:
            return self._call(self.model, inputs, self.training)
        return self._call(self.model, inputs)


class PyTorchModelAdapter(ModelAdapter, PyTorchAdapter):
    def __init__(self, job: ModelJob) -> None:
        super().__init__(job)
        if self._is_keras:
            self.layout = ""

    def _build(self) -> None:
        self._load_program()
        program, job = self.program, self._model_job
        self._is_keras = not isinstance(program, TorchProgram)
        if self.half and not (self._on_gpu or self._is_keras):
            _normalise_in_fp32()
        self._model = Called(program).to(self.device).train()
        for tensor in tensors_held_by(program.own_loss):
            tensor.data = tensor.data.to(self.device)
        self._weights, self._state = (
            {name: tensor.value if self._is_keras else tensor for name, tensor in tensors.items()}
            for tensors in (program.weights, program.state)
        )
        self._first_weights = self._read_all(program.weights) if self._updates else {}
        # DistributedDataParallel would wait for the gradient of a weight that is never used.
        used = job["expected"].get("gradients") if job["ranks"] > 1 else None
        for name in set(self._weights) - set(used or self._weights):
            self._weights.pop(name).requires_grad_(False)

    def _choose_options(self, job: NetworkJob) -> None:
        """The layout that it was written for is the default, since `view` may depend on that."""
        layers = [n for n in self._network["layers"] if n["type"] != "conv" or not self._is_keras]
        options = {"layout": "NCHW", **job["options"]}
        super()._choose_options({**job, "network": {"layers": layers}, "options": options})
        # A first call may fill a cache or set a flag, as in Keras, and the next is compiled anew.
        self.settling_steps += self._compiles

    def _seeded_weights(self) -> Named:
        return (pair for pair in self._first_weights.items() if pair[0] in self._weights)

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        own = map(torch.from_numpy, batch.inputs[self._model_job.get("rank", 0)])
        return [self._laid_out(tensor) if tensor.dim() == 4 else tensor for tensor in own], None

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return [tensor.to(self.device, copy=True) for tensor in batch[0]], None

    def _outputs(self, inputs: Any) -> Any:
        if not self.half or self._is_keras:  # which has its own mixed precision
            return self._model(inputs)
        with torch.autocast(self.device.type, self.half):
            return self._model(inputs)

    def _loss_and_logits(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        outputs = self.program.floats(self._outputs(inputs))
        return outputs[0], outputs

    def _loss_to_train_on(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        outputs = self._outputs(inputs)
        return self.program.loss(outputs), self.program.floats(outputs)

    def _forget_graphs(self) -> None:
        """torch.compile notices the change by itself."""

    def to_host(self, tensor: Any) -> Array:
        return super().to_host(tensor.to_dense() if getattr(tensor, "is_sparse", False) else tensor)

    def results_of_ranks(self, outputs: Outputs) -> Results:
        loss, logits = (part.tensor if isinstance(part, Share) else part for part in outputs[:2])
        yield self._model_job.get("rank", 0), self.to_host(loss), list(map(self.to_host, logits))


class ParallelPyTorchModelAdapter(PyTorchModelAdapter, ParallelPyTorchAdapter):
    pass


def _normalise_in_fp32() -> None:
    """As autocast does on a GPU. On a CPU it would sum a layer norm's gradients in 16 bits."""
    plain = nn.functional.layer_norm
    nn.functional.layer_norm = lambda input, *rest, **named: plain(input.float(), *rest, **named)


def tensors_held_by(loss: Any) -> Iterator[Any]:
    """A loss was made on the CPU, and its labels must follow the model to its device."""
    seen, pending = {}, [loss]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, torch.Tensor):
                yield value
            else:
                pending += _held_by(value)


def _held_by(value: Any) -> List[Any]:
    if inspect.ismodule(value) or inspect.isclass(value):
        return []
    if inspect.isfunction(value):
        # A library's function holds no labels, and its globals lead everywhere.
        if "site-packages" in value.__code__.co_filename:
            return []
        named = inspect.getclosurevars(value)
        return [named.nonlocals, named.globals, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if isinstance(value, (dict, list, tuple)):
        return list(value.values() if isinstance(value, dict) else value)
    return list(getattr(value, "__dict__", {}).values())


ADAPTER, PARALLEL_ADAPTER = PyTorchModelAdapter, ParallelPyTorchModelAdapter
