"""The NVIDIA GPUs that this process may use, read through NVML."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pynvml

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class VisibleGpu:
    model: str
    uuid: str
    capability: str | None = None
    memory: int | None = None


@dataclass(frozen=True)
class GpuSurvey:
    gpus: tuple[VisibleGpu, ...] = ()
    driver: str | None = None
    # Why GPUs may be missing from the list.
    obstacle: str | None = None

    def describe(self) -> str:
        found = ", ".join(gpu.model for gpu in self.gpus) or "no NVIDIA GPU"
        return f"{found} ({self.obstacle})" if self.obstacle else found


def survey_gpus() -> GpuSurvey:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return GpuSurvey(obstacle="no NVIDIA driver is installed")
        return GpuSurvey(obstacle=f"the NVIDIA driver reports: {error}")
    try:
        return _survey(os.environ.get("CUDA_VISIBLE_DEVICES"))
    except pynvml.NVMLError as error:
        return GpuSurvey(obstacle=f"the NVIDIA driver reports: {error}")
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def _survey(selection: str | None) -> GpuSurvey:
    driver = pynvml.nvmlSystemGetDriverVersion()
    # A GPU that cannot be read keeps its place, so that indices stay those of nvidia-smi.
    cards = [_optional(_card, index) for index in range(pynvml.nvmlDeviceGetCount())]
    if selection is None:
        obstacle = "a GPU could not be read" if None in cards else None
        return GpuSurvey(tuple(filter(None, cards)), driver, obstacle)
    chosen = []
    for entry in selection.split(","):
        gpu = _selected(entry.strip(), cards)
        if not gpu:
            break  # as CUDA does, at the first entry that names nothing
        chosen.append(gpu)
    hides_some = len(chosen) < len(cards)
    obstacle = f"CUDA_VISIBLE_DEVICES is '{selection}'" if hides_some else None
    return GpuSurvey(tuple(chosen), driver, obstacle)


def _selected(entry: str, cards: list[VisibleGpu | None]) -> VisibleGpu | None:
    if entry.isdecimal():
        return cards[int(entry)] if int(entry) < len(cards) else None
    if entry.startswith("MIG-"):
        return _optional(_mig_slice, entry)
    matches = [card for card in cards if card and card.uuid.startswith(entry)]
    return matches[0] if entry.startswith("GPU-") and len(matches) == 1 else None


def _card(index: int) -> VisibleGpu:
    return _read(pynvml.nvmlDeviceGetHandleByIndex(index))


def _mig_slice(uuid: str) -> VisibleGpu:
    handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
    card = _read(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle))
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    # Its own model name, so that a slice is never taken for the whole card.
    name = _optional(pynvml.nvmlDeviceGetName, handle) or ""
    model = name if "MIG" in name else f"{card.model} MIG"
    return replace(card, model=model, uuid=uuid, memory=memory.total if memory else None)


def _read(handle: object) -> VisibleGpu:
    capability = _optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return VisibleGpu(
        model=pynvml.nvmlDeviceGetName(handle),
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        capability=".".join(map(str, capability)) if capability else None,
        memory=memory.total if memory else None,
    )


def _optional(query: Callable[[Any], Answer], argument: object) -> Answer | None:
    try:
        return query(argument)
    except pynvml.NVMLError:
        return None
