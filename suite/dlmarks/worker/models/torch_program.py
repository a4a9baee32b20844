"""A torch.nn.Module."""

from collections.abc import Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..messages import Json
from ..seeded import Array
from .dropout import Dropout
from .program import BatchNorm, Loss, Pass, Program, Watcher, conv_node, recurrent_node

_DROPPING = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")


class TorchDropout(Dropout):
    """Also switches the calls that have their rate written into them."""

    _calls = {name: getattr(functional, name) for name in _DROPPING if hasattr(functional, name)}  # noqa: RUF012

    def switch(self, on: bool) -> None:
        super().switch(on)
        for name, call in self._calls.items():
            setattr(functional, name, call if on else self._kept)

    def _kept(self, input: Any, p: float = 0.5, *_: Any, **__: Any) -> Any:
        if p and not self.is_found:
            self.is_found = True
        return input


class TorchProgram(Program):
    keeps_initial_weights = True

    def __init__(self, model: Any, inputs: Any, loss: Optional[Loss]) -> None:
        super().__init__(model.float().cpu(), inputs, loss)
        self.dropout = TorchDropout(model.modules())
        self._dtype = torch.float32
        if any(type(weight).__name__ == "UninitializedParameter" for weight in model.parameters()):
            with torch.no_grad():
                self.call_with(model.eval(), list(map(self._as_tensor, self.inputs)))

    # Looked up each time, since moving a module replaces its buffers.
    @property
    def weights(self) -> Dict[str, Any]:  # type: ignore[override]
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    @property
    def state(self) -> Dict[str, Any]:  # type: ignore[override]
        frozen = {name: p for name, p in self.model.named_parameters() if not p.requires_grad}
        return {**frozen, **dict(self.model.named_buffers())}

    def widen(self) -> None:
        self.model.double()
        self._dtype = torch.float64
        # For the tensors that the model makes as it goes.
        torch.set_default_dtype(self._dtype)

    def call_with(self, model: Any, inputs: Sequence[Any]) -> Any:
        arguments = self.arguments(inputs)
        if isinstance(arguments, Mapping):
            return model(**arguments)
        return model(*arguments) if isinstance(arguments, (list, tuple)) else model(arguments)

    def _as_tensor(self, values: Array) -> Any:
        tensor = torch.from_numpy(values.copy())
        return tensor.to(self._dtype) if tensor.is_floating_point() else tensor

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def is_float(self, tensor: Any) -> bool:
        return bool(tensor.is_floating_point())

    def to_fp32(self, tensor: Any) -> Any:
        return tensor.float()

    def count(self, length: int, like: Any) -> Any:
        return torch.arange(length, device=like.device)

    def mean(self, tensor: Any) -> Any:
        return tensor.mean()

    def reshaped(self, tensor: Any, shape: Sequence[int]) -> Any:
        return tensor.reshape(shape)

    def cross_entropy(self, logits: Any) -> Any:
        rows = logits.flatten(0, -2)
        return functional.cross_entropy(rows, self.labels_for(rows))

    def repeated(self, rows: Any, repeats: int) -> Any:
        return rows.repeat_interleave(repeats, 0)

    def blurred(self, tensor: Any, share: float) -> Any:
        return tensor * torch.empty_like(tensor).uniform_(1 - share, 1 + share)

    def read(self, tensor: Any) -> Array:
        on_host = tensor.detach().cpu()
        on_host = on_host.to_dense() if on_host.is_sparse else on_host
        is_narrow = on_host.is_floating_point() and on_host.element_size() < 4
        return (on_host.float() if is_narrow else on_host).numpy()

    def write(self, tensor: Any, values: Array) -> None:
        tensor.detach().copy_(torch.from_numpy(np.asarray(values)))

    def layers(self) -> Iterator[Tuple[str, Any]]:
        yield from self.model.named_modules()

    def batch_norms(self) -> Iterator[BatchNorm]:
        return (norm for _, norm in self._batch_norms())

    def _batch_norms(self) -> Iterator[Tuple[Any, BatchNorm]]:
        names = {id(tensor): name for name, tensor in {**self.state, **self.weights}.items()}
        for layer in self.model.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                tensors = (layer.weight, layer.bias, layer.running_mean, layer.running_var)
                yield layer, BatchNorm(*(names.get(id(tensor)) for tensor in tensors))

    def layer_kinds(self) -> List[Json]:
        layers = list(self.model.modules())
        convolutions = {(c.kernel_size[0], c.stride[0]) for c in layers if isinstance(c, nn.Conv2d)}
        recurs = any(isinstance(layer, nn.RNNBase) for layer in layers)
        return [conv_node(*each) for each in sorted(convolutions)] + [recurrent_node()] * recurs

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, layer in self.layers():
                is_leaf = not any(True for _ in layer.children())
                has_weights = any(True for _ in layer.parameters(recurse=False))
                if (is_leaf or has_weights) and not isinstance(layer, torch.jit.ScriptModule):
                    hooks.enter_context(layer.register_forward_hook(partial(watcher, name)))
            yield

    def observe(self, inputs: List[Array], training: bool, loss: Optional[Loss] = None) -> Pass:
        before = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        value, gradients = None, {}
        with torch.set_grad_enabled(loss is not None):
            tensors = list(map(self._as_tensor, inputs))
            outputs = self.call_with(self.model.train(training), tensors)
            if loss:
                value, weights = loss(outputs), self.weights
                found = torch.autograd.grad(value, list(weights.values()), allow_unused=True)
                gradients = {n: self.read(g) for n, g in zip(weights, found) if g is not None}
        for name, buffer in self.model.named_buffers():
            if name in before and before[name].shape == buffer.shape:
                buffer.detach().copy_(before[name])
        self.floats(outputs)
        arrays = list(map(self.read, self.tensors(outputs)))
        return Pass(arrays, None if value is None else value.item(), gradients)

    def batch_statistics(self) -> Dict[str, Array]:
        found: Dict[str, Array] = {}

        def adapt(norm: BatchNorm, layer: Any, inputs: Sequence[Any]) -> None:
            channels = inputs[0].transpose(0, 1).flatten(1)
            if norm.mean and norm.variance and channels.shape[1] > 1:
                found[norm.mean] = self.read(channels.mean(1))
                found[norm.variance] = self.read(channels.var(1, unbiased=False))
                self.write(layer.running_mean, found[norm.mean])
                self.write(layer.running_var, found[norm.variance])

        with ExitStack() as hooks:
            for layer, norm in self._batch_norms():
                if norm in self.fresh_norms:
                    hooks.enter_context(layer.register_forward_pre_hook(partial(adapt, norm)))
            self.observe(self.inputs, training=False)
        return found

    def count_macs(self) -> Optional[int]:
        try:
            from torch.nn.attention import SDPBackend, sdpa_kernel
            from torch.utils.flop_counter import FlopCounterMode
        except ImportError:
            return None
        # The counter sees into no fused attention or LSTM, which inference would otherwise use.
        counter = FlopCounterMode(display=False)
        with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False), counter:
            self.call_with(self.model.eval(), list(map(self._as_tensor, self.inputs)))
        return int(counter.get_total_flops()) // 2
