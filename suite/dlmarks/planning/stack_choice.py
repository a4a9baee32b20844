"""Which stack serves each framework on a device, and why the others do not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

from dlmarks.catalog.framework import Wanted
from dlmarks.catalog.lookup import architecture_of, shipped_stacks
from dlmarks.catalog.platforms import processor_of
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import starts_with
from dlmarks.errors import DlmarksError
from dlmarks.planning.devices import Device

# Says whether a stack should win over newer ones that fit too, say because it is built.
Preference = Callable[[Stack], bool]


@dataclass(frozen=True)
class Skipped:
    framework: str
    device: str
    reason: str


@dataclass(frozen=True)
class PassedOver:
    stack: str
    device: str
    reason: str


@dataclass(frozen=True)
class Libraries:
    """The versions asked for. A part of one, such as CUDA 12, stands for any that begins so."""

    cuda: str | None = None
    cudnn: str | None = None

    def __bool__(self) -> bool:
        return bool(self.cuda or self.cudnn)

    def __str__(self) -> str:
        wanted = {"CUDA": self.cuda, "cuDNN": self.cudnn}
        return " with ".join(f"{name} {version}" for name, version in wanted.items() if version)

    def misfit(self, stack: Stack) -> str | None:
        if not stack.gpu:
            return "it has no CUDA" if self else None
        for name, has, wanted in (
            ("CUDA", stack.gpu.cuda, self.cuda),
            ("cuDNN", stack.gpu.cudnn, self.cudnn),
        ):
            if wanted and not starts_with(has, wanted):
                return f"it has {name} {has}, not {wanted}"
        return None


@dataclass
class Choice:
    stacks: list[Stack] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)

    def extend(self, other: "Choice") -> None:
        self.stacks += [stack for stack in other.stacks if stack not in self.stacks]
        self.skipped += other.skipped
        self.passed_over += other.passed_over


def misfit(stack: Stack, device: Device, others: Sequence[Device] = ()) -> str | None:
    """Why the stack cannot run on the device, or on one of those that it is compared with."""
    if own := _misfit(stack, device):
        return own
    for other in others:
        if reason := _misfit(stack, other):
            return f"the {other.name} cannot run it: {reason}"
    return None


def _misfit(stack: Stack, device: Device) -> str | None:
    if stack.platform != device.platform:
        return f"it is for {processor_of(stack.platform)}, not {processor_of(device.platform)}"
    if not (device.capability and device.driver):
        return None
    # A GPU that is present has a driver that serves it, whatever the catalogue says.
    architecture = None if device.uuid else architecture_of(device.capability)
    return stack.misfit(device.capability, device.driver) or (
        architecture.driver_misfit(device.driver) if architecture else None
    )


def _ptx_trouble(stack: Stack, devices: Sequence[Device]) -> str | None:
    """Such a stack is chosen only where nothing else fits, or by name."""
    troubles = (
        stack.ptx_trouble(d.capability, d.driver) for d in devices if d.capability and d.driver
    )
    return next(filter(None, troubles), None)


def choose_stacks(
    framework: str,
    device: Device,
    prefer: Preference,
    sweep: Sequence[Libraries] = (Libraries(),),
    others: Sequence[Device] = (),
) -> Choice:
    """The newest stack that fits, for each entry of the sweep."""
    wanted = Wanted.parse(framework)
    with_cuda = device.is_gpu or any(sweep) or bool(others)
    offered = [
        stack
        for stack in _candidates(wanted)
        if stack.platform == device.platform and bool(stack.gpu) == with_cuda
    ]
    choice = Choice()
    for libraries in sweep:
        matching = [stack for stack in offered if not libraries.misfit(stack)]
        if fitting := [stack for stack in matching if not misfit(stack, device, others)]:
            fitting = [s for s in fitting if not _ptx_trouble(s, [device, *others])] or fitting
            chosen = next(filter(prefer, fitting), fitting[0])
            choice.stacks += [chosen] if chosen not in choice.stacks else []
        else:
            reason = _why_none(wanted, matching, libraries, device, others)
            choice.skipped.append(Skipped(wanted.name, device.name, reason))
    for stack in offered:
        if stack not in choice.stacks:
            trouble = misfit(stack, device, others) or _ptx_trouble(stack, [device, *others])
            reason = trouble or _why_not(stack, choice.stacks, sweep)
            choice.passed_over.append(PassedOver(stack.name, device.name, reason))
    return choice


def choose_in_images(stacks: Sequence[Stack], frameworks: Sequence[str], device: Device) -> Choice:
    """Those of the frameworks asked for, or all. Only running one shows whether it fits a GPU."""
    wanted, choice = list(map(Wanted.parse, frameworks)), Choice()
    choice.stacks += [
        s for s in stacks if not wanted or any(w.is_met_by(s.framework, s.version) for w in wanted)
    ]
    for image, entry in product(dict.fromkeys(stack.image for stack in stacks), wanted):
        held = [stack for stack in stacks if stack.image == image]
        if not any(entry.is_met_by(stack.framework, stack.version) for stack in held):
            listed = ", ".join(f"{stack.framework} {stack.version}" for stack in held)
            choice.skipped.append(Skipped(entry.name, device.name, f"{image} holds only {listed}"))
    return choice


def _candidates(wanted: Wanted) -> list[Stack]:
    """Newest first. A retired stack never stands in for a current one that does not fit."""
    stacks = [s for s in shipped_stacks() if wanted.is_met_by(s.framework, s.version)]
    current = [stack for stack in stacks if not stack.retired]
    return sorted(current or stacks, key=Stack.newness, reverse=True)


def choose_stack(framework: str, device: Device, prefer: Preference) -> Stack | Skipped:
    choice = choose_stacks(framework, device, prefer)
    return choice.stacks[0] if choice.stacks else choice.skipped[0]


def caution_for(stack: Stack, device: Device) -> str | None:
    """A known risk, and the newest stack that fits and is free of any."""
    capability, driver = device.capability, device.driver
    if not (capability and driver and (risk := stack.caution(capability, driver))):
        return None
    if stack.retired:
        return risk
    safer = choose_stack(stack.framework, device, lambda s: not s.caution(capability, driver))
    if isinstance(safer, Stack) and not safer.caution(capability, driver):
        return f"{risk}; --stack {safer.name} has no such risk"
    return risk


def _why_none(
    wanted: Wanted,
    matching: Sequence[Stack],
    libraries: Libraries,
    device: Device,
    others: Sequence[Device],
) -> str:
    kind = f"stack of version {wanted.version}" if wanted.version else "stack"
    kind += f" for {libraries}" if libraries else ""
    if not matching:
        everywhere = _candidates(wanted)
        if device.is_gpu and everywhere and not any(stack.gpu for stack in everywhere):
            return "no package of it has CUDA, so it runs only with --gpu cpu"
        return f"there is no {kind} on {processor_of(device.platform)}"
    # The oldest stack reaches furthest back, so as a rule its reason is the telling one.
    served = [s for s in matching if device.capability and s.serves(device.capability)]
    nearest = (served or matching)[-1]
    return f"no {kind} fits; the nearest is {nearest.name}, but {misfit(nearest, device, others)}"


def _why_not(stack: Stack, chosen: Sequence[Stack], sweep: Sequence[Libraries]) -> str:
    asked_for = [libraries for libraries in sweep if not libraries.misfit(stack)]
    if not asked_for:
        return "; ".join(dict.fromkeys(str(libraries.misfit(stack)) for libraries in sweep))
    rival = next(other for other in chosen if not asked_for[0].misfit(other))
    if rival.newness() > stack.newness():
        return f"it fits, but {rival.name} is newer"
    return f"it fits, but {rival.name} is built already"


def assign_named(
    stacks: Sequence[Stack], devices: Sequence[Device], others: Sequence[Device] = ()
) -> dict[Device, list[Stack]]:
    """Each stack that the user named goes to the devices that it fits, and must fit one."""
    for stack in stacks:
        if all(misfit(stack, device, others) for device in devices):
            raise DlmarksError(
                f"{stack.name} cannot run on {devices[0].name}: "
                f"{misfit(stack, devices[0], others)}",
                fix=f"use --framework {stack.framework} to have a fitting stack chosen",
            )
    return {device: [s for s in stacks if not misfit(s, device, others)] for device in devices}
