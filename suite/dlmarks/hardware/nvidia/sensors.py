"""Reading a GPU's sensors through NVML."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any

import pynvml

from dlmarks.hardware.nvidia.nvml import card_of, means_gone, optional, session, slices_of
from dlmarks.hardware.sensors import GpuLostError, Limits, Reading, Sensors, Tenants

# NVML's bits for why the clock is held down. Idling is no reason worth reporting.
THROTTLE_REASONS = {
    0x2: "application-clocks",
    0x4: "power-cap",
    0x8: "hardware-slowdown",
    0x10: "sync-boost",
    0x20: "software-thermal",
    0x40: "hardware-thermal",
    0x80: "power-brake",
}
_SILENCES_OF_A_LOST_GPU = 20


@contextmanager
def open_sensors(uuid: str) -> Iterator[Sensors | None]:
    """None where there is no working driver."""
    with ExitStack() as stack:
        try:
            stack.enter_context(session())
        except pynvml.NVMLError:
            yield None
        else:
            yield NvmlSensors(uuid)


class NvmlSensors:
    """Needs an NVML session."""

    def __init__(self, uuid: str) -> None:
        self._own = handle_of(uuid)
        self._has_answered, self._silences = False, 0
        self._card = _ask(card_of, self._own) if self._own else None
        # A MIG slice has its own memory and processes, but shares its card's clocks and power.
        self._is_slice = self._card is not self._own

    def read(self) -> Reading:
        self._require_alive()
        now, energy = time.time(), self._of_whole(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        load = self._of_whole(pynvml.nvmlDeviceGetUtilizationRates)
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self._own) if self._own else None
        bits = self._of_card(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if bits is None:  # its name before driver 535
            bits = self._of_card(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        reasons = (name for bit, name in THROTTLE_REASONS.items() if bits & bit)
        return Reading(
            time=now,
            utilisation=load.gpu / 100 if load else None,
            memory_used=memory.used if memory else None,
            sm_clock_mhz=self._of_card(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._of_card(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            temperature_c=self._of_card(
                pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU
            ),
            power_w=_from_milli(self._of_whole(pynvml.nvmlDeviceGetPowerUsage)),
            energy_j=_from_milli(energy),
            pcie_generation=self._of_card(pynvml.nvmlDeviceGetCurrPcieLinkGeneration),
            pcie_width=self._of_card(pynvml.nvmlDeviceGetCurrPcieLinkWidth),
            throttle=None if bits is None else frozenset(reasons),
        )

    def _require_alive(self) -> None:
        """Many drivers report a GPU that has dropped off as an unknown error."""
        try:
            if self._card:
                pynvml.nvmlDeviceGetTemperature(self._card, pynvml.NVML_TEMPERATURE_GPU)
                self._has_answered, self._silences = True, 0
        except pynvml.NVMLError as error:
            self._silences += self._has_answered and error.value == pynvml.NVML_ERROR_UNKNOWN
            if self._silences >= _SILENCES_OF_A_LOST_GPU:
                raise GpuLostError(str(error)) from error

    def limits(self) -> Limits:
        return Limits(
            self._of_card(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM),
            _from_milli(self._of_card(pynvml.nvmlDeviceGetEnforcedPowerLimit)),
            _from_milli(self._of_card(pynvml.nvmlDeviceGetPowerManagementDefaultLimit)),
            self._of_card(pynvml.nvmlDeviceGetMaxPcieLinkGeneration),
            self._of_card(pynvml.nvmlDeviceGetMaxPcieLinkWidth),
            *self._ecc_errors(),
        )

    def _ecc_errors(self) -> tuple[int | None, int | None]:
        """All of them, and those that were not corrected."""
        kinds = (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
        query = pynvml.nvmlDeviceGetTotalEccErrors
        counts = [self._of_card(query, kind, pynvml.NVML_VOLATILE_ECC) for kind in kinds]
        return None if counts == [None, None] else sum(filter(None, counts)), counts[1]

    def tenants(self) -> Tenants | None:
        computing = self._processes("Compute")
        if computing is None:
            return None
        displaying = self._processes("Graphics") or {}
        return Tenants({p: n for p, n in computing.items() if p not in displaying}, displaying)

    def _processes(self, kind: str) -> dict[int, str] | None:
        # Driver 470 has only the older call.
        for version in ("v3", "v2") if self._own else ():
            query = getattr(pynvml, f"nvmlDeviceGet{kind}RunningProcesses_{version}")
            if (found := _ask(query, self._own)) is not None:
                return {process.pid: _process_name(process.pid) for process in found}
        return None

    def _of_card(self, query: Callable[..., Any], *arguments: object) -> Any:
        return _ask(query, self._card, *arguments) if self._card else None

    def _of_whole(self, query: Callable[..., Any]) -> Any:
        """Unknown for a slice, whose neighbours' work would be counted as its own."""
        return None if self._is_slice else self._of_card(query)


def handle_of(uuid: str) -> Any:
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)
    except pynvml.NVMLError as error:
        if not means_gone(error) and error.value != pynvml.NVML_ERROR_UNKNOWN:
            return None
        # That call fails if any GPU of the node is lost, so this one may still be found.
        for index in range(optional(pynvml.nvmlDeviceGetCount) or 0):
            card = optional(pynvml.nvmlDeviceGetHandleByIndex, index)
            for handle in (card, *slices_of(card)) if card else ():
                if optional(pynvml.nvmlDeviceGetUUID, handle) == uuid:
                    return handle
        raise GpuLostError(str(error)) from error


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if means_gone(error):
            raise GpuLostError(str(error)) from error
        return None


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1e3


def _process_name(pid: int) -> str:
    command = optional(pynvml.nvmlSystemGetProcessName, pid) or ""
    # Only the program: its folder and arguments may be another user's business.
    return PurePosixPath(command.partition(" ")[0]).name or "unknown"
