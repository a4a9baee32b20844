"""The doctor's look at the driver and at each GPU, with real kernels."""

import sys
from collections.abc import Iterator, Sequence

from dlmarks.catalog.framework import DEFAULT_FRAMEWORKS
from dlmarks.catalog.lookup import architecture_of
from dlmarks.catalog.stack import Stack
from dlmarks.checks.findings import Finding
from dlmarks.checks.probes import PRECISION_PROBE, Prober, finding_of_failure
from dlmarks.diagnosis import diagnose
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.sensors import Reading
from dlmarks.hardware.vendor import GARBLED_FIX
from dlmarks.home import Home
from dlmarks.launching.gpu_watch import Watch, watching
from dlmarks.planning.devices import Device, present_device
from dlmarks.planning.stack_choice import caution_for, choose_stack
from dlmarks.progress import Progress, format_bytes
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.report.cells.conditions import HARMFUL_THROTTLING
from dlmarks.runtimes.native import ExistingPython
from dlmarks.runtimes.runtime import Image


def gpu_findings(
    machine: Machine, stores: Sequence[ImageStore], home: Home, progress: Progress
) -> Iterator[Finding]:
    survey = machine.survey
    if survey.driver:
        yield Finding("driver", "ok", f"NVIDIA {survey.driver}")
    for trouble in survey.faults:
        fault = diagnose(trouble)
        fix = fault.fix if fault else "see what `nvidia-smi` and `dmesg` say"
        yield Finding("driver", "fail", trouble, fix, fault.cause if fault else None)
    yield from (Finding("driver", "warn", seen, GARBLED_FIX) for seen in survey.warnings)
    if not survey.gpus and not survey.faults:
        yield Finding(
            "gpu",
            "warn" if survey.driver else "note",
            f"found {survey.describe()}; no kernel was launched",
            "to time a GPU, run on a node that has one (Slurm: --gres=gpu:1)",
        )
    planned = set()
    for number, gpu in enumerate(survey.gpus):
        topic = f"gpu {number}"
        yield Finding(topic, "ok", _describe(gpu))
        try:
            device = present_device(gpu, survey.driver, machine.platform)
        except DlmarksError as error:
            yield Finding.of_error(topic, "fail", error)
            continue
        with watching(gpu.uuid) as watch:
            pass
        yield from _state(topic, watch)
        yield _kernel(topic, device, machine, ExistingPython(home, progress))
        if gpu.model not in planned:
            planned.add(gpu.model)
            yield from _stacks(device, machine, stores)


def _describe(gpu: VisibleGpu) -> str:
    architecture = architecture_of(gpu.capability) if gpu.capability else None
    facts = [
        gpu.model,
        f"compute capability {gpu.capability or 'unknown'}",
        architecture.name if architecture else None,
        format_bytes(gpu.memory) if gpu.memory else "memory unknown",
        gpu.uuid,
    ]
    return ", ".join(filter(None, facts))


def _state(topic: str, watch: Watch) -> Iterator[Finding]:
    now = watch.readings[-1] if watch.readings else Reading(0)
    limits, residents = watch.limits, watch.residents
    if residents and residents.computing:
        names = ", ".join(f"{name} (pid {pid})" for pid, name in residents.computing.items())
        yield Finding(topic, "warn", f"in use by {names}", "wait for it, or use another GPU")
    if residents and residents.displaying:
        yield Finding(topic, "note", "it also drives a display", "close what draws on it")
    if harmful := sorted(set(HARMFUL_THROTTLING) & (now.throttle or set())):
        heat = f" at {now.temperature_c} C" if now.temperature_c else ""
        seen = f"throttled even before any work{heat}: {', '.join(harmful)}"
        yield Finding(topic, "warn", seen, "check its cooling and power supply")
    limit, stock = limits.power_limit_w, limits.default_power_limit_w
    if limit and stock and limit < stock:
        seen = f"its power limit is {limit:.0f} W, and {stock:.0f} W is stock"
        yield Finding(topic, "warn", seen, f"if that is not meant: nvidia-smi -pl {stock:.0f}")
    if now.pcie_width and limits.max_pcie_width and now.pcie_width < limits.max_pcie_width:
        seen = f"its PCIe link has {now.pcie_width} of {limits.max_pcie_width} lanes while idle"
        yield Finding(
            topic, "note", seen, "if a run's report says so too, check its slot and riser"
        )


def _kernel(topic: str, device: Device, machine: Machine, runtime: ExistingPython) -> Finding:
    """Needs only the driver, so it can tell a sick GPU from a wrong stack."""
    bare = Stack(name="driver-only", framework=DEFAULT_FRAMEWORKS[0], version="0", python="3")
    answer = Prober(runtime, Image(bare, sys.executable), device, machine.cpu).kernel()
    if answer["status"] != "verified":
        return finding_of_failure(topic, "a test kernel failed", answer)
    return Finding(topic, "ok", "a test kernel ran on it, with the right results")


def _stacks(device: Device, machine: Machine, stores: Sequence[ImageStore]) -> Iterator[Finding]:
    for framework in DEFAULT_FRAMEWORKS:
        stack = choose_stack(framework, device, lambda s: any(at.is_built(s) for at in stores))
        if not isinstance(stack, Stack):
            fix = "see `dlmarks plan`; a newer driver may help, or bring your own with --python"
            yield Finding(framework, "warn", f"on the {device.name}, {stack.reason}", fix)
            continue
        if caution := caution_for(stack, device):
            seen = f"{stack.name} on the {device.name}: {caution}"
            yield Finding(framework, "warn", seen, "if it fails, update the driver or use --python")
        built = [(store, image) for store in stores if (image := store.find(stack))]
        if not built:
            seen = f"{stack.name} fits the {device.name}, and is not built yet"
            yield Finding(framework, "note", seen, f"make images GPU={device.name}")
        for store, image in built:
            where = f"{stack.name} under {store.runtime.name}"
            with store.runtime.progress.task(f"Trying {where}"):
                answer = Prober(store.runtime, image, device, machine.cpu).measure(PRECISION_PROBE)
            if answer["status"] == "verified":
                yield Finding(framework, "ok", f"{where} ran a convolution on the {device.name}")
            else:
                yield finding_of_failure(framework, f"{where} failed", answer)
