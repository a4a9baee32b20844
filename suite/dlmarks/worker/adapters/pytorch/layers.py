"""The network as torch.nn modules."""

import math
from typing import Any, Callable, Dict, Iterator, List, Sequence, Set

import torch
from torch import nn
from torch.nn import functional

from ... import rotary, seeded
from ...adapter import IN_FP32
from ...messages import Json
from . import llama, old_layers

_IS_VERSION_1 = torch.__version__.startswith("1.")
_ACTIVATIONS: Dict[str, Callable[[], Any]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": lambda: nn.GELU(),
    "gelu-tanh": lambda: old_layers.TanhGelu() if _IS_VERSION_1 else nn.GELU("tanh"),
}
# The module attribute that takes each weight, by the last part of the weight's name.
_ATTRIBUTES = {"kernel": "weight", "gain": "weight", "table": "weight", "token": "weight"}


class Concat(nn.Module):  # type: ignore[misc]
    def __init__(self, branches: List[Any]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, inputs: Any) -> Any:
        return torch.cat([branch(inputs) for branch in self.branches], dim=1)


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, body: Any, shortcut: Any) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, inputs: Any) -> Any:
        return self.body(inputs) + self.shortcut(inputs)


class Lstm(nn.Module):  # type: ignore[misc]
    def __init__(self, node: Json) -> None:
        super().__init__()
        self.lstm = nn.LSTM(node["input"][1], node["units"], batch_first=True)
        # PyTorch has two biases where the others have one.
        self.lstm.bias_hh_l0.requires_grad_(False).zero_()
        self.carries = node["carry_state"]
        self.state: Any = None

    def forward(self, inputs: Any) -> Any:
        outputs, state = self.lstm(inputs, self.state if self.training else None)
        if self.training and self.carries:
            self.state = tuple(part.detach() for part in state)
        return outputs


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, node: Json) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(1, 1), nn.Linear(1, 1)
        self.heads, self.causal = node["heads"], node["causal"]

    def forward(self, inputs: Any) -> Any:
        split = self.qkv(inputs).view(*inputs.shape[:2], 3, self.heads, -1)
        query, key, value = (part.transpose(1, 2) for part in split.unbind(2))
        operations = old_layers if _IS_VERSION_1 else functional
        mixed = operations.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


class ToTokens(nn.Module):  # type: ignore[misc]
    def forward(self, inputs: Any) -> Any:
        return inputs.flatten(2).transpose(1, 2)


class ClassToken(nn.Module):  # type: ignore[misc]
    def forward(self, inputs: Any) -> Any:
        return torch.cat([self.weight.expand(len(inputs), 1, -1), inputs], dim=1)


class PositionEmbedding(nn.Module):  # type: ignore[misc]
    def forward(self, inputs: Any) -> Any:
        return inputs + self.weight


class PickToken(nn.Module):  # type: ignore[misc]
    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, inputs: Any) -> Any:
        return inputs[:, self.index]


class Dropout(nn.Dropout):  # type: ignore[misc]
    def set_rate(self, rate: float) -> None:
        self.p = rate


class CompiledDropout(nn.Module):  # type: ignore[misc]
    """What torch.compile makes of nn.Dropout, but a change of its rate compiles nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rate", torch.zeros(()))

    def set_rate(self, rate: float) -> None:
        self.rate.fill_(rate)

    def forward(self, inputs: Any) -> Any:
        if not self.training:
            return inputs
        kept = torch.rand(inputs.shape, device=inputs.device) >= self.rate
        return inputs * kept * (1 / (1 - self.rate))


class InFp32(nn.Module):  # type: ignore[misc]
    """Keeps a layer out of mixed precision."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, inputs: Any) -> Any:
        with torch.autocast(inputs.device.type, enabled=False):
            return self.inner(inputs.float())


class Builder:
    """Makes the modules, and keeps by name whatever the adapter reads or sets later."""

    def __init__(self, seed: int, device: Any, dtype: Any, compiles: bool, mixed: bool) -> None:
        self._seed, self._device, self._dtype = seed, device, dtype
        self._compiles, self._mixed = compiles, mixed
        self.weights: Dict[str, Any] = {}
        self.statistics: Dict[str, Any] = {}
        self.dropouts: Dict[str, Any] = {}
        self.lstms: List[Lstm] = []
        self.extra_work: Set[str] = set()
        # Serving keeps its matrices in 16 bits, and its attention has a cache.
        self.matrix_type = dtype
        self.rotary_attention = llama.RotaryAttention
        self._turns: Dict[Any, llama.Turns] = {}

    def sequence(self, layers: Sequence[Json]) -> Any:
        return nn.Sequential(*[module for node in layers for module in self._modules(node)])

    def _modules(self, node: Json) -> Iterator[Any]:
        kind = node["type"]
        padding, after = node.get("padding", (0, 0))
        pools = kind == "max-pool"
        rounds_up = pools and padding != after and _rounding_up_gives_the_windows(node)
        if (padding != after and not rounds_up) or (pools and 2 * padding > node["kernel"]):
            self.extra_work.add("pads before a pool" if pools else "pads before a convolution")
            yield nn.ConstantPad2d((padding, after, padding, after), -math.inf if pools else 0.0)
            padding, rounds_up = 0, False
        module = self._module(node, padding, rounds_up)
        yield InFp32(module) if self._mixed and kind in IN_FP32 else module
        if node.get("activation", "none") != "none":
            yield _ACTIVATIONS[node["activation"]]()

    def _module(self, node: Json, padding: int, rounds_up: bool) -> Any:
        # Layers are made tiny, since drawing weights that are replaced at once takes seconds.
        makers: Dict[str, Callable[[], Any]] = {
            "conv": lambda: self._seeded(
                nn.Conv2d(1, 1, node["kernel"], node["stride"], padding, bias=False), node
            ),
            "max-pool": lambda: nn.MaxPool2d(
                node["kernel"], node["stride"], padding, ceil_mode=rounds_up
            ),
            "average-pool": lambda: nn.AvgPool2d(node["kernel"], node["stride"]),
            "flatten": nn.Flatten,
            "dense": lambda: self._dense(node),
            "batch-norm": lambda: self._batch_norm(node),
            "layer-norm": lambda: self._seeded(
                nn.LayerNorm(node["input"][-1], node["epsilon"]), node
            ),
            "lrn": lambda: _response_norm(node),
            "dropout": lambda: self.dropouts.setdefault(
                node["name"], CompiledDropout().to(self._device) if self._compiles else Dropout()
            ),
            "embedding": lambda: self._seeded(nn.Embedding(1, 1), node),
            "lstm": lambda: self._lstm(node),
            "attention": lambda: self._attention(node),
            "rms-norm": lambda: self._seeded(llama.RmsNorm(node["epsilon"]), node),
            "rotary-attention": lambda: self.rotary_attention(
                node, self._turns_of(node), *self._parameters(node)
            ),
            "swiglu": lambda: llama.SwiGlu(*self._parameters(node)),
            "to-tokens": ToTokens,
            "class-token": lambda: self._seeded(ClassToken(), node),
            "position-embedding": lambda: self._seeded(PositionEmbedding(), node),
            "pick-token": lambda: PickToken(node["index"]),
            "concat": lambda: Concat(list(map(self.sequence, node["branches"]))),
            "residual": lambda: Residual(*map(self.sequence, node["branches"])),
        }
        return makers[node["type"]]()

    def _parameters(self, node: Json) -> Iterator[Any]:
        if any(weight.get("pooled") for weight in node["weights"]):
            values = list(map(self._made_on_device, node["weights"]))
        else:
            values = list(map(self._moved, seeded.weights(self._seed, node)))
        for weight, value in zip(node["weights"], values):
            self.weights[weight["name"]] = parameter = nn.Parameter(value)
            yield parameter

    def _moved(self, values: seeded.Array) -> Any:
        return torch.from_numpy(values).to(self._device, self._dtype)

    def _made_on_device(self, weight: Json) -> Any:
        if not weight.get("pooled"):
            return self._moved(seeded.drawn(self._seed, weight))
        pool, starts = map(torch.from_numpy, seeded.pool_and_starts(self._seed, weight))
        stretches = pool.to(self._device, self.matrix_type).unfold(0, weight["shape"][1], 1)
        return stretches[starts.to(self._device, torch.int64)]

    def _turns_of(self, node: Json) -> llama.Turns:
        key = rotary.settings_of(node)
        if key not in self._turns:
            self._turns[key] = llama.Turns(node, self._device, self._dtype)
        return self._turns[key]

    def _seeded(self, module: Any, node: Json) -> Any:
        for weight, parameter in zip(node["weights"], self._parameters(node)):
            role = weight["name"].rpartition(".")[2]
            setattr(module, _ATTRIBUTES.get(role, role), parameter)
        return module

    def _dense(self, node: Json) -> Any:
        module = self._seeded(nn.Linear(1, 1, bias=False), node)
        if "tied" in node:
            module.weight = self.weights[node["tied"]]
        return module

    def _batch_norm(self, node: Json) -> Any:
        module = nn.BatchNorm2d(node["input"][0], node["epsilon"], node["momentum"])
        module.to(self._device, self._dtype)
        mean, variance = (statistic["name"] for statistic in node["statistics"])
        self.statistics.update({mean: module.running_mean, variance: module.running_var})
        return self._seeded(module, node)

    def _lstm(self, node: Json) -> Any:
        module = Lstm(node).to(self._device, self._dtype)
        # Filled in place, since cuDNN wants them to stay in one block of memory.
        own = (module.lstm.weight_ih_l0, module.lstm.weight_hh_l0, module.lstm.bias_ih_l0)
        for weight, parameter, value in zip(node["weights"], own, seeded.weights(self._seed, node)):
            parameter.detach().copy_(torch.from_numpy(value))
            self.weights[weight["name"]] = parameter
        self.lstms.append(module)
        return module

    def _attention(self, node: Json) -> Any:
        module = Attention(node)
        qkv, out = module.qkv, module.out
        qkv.weight, qkv.bias, out.weight, out.bias = self._parameters(node)
        return module


def _rounding_up_gives_the_windows(node: Json) -> bool:
    """PyTorch would drop a last window that starts in the padding, so there must be none."""
    before, kernel, stride = node["padding"][0], node["kernel"], node["stride"]
    return all(
        windows == math.ceil((side + 2 * before - kernel) / stride) + 1
        and (windows - 1) * stride < side + before
        and kernel <= side + 2 * before
        for side, windows in zip(node["input"][1:], node["output"][1:])
    )


def _response_norm(node: Json) -> Any:
    size = 2 * node["radius"] + 1
    # PyTorch divides alpha by the window's size.
    return nn.LocalResponseNorm(size, node["alpha"] * size, node["beta"], node["offset"])
