"""Precisions and modes, and which of them a stack has on a device."""

from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import at_least
from dlmarks.dimensions import PRECISIONS
from dlmarks.planning.devices import Device

# The mode of a case whose settings are searched for. Its precision lists those to try.
TUNED = "tuned"
ANY_PRECISION = "any"

# The first compute capability that has each. A CPU emulates bf16 where it must.
_FIRST_CAPABILITY = {"tf32": "8.0", "bf16": "8.0", "fp16": "6.0"}
_ON_A_CPU = ("fp32", "bf16")


def tuned_precision(allowed: tuple[str, ...]) -> str:
    listed = [name for name in PRECISIONS if name in allowed]
    return "+".join(listed) if 0 < len(listed) < len(PRECISIONS) else ANY_PRECISION


def precisions_in(label: str) -> list[str]:
    return list(PRECISIONS) if label == ANY_PRECISION else label.split("+")


def lack_of(precision: str, mode: str, stack: Stack, device: Device) -> str | None:
    """Why no case can have these settings, if none can."""
    lacks = [_lack_of_precision(name, stack, device) for name in precisions_in(precision)]
    if all(lacks):
        return lacks[0]
    return _lack_of_compiler(stack, device) if mode == "compiled" else None


def _lack_of_precision(precision: str, stack: Stack, device: Device) -> str | None:
    if precision == "fp32":
        return None
    if stack.retired:
        return f"{stack.name} is retired, and runs in fp32 only"
    if not device.capability:
        return None if precision in _ON_A_CPU else f"{precision} needs a GPU"
    if not at_least(device.capability, first := _FIRST_CAPABILITY[precision]):
        return f"{precision} needs compute capability {first}, not {device.capability}"
    return None


def _lack_of_compiler(stack: Stack, device: Device) -> str | None:
    if stack.retired:
        return f"{stack.name} is retired, and has no compiled mode"
    if stack.cannot_compile:
        return f"{stack.name} has no compiled mode: {stack.cannot_compile}"
    first = stack.family.compiles_from_capability
    if first and device.capability and not at_least(device.capability, first):
        return f"its compiled mode needs compute capability {first}, not {device.capability}"
    return None
