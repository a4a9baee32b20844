"""From the names given with --gpu to the devices that a plan is made for."""

from dataclasses import dataclass, field

from dlmarks.catalog.gpu import model_slug
from dlmarks.catalog.gpu_names import (
    NamedGpu,
    capability_named,
    gpu_named,
    name_of_capability,
    unknown_gpu,
)
from dlmarks.catalog.lookup import datasheet_of, gpu_of_model, shipped_gpus
from dlmarks.catalog.platforms import X86_64
from dlmarks.catalog.versions import at_least, version_key
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.hardware.machine import Machine


@dataclass(frozen=True)
class Device:
    name: str
    # None for a GPU that this machine lacks.
    model: str | None
    capability: str | None = None
    driver: str | None = None
    driver_is_assumed: bool = False
    uuid: str | None = None
    # In bytes. Of an absent GPU it is the catalogue's, and the least that its name allows.
    memory: int | None = None
    platform: str = X86_64
    # In fp32, from the datasheet or else from the GPU's cores and clock.
    peak_tflops: float | None = None
    # In 16 bits on its tensor cores, if the catalogue knows it.
    tensor_tflops: float | None = None
    # Of an absent GPU, the most bytes that its name allows.
    most_memory: int | None = field(default=None, compare=False)

    @property
    def is_gpu(self) -> bool:
        return self.name != CPU

    @property
    def shares_host_memory(self) -> bool:
        """As a GB10 does, for which NVML gives no size. Filling it would starve the host."""
        named = gpu_named(self.name)
        return bool((self.uuid and not self.memory) or (named and named.entry.shares_host_memory))


def cpu_device(machine: Machine) -> Device:
    return Device(CPU, machine.cpu.model, platform=machine.platform)


def short_name(gpu: VisibleGpu) -> str:
    entry = gpu_of_model(gpu.model)
    return entry.name if entry else model_slug(gpu.model)


def find_device(name: str, driver: str | None, machine: Machine) -> Device:
    if model_slug(name) == CPU:
        return cpu_device(machine)
    for gpu in machine.survey.gpus:
        if answers_to(gpu, name):
            return present_device(gpu, driver or machine.survey.driver, machine.platform)
    if capability := capability_named(name):
        return _of_capability(capability, driver, machine.platform)
    if named := gpu_named(name):
        return _absent(named, driver)
    raise unknown_gpu(name, [short_name(gpu) for gpu in machine.survey.gpus])


def answers_to(gpu: VisibleGpu, name: str) -> bool:
    if capability := capability_named(name):
        return capability == _capability_of(gpu)
    if model_slug(name) == model_slug(gpu.model):
        return True
    named = gpu_named(name)
    if named and named.is_whole and named.entry.name == short_name(gpu):
        return True
    return bool(named and named.includes(gpu.model, gpu.memory))


def _capability_of(gpu: VisibleGpu) -> str | None:
    entry = gpu_of_model(gpu.model)
    return gpu.capability or (entry.capability if entry else None)


def compared_device(name_and_driver: str, machine: Machine) -> Device:
    """A GPU of --common-with, as NAME or NAME@DRIVER."""
    name, _, driver = name_and_driver.partition("@")
    device = find_device(name, driver or None, machine)
    if not device.is_gpu:
        raise DlmarksError("--common-with takes a GPU; the CPU baseline uses its images already")
    return device


def with_assumed_driver(device: Device) -> Device:
    """The GPU as a machine that lacks it would plan for it."""
    entry = next((gpu for gpu in shipped_gpus() if gpu.name == device.name), None)
    if entry:
        return _absent(NamedGpu.whole(entry), None)
    return _of_capability(device.capability, None, device.platform) if device.capability else device


def require_present(device: Device, machine: Machine) -> None:
    if device.uuid:
        _require_driver(device, machine.survey.driver)
    if device.model is None:
        visible = [short_name(gpu) for gpu in machine.survey.gpus] or [CPU]
        raise DlmarksError(
            f"no {device.name} is visible on {machine.host}; found {machine.survey.describe()}",
            fix=f"run on a node that has one (under Slurm, ask for --gres=gpu:1), or time what is "
            f"here with GPU={visible[0]}\nto only build for it: make images GPU={device.name}",
        )


def _require_driver(device: Device, installed: str | None) -> None:
    if device.driver and installed and not at_least(installed, device.driver):
        raise DlmarksError(
            f"--driver says {device.driver}, but this machine has {installed}",
            fix="leave out --driver (DRIVER=) where the GPU is present",
        )


def present_device(gpu: VisibleGpu, driver: str | None, platform: str) -> Device:
    capability = _capability_of(gpu)
    if not capability:
        raise DlmarksError(
            f"the driver does not report the compute capability of {gpu.model}",
            fix="update the NVIDIA driver",
        )
    # A slice's peak is not published, so the whole card's stands in as an upper bound.
    datasheet = datasheet_of(gpu.model.partition(" MIG")[0])
    return Device(
        short_name(gpu),
        gpu.model,
        capability,
        # With none, no stack would be held against the GPU.
        driver or _assumed_driver(capability, platform),
        driver is None,
        uuid=gpu.uuid,
        memory=gpu.memory,
        platform=platform,
        peak_tflops=(datasheet.fp32 if datasheet else None) or gpu.peak_tflops,
        tensor_tflops=datasheet.tensor if datasheet else None,
    )


def _absent(named: NamedGpu, driver: str | None) -> Device:
    entry = named.entry
    # This machine's own driver says nothing about the node that has the GPU.
    return Device(
        entry.name,
        None,
        entry.capability,
        driver or entry.assumed_driver,
        driver is None,
        memory=named.least_memory,
        platform=entry.platform,
        most_memory=int(max(named.sizes) * 2**30),
    )


def _of_capability(capability: str, driver: str | None, platform: str) -> Device:
    """Its host is taken to be like this one, unless every such GPU is known to have an Arm host."""
    hosts = {gpu.platform for gpu in shipped_gpus() if gpu.capability == capability}
    platform = hosts.pop() if hosts and X86_64 not in hosts else platform
    return Device(
        name_of_capability(capability),
        None,
        capability,
        driver or _assumed_driver(capability, platform),
        driver is None,
        platform=platform,
    )


def _assumed_driver(capability: str, platform: str) -> str:
    """The oldest that is assumed for the catalogue's nearest GPUs that are no newer."""
    peers = [gpu for gpu in shipped_gpus() if gpu.platform == platform] or shipped_gpus()
    older = [gpu.capability for gpu in peers if at_least(capability, gpu.capability)]
    nearest = max(older, key=version_key, default=peers[0].capability)
    return min((gpu.assumed_driver for gpu in peers if gpu.capability == nearest), key=version_key)
