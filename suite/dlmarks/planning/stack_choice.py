"""Which stack serves each framework on a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.planning.devices import Device

# Says whether a stack should win over newer ones that fit too, say because it is built.
Preference = Callable[[Stack], bool]


@dataclass(frozen=True)
class Skipped:
    framework: str
    device: str
    reason: str


def misfit(stack: Stack, device: Device) -> str | None:
    if device.capability and device.driver:
        return stack.misfit(device.capability, device.driver)
    return None


def choose_stack(framework: str, device: Device, prefer: Preference) -> Stack | Skipped:
    offered = [
        stack
        for stack in shipped_stacks()
        if stack.framework == framework and bool(stack.gpu) == device.is_gpu
    ]
    offered.sort(key=Stack.newness, reverse=True)
    if fitting := [stack for stack in offered if not misfit(stack, device)]:
        return next(filter(prefer, fitting), fitting[0])
    # The oldest stack reaches furthest back, so its reason is the telling one.
    oldest = offered[-1]
    reason = f"no stack fits; the nearest is {oldest.name}, but {misfit(oldest, device)}"
    return Skipped(framework, device.name, reason)


def assign_named(stacks: Sequence[Stack], devices: Sequence[Device]) -> dict[Device, list[Stack]]:
    """Each stack that the user named goes to the devices that it fits, and must fit one."""
    for stack in stacks:
        if all(misfit(stack, device) for device in devices):
            raise DlmarksError(
                f"{stack.name} cannot run on {devices[0].name}: {misfit(stack, devices[0])}",
                fix=f"use --framework {stack.framework} to have a fitting stack chosen",
            )
    return {device: [s for s in stacks if not misfit(s, device)] for device in devices}
