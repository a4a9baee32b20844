"""What a node has, and which of its devices are to be examined."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from dlmarks.catalog.gpu import model_slug
from dlmarks.dimensions import CPU
from dlmarks.hardware import host_health
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.gpus import VisibleGpu, is_slice
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.vendor import SELECTING_VARIABLE, Card, gpus_on_bus
from dlmarks.planning.devices import answers_to, find_device
from dlmarks.results.health import Device, NodeRecord, Options, Wiring
from dlmarks.results.records import now

_MARKS_OF_A_CONTAINER = (".dockerenv", "run/.containerenv", ".singularity.d")


def is_for_gpus(options: Options, machine: Machine, root: Path) -> bool:
    """A node whose GPUs have all gone must not pass as one that never had any."""
    if options.gpu:
        return model_slug(options.gpu) != CPU
    survey = machine.survey
    return bool(survey.gpus or survey.driver or survey.faults or gpus_on_bus(root))


def chosen_gpus(options: Options, machine: Machine) -> list[VisibleGpu]:
    if not options.gpu:
        return list(machine.survey.gpus)
    find_device(options.gpu, None, machine)  # refuses a name that means nothing
    return [gpu for gpu in machine.survey.gpus if answers_to(gpu, options.gpu)]


def describe_node(machine: Machine, on_gpus: bool, root: Path) -> NodeRecord:
    survey = machine.survey
    return NodeRecord(
        host=machine.host,
        started=now(),
        on_gpus=on_gpus,
        platform=machine.platform,
        cpu=machine.cpu.model,
        cores=machine.cpu.node_cores,
        host_memory=host_health.total_memory(root),
        driver=survey.driver,
        gpus_on_bus=gpus_on_bus(root),
        visible_gpus=len(survey.gpus),
        driver_faults=list(survey.faults),
        hidden_by=_confinement(root),
        ports=host_health.infiniband_ports(root),
        before=host_health.memory_errors(root),
    )


def _confinement(root: Path) -> str | None:
    if SELECTING_VARIABLE in os.environ:
        return SELECTING_VARIABLE
    if "SLURM_JOB_ID" in os.environ:
        return "this job"
    is_in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if is_in_pod or any((root / mark).exists() for mark in _MARKS_OF_A_CONTAINER):
        return "this container"
    return None


def gpu_devices(gpus: list[VisibleGpu], cards: Mapping[str, Card]) -> list[Device]:
    """Each is named by its number in nvidia-smi, and a card's slices by their order too."""
    devices, seen = [], Counter[str]()
    for gpu in gpus:
        card = cards.get(gpu.uuid)
        name = f"gpu{card.index}" if card and card.index is not None else gpu.uuid
        devices.append(
            Device(
                name=f"{name}.{seen[name]}" if is_slice(gpu.uuid) else name,
                model=gpu.model,
                is_gpu=True,
                uuid=gpu.uuid,
                serial=gpu.serial,
                memory=gpu.memory,
                peak_tflops=None if is_slice(gpu.uuid) else gpu.peak_tflops,
                wiring=card.wiring() if card else Wiring(),
                is_lost=not card,
            )
        )
        seen[name] += 1
    return devices


def cpu_devices(cpu: Cpu, parts: int) -> list[Device]:
    """Equal parts, which can be held against each other. With too few cores, they share."""
    cores, share = cpu.allowed[: cpu.default_threads], max(cpu.default_threads // parts, 1)
    return [
        Device(
            name=f"cpu{part}",
            model=cpu.model,
            is_gpu=False,
            cores=[cores[(part * share + n) % len(cores)] for n in range(share)],
        )
        for part in range(parts)
    ]
