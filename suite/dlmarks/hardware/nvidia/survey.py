"""The NVIDIA GPUs that this process may use, read through NVML."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

import pynvml

from dlmarks.hardware.gpus import GpuSurvey, VisibleGpu, is_slice
from dlmarks.hardware.nvidia.nvml import means_gone, optional, session, slices_of

SELECTING_VARIABLE = "CUDA_VISIBLE_DEVICES"
_UNNAMED = "Unknown GPU"
GARBLED_FIX = "update the NVIDIA driver; 555 is known to do this under WSL2"


@dataclass(frozen=True)
class _Card:
    uuid: str = ""
    # What CUDA gets when it asks for this card: with MIG on, only its first slice.
    usable: VisibleGpu | None = None
    fault: str | None = None


def survey_gpus() -> GpuSurvey:
    try:
        with session():
            return _survey(os.environ.get(SELECTING_VARIABLE))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return GpuSurvey(obstacle="no NVIDIA driver is installed")
        fault = f"the NVIDIA driver reports: {error}"
        return GpuSurvey(obstacle=fault, faults=(fault,))


def _survey(selection: str | None) -> GpuSurvey:
    driver = _text(pynvml.nvmlSystemGetDriverVersion)
    count = pynvml.nvmlDeviceGetCount()
    cards = list(filter(None, map(_card, range(count))))
    faults = tuple(card.fault for card in cards if card.fault)
    obstacles = list(faults)
    if len(cards) < count:
        obstacles.append(f"this process may use only {len(cards)} of the node's {count} GPUs")
    if selection is None:
        gpus = [card.usable for card in cards if card.usable]
    else:
        gpus = _chosen(selection, cards)
        if len(gpus) < len(cards):
            obstacles.append(_why_hidden(selection, len(cards)))
    return GpuSurvey(
        tuple(gpus), driver, "; ".join(obstacles) or None, faults, _garbled(gpus, driver)
    )


def _garbled(gpus: list[VisibleGpu], driver: str | None) -> tuple[str, ...]:
    unnamed = dict.fromkeys(gpu.model for gpu in gpus if gpu.model.startswith(_UNNAMED))
    found = [f"the driver's name for a GPU is unreadable, so it is '{m}'" for m in unnamed]
    return (*found, "the driver's version is unreadable") if gpus and not driver else tuple(found)


def _chosen(selection: str, cards: list[_Card]) -> list[VisibleGpu]:
    chosen = []
    for entry in selection.split(","):
        gpu = _selected(entry.strip(), cards)
        if not gpu:
            break  # as CUDA does, at the first entry that names nothing
        chosen.append(gpu)
    return chosen


def _why_hidden(selection: str, count: int) -> str:
    first = selection.partition(",")[0].strip()
    is_host_index = first.isdecimal() and int(first) >= count
    hint = ", but a job or container numbers its own GPUs from 0" if is_host_index else ""
    return f"{SELECTING_VARIABLE} is '{selection}'{hint}"


def _selected(entry: str, cards: list[_Card]) -> VisibleGpu | None:
    if is_slice(entry):
        handle = optional(pynvml.nvmlDeviceGetHandleByUUID, entry)
        return optional(_mig_slice, handle) if handle else None
    if entry.isdecimal():
        matches = cards[int(entry) : int(entry) + 1]
    else:
        matches = [c for c in cards if entry.startswith("GPU-") and c.uuid.startswith(entry)]
    return matches[0].usable if len(matches) == 1 else None


def _card(index: int) -> _Card | None:
    """None for a card that a cgroup withholds: NVML may count it, but CUDA does not."""
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        whole = _read(handle)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
            return None
        # It keeps its place, so that indices stay those of nvidia-smi.
        trouble = "has fallen off the bus" if means_gone(error) else f"cannot be read: {error}"
        return _Card(fault=f"GPU {index} {trouble}")
    except UnicodeDecodeError:
        # A case is given its GPU by UUID, and confirms it so.
        return _Card(fault=f"GPU {index} cannot be used: its UUID is unreadable")
    current_mode, _ = optional(pynvml.nvmlDeviceGetMigMode, handle) or (None, None)
    if current_mode != pynvml.NVML_DEVICE_MIG_ENABLE:
        return _Card(whole.uuid, whole)
    first = next(filter(None, (optional(_mig_slice, found) for found in slices_of(handle))), None)
    return _Card(whole.uuid, first, None if first else f"GPU {index} has MIG on and no slice")


def _mig_slice(handle: object) -> VisibleGpu:
    card = _read(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle))
    memory = optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    name = optional(pynvml.nvmlDeviceGetName, handle) or ""
    return replace(
        card,
        # Its own model name, so that a slice is never taken for the whole card.
        model=name if "MIG" in name else f"{card.model} MIG",
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        memory=memory.total if memory else None,
    )


def _read(handle: object) -> VisibleGpu:
    capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    memory = optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    cores = optional(pynvml.nvmlDeviceGetNumGpuCores, handle)
    megahertz = optional(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_SM)
    # So that unlike cards with no name are not taken for one model.
    unnamed = f"{_UNNAMED} sm_{''.join(map(str, capability))}" if capability else _UNNAMED
    return VisibleGpu(
        model=_text(pynvml.nvmlDeviceGetName, handle) or unnamed,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        capability=".".join(map(str, capability)) if capability else None,
        memory=memory.total if memory else None,
        peak_tflops=2 * cores * megahertz / 1e6 if cores and megahertz else None,
        serial=optional(pynvml.nvmlDeviceGetSerial, handle),
    )


def _text(query: Callable[..., str], *arguments: object) -> str | None:
    """None for garbled text. Unlike with `optional`, the driver's own errors are still raised."""
    try:
        return query(*arguments)
    except UnicodeDecodeError:
        return None
