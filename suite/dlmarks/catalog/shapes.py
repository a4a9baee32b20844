"""What each simple layer makes of the shape that reaches it, and the weights that it has.

A shape is an image (channels, height, width), a sequence (tokens, features) or (features,).
"""

import math
from typing import Any

from dlmarks.catalog import layers as written

Shape = tuple[int, ...]
# A layer as the worker reads it; docs/development.md lists the keys.
Node = dict[str, Any]

_BIAS_DEVIATION = 0.1
# He's scaling: an activation shrinks the mean square, and the weights before it make up for that.
_GAINS = {"none": 1, "tanh": 1, "relu": 2, "gelu": 2, "gelu-tanh": 2, "sigmoid": 16}
_LSTM_INPUT_GAIN = 4
# With fewer, the reference's two samples would give batch norm too little to normalise.
_MIN_NORMALISED_POSITIONS = 4


class Misfit(Exception):
    """A layer cannot take the shape that reaches it."""


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def resolve_simple(layer: written.Simple, name: str, shape: Shape) -> Node:
    match layer:
        case written.Conv():
            node = _window(shape, layer.channels, layer.kernel, layer.stride, layer.padding)
            kernel = (layer.channels, shape[0], layer.kernel, layer.kernel)
            return node | _weighted(name, kernel, layer)
        case written.MaxPool():
            if max(layer.padding) >= layer.kernel:
                raise Misfit("the padding must be smaller than the kernel")
            return _window(shape, shape[0], layer.kernel, layer.stride, layer.padding)
        case written.AveragePool():
            return _window(shape, shape[0], layer.kernel, layer.stride, (0, 0))
        case written.Flatten():
            if len(shape) == 1:
                raise Misfit("its input is flat already")
            return {"output": (math.prod(shape),)}
        case written.Dense():
            if len(shape) == 3:
                raise Misfit(f"it gets {shape_text(shape)}; put a flatten layer before it")
            output = (*shape[:-1], layer.units)
            return {"output": output} | _weighted(name, (layer.units, shape[-1]), layer)
        case written.BatchNorm():
            return _settings(layer) | _batch_norm(name, shape)
        case written.LayerNorm():
            if len(shape) == 3:
                raise Misfit(f"it needs tokens x features or features, not {shape_text(shape)}")
            return _settings(layer) | {"output": shape, "weights": _gain_and_bias(name, shape[-1])}
        case written.ResponseNorm():
            return _settings(layer) | {"output": _image(shape)}
        case written.Dropout():
            return _settings(layer) | {"output": shape}
        case written.Embedding():
            if len(shape) != 1:
                raise Misfit(f"it needs `input: [tokens]`, but gets {shape_text(shape)}")
            table = _weight(f"{name}.table", (layer.vocabulary, layer.units), 1.0)
            return {"output": (*shape, layer.units), "weights": [table]}
        case written.Lstm():
            return _settings(layer) | _lstm(name, _sequence(shape), layer.units)
        case written.Attention():
            return _settings(layer) | _attention(name, _sequence(shape), layer.heads)
        case written.RmsNorm():
            gain, _ = _gain_and_bias(name, _sequence(shape)[1])
            return _settings(layer) | {"output": shape, "weights": [gain]}
        case written.RotaryAttention():
            return _settings(layer) | _rotary_attention(name, _sequence(shape), layer)
        case written.SwiGlu():
            return _settings(layer) | _swiglu(name, _sequence(shape), layer.units)
        case written.ToTokens():
            return {"output": (math.prod(_image(shape)[1:]), shape[0])}
        case written.ClassToken():
            tokens, features = _sequence(shape)
            token = _weight(f"{name}.token", (features,), 1.0)
            return {"output": (tokens + 1, features), "weights": [token]}
        case written.PositionEmbedding():
            table = _weight(f"{name}.table", _sequence(shape), _BIAS_DEVIATION)
            return {"output": shape, "weights": [table]}
        case written.PickToken():
            tokens, features = _sequence(shape)
            return {"output": (features,), "index": 0 if layer.position == "first" else tokens - 1}


def macs_of(node: Node) -> int:
    """Forward multiply-accumulates per sample in the layer's own matrix products."""
    if node["type"] == "conv":
        return int(math.prod(node["weights"][0]["shape"]) * math.prod(node["output"][1:]))
    if node["type"] in ("rotary-attention", "swiglu"):
        tokens, features = node["input"]
        mixing = 2 * tokens * features if "heads" in node else 0
        return int(tokens * (sum(math.prod(w["shape"]) for w in node["weights"]) + mixing))
    if node["type"] not in ("dense", "lstm", "attention"):
        return 0
    tokens, inputs, outputs = math.prod(node["output"][:-1]), node["input"][-1], node["output"][-1]
    per_token = {
        "dense": inputs * outputs,
        "lstm": 4 * outputs * (inputs + outputs),
        # Four projections, then scores and their weighted sum, which a causal mask does not lessen.
        "attention": 4 * inputs * inputs + 2 * tokens * inputs,
    }
    return int(tokens * per_token[node["type"]])


def _settings(layer: written.Simple) -> Node:
    return layer.model_dump(exclude={"name", "type"})


def _image(shape: Shape) -> Shape:
    if len(shape) != 3:
        raise Misfit(f"it needs channels x height x width, but gets {shape_text(shape)}")
    return shape


def _sequence(shape: Shape) -> Shape:
    if len(shape) != 2:
        raise Misfit(
            f"it needs tokens x features, but gets {shape_text(shape)}; "
            "an embedding or to-tokens layer gives those"
        )
    return shape


def _window(shape: Shape, channels: int, kernel: int, stride: int, padding: Shape) -> Node:
    sides = [(side + sum(padding) - kernel) // stride + 1 for side in _image(shape)[1:]]
    if min(sides) < 1:
        raise Misfit(f"its kernel of {kernel} does not fit its input of {shape_text(shape)}")
    return {"output": (channels, *sides), "kernel": kernel, "stride": stride, "padding": padding}


def _weight(name: str, shape: Shape, deviation: float) -> Node:
    return {"name": name, "shape": shape, "deviation": deviation}


def _kernel(name: str, shape: Shape, gain: float = 1) -> Node:
    return _weight(name, shape, math.sqrt(gain / math.prod(shape[1:])))


def _bias(name: str, size: int) -> Node:
    return _weight(name, (size,), _BIAS_DEVIATION)


def _weighted(name: str, kernel: Shape, layer: written.Conv | written.Dense) -> Node:
    weights = [_kernel(f"{name}.kernel", kernel, _GAINS[layer.activation])]
    if layer.bias:
        weights.append(_bias(f"{name}.bias", kernel[0]))
    return {"activation": layer.activation, "weights": weights}


def _gain_and_bias(name: str, size: int) -> list[Node]:
    return [_bias(f"{name}.gain", size) | {"mean": 1.0}, _bias(f"{name}.bias", size)]


def _batch_norm(name: str, shape: Shape) -> Node:
    if math.prod(_image(shape)[1:]) < _MIN_NORMALISED_POSITIONS:
        raise Misfit(
            f"it needs {_MIN_NORMALISED_POSITIONS} or more positions in each channel, "
            f"but gets {shape_text(shape)}"
        )
    mean, variance = _bias(f"{name}.mean", shape[0]), _bias(f"{name}.variance", shape[0])
    return {
        "output": shape,
        "weights": _gain_and_bias(name, shape[0]),
        "statistics": [mean, variance | {"mean": 1.0}],
    }


def _lstm(name: str, shape: Shape, units: int) -> Node:
    weights = [
        _kernel(f"{name}.kernel", (4 * units, shape[1]), _LSTM_INPUT_GAIN),
        _kernel(f"{name}.recurrent", (4 * units, units)),
        _bias(f"{name}.bias", 4 * units),
    ]
    return {"output": (shape[0], units), "weights": weights}


def _attention(name: str, shape: Shape, heads: int) -> Node:
    features = shape[1]
    if features % heads:
        raise Misfit(f"its {heads} heads cannot share {features} features equally")
    weights = [
        _kernel(f"{name}.qkv-kernel", (3 * features, features)),
        _bias(f"{name}.qkv-bias", 3 * features),
        _kernel(f"{name}.kernel", (features, features)),
        _bias(f"{name}.bias", features),
    ]
    return {"output": shape, "weights": weights}


def _rotary_attention(name: str, shape: Shape, layer: written.RotaryAttention) -> Node:
    features, heads, kv_heads = shape[1], layer.heads, layer.kv_heads or layer.heads
    if features % (2 * heads):
        raise Misfit(f"its {heads} heads cannot share {features} features in equal pairs")
    if heads % kv_heads:
        raise Misfit(f"its {heads} heads cannot be grouped equally around {kv_heads} kv_heads")
    width = features // heads
    weights = [
        _kernel(f"{name}.qkv-kernel", ((heads + 2 * kv_heads) * width, features)),
        _kernel(f"{name}.kernel", (features, features)),
    ]
    return {"output": shape, "kv_heads": kv_heads, "width": width, "weights": weights}


def _swiglu(name: str, shape: Shape, units: int) -> Node:
    weights = [
        _kernel(f"{name}.gate-up-kernel", (2 * units, shape[1])),
        _kernel(f"{name}.kernel", (shape[1], units)),
    ]
    return {"output": shape, "weights": weights}
