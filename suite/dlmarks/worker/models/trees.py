"""The tensors within whatever a model takes or gives: tuples, dictionaries and data classes."""

import copy
from collections.abc import Mapping
from typing import Any, Callable, List

IsTensor = Callable[[Any], bool]


def tensors_in(value: Any, is_tensor: IsTensor) -> List[Any]:
    if is_tensor(value):
        return [value]
    if hasattr(value, "__dataclass_fields__"):
        value = [getattr(value, name) for name in value.__dataclass_fields__]
    elif isinstance(value, Mapping):
        value = list(value.values())
    parts = value if isinstance(value, (list, tuple)) else ()
    return [tensor for part in parts for tensor in tensors_in(part, is_tensor)]


def mapped(change: Callable[[Any], Any], value: Any, is_tensor: IsTensor) -> Any:
    """A copy with each tensor changed, in the order of `tensors_in`."""
    if is_tensor(value):
        return change(value)
    if hasattr(value, "__dataclass_fields__"):
        own = {n: mapped(change, getattr(value, n), is_tensor) for n in value.__dataclass_fields__}
        return type(value)(**own)
    if isinstance(value, Mapping):
        changed = {key: mapped(change, part, is_tensor) for key, part in value.items()}
        return changed if type(value) is dict else _updated(value, changed)
    if not isinstance(value, (list, tuple)):
        return value
    parts = [mapped(change, part, is_tensor) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)


def _updated(mapping: Any, entries: Any) -> Any:
    fresh = copy.copy(mapping)
    fresh.update(entries)
    return fresh
