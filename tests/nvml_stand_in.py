"""Stands in for libnvidia-ml.so.1 beneath the real Python binding.

As nvml.h documents: a call returns a status and writes through its pointers, a list asks for
room with INSUFFICIENT_SIZE, and an old driver lacks the newer symbols altogether.
"""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pynvml as nv

from support import H100, P100

SLICE_UUID = "MIG-cccccccc-2222-2222-2222-222222222222"
WORKER_PID = 4242
_FIRST_DRIVER = {
    "GetCurrentClocksEventReasons": 535,
    "GetComputeRunningProcesses_v3": 510,
    "GetGraphicsRunningProcesses_v3": 510,
    "GetNumGpuCores": 510,
}
_SLICE_ANSWERS = ("Name", "UUID", "MemoryInfo", "RunningProcesses", "MigDeviceHandle")


@dataclass(eq=False)
class Card:
    name: str
    uuid: str
    capability: tuple[int, int]
    memory: int
    cores: int | None = None
    serial: str | None = None
    # Corrected ones. None is a card without ECC.
    ecc_errors: int | None = None
    uncorrected_errors: int = 0
    # Corrected, uncorrected, whether one is pending, and whether one has failed.
    remapped_rows: tuple[int, int, int, int] | None = None
    retired_pages: int | None = None
    pcie_replays: int = 0
    slot: tuple[int, int] = (3, 16)
    nvlinks: list[bool] = field(default_factory=list)
    nvlink_errors: int = 0
    # Raised, and not yet fetched.
    xids: list[int] = field(default_factory=list)
    watts: float = 200
    limit_w: float = 250
    stock_limit_w: float = 250
    throttle_bits: int = 0
    pcie: tuple[int, int] = (3, 16)
    computing: dict[int, str] = field(default_factory=dict)
    displaying: dict[int, str] = field(default_factory=dict)
    # Whether a worker is on it now.
    is_busy: Callable[[], bool] = lambda: False
    # The status of every call, and of single ones.
    error: int = nv.NVML_SUCCESS
    refusals: dict[str, int] = field(default_factory=dict)
    parent: "Card | None" = None
    slices: list["Card"] = field(default_factory=list)

    def add_slice(self):
        self.slices.append(
            Card(f"{self.name} MIG 1g.10gb", SLICE_UUID, self.capability, 10 << 30, parent=self)
        )
        self.refusals["GetUtilizationRates"] = nv.NVML_ERROR_NOT_SUPPORTED
        self.refusals["GetMemoryInfo"] = nv.NVML_ERROR_NO_PERMISSION


def p100():
    return Card(P100.model, P100.uuid, (6, 0), P100.memory)


def h100():
    return Card(H100.model, H100.uuid, (9, 0), H100.memory, cores=16896)


class EventSet:
    card = None


class Refusal(Exception):
    pass


class NvmlStandIn:
    def __init__(self, cards, driver="535.54.03"):
        self.cards, self.driver = cards, driver
        self.init_error, self.sessions = nv.NVML_SUCCESS, 0
        # The calls that answer with bytes that are no text, as under WSL2 with driver 555.
        self.garbled = set()
        self._handles = {}
        self._event_sets = []
        self._loaded = time.time()

    def __getattr__(self, symbol):
        name = symbol.removeprefix("nvmlDevice").removeprefix("nvml")
        if int(self.driver.partition(".")[0]) < _FIRST_DRIVER.get(name, 0):
            raise AttributeError(symbol)
        return partial(self._call, name)

    def _call(self, name, *arguments):
        if not self.sessions and name != "InitWithFlags":
            return nv.NVML_ERROR_UNINITIALIZED
        # byref() keeps its target in _obj.
        arguments = [getattr(argument, "_obj", argument) for argument in arguments]
        try:
            if arguments and isinstance(arguments[0], nv.c_nvmlDevice_t):
                self._ask_card(name, self._handles[_address(arguments[0])], *arguments[1:])
            else:
                self._ask_system(name, *arguments)
        except Refusal as refusal:
            return refusal.args[0]
        if name in self.garbled:
            arguments[-2].value = b"\xf8\x95\xa0\x81\x8e"
        return nv.NVML_SUCCESS

    def _ask_system(self, name, *arguments):
        everything = [each for card in self.cards for each in (card, *card.slices)]
        match name, arguments:
            case "InitWithFlags", _:
                _require(not self.init_error, self.init_error)
                self.sessions += 1
            case "Shutdown", _:
                self.sessions -= 1
            case "SystemGetDriverVersion", (text, _):
                text.value = self.driver.encode()
            case "SystemGetProcessName", (pid, text, _):
                names = {p: n for c in everything for p, n in (c.computing | c.displaying).items()}
                _require(pid.value in names, nv.NVML_ERROR_NOT_FOUND)
                text.value = names[pid.value].encode()
            case "GetCount_v2", (count,):
                count.value = len(self.cards)
            case "GetHandleByIndex_v2", (index, handle):
                self._hand_out(self.cards[index.value], handle)
            case "GetHandleByUUID", (uuid, handle):
                lost = nv.NVML_ERROR_GPU_IS_LOST
                _require(all(card.error != lost for card in self.cards), lost)
                found = [card for card in everything if card.uuid == uuid.value.decode()]
                _require(found, nv.NVML_ERROR_NOT_FOUND)
                self._hand_out(found[0], handle)
            case "EventSetCreate", (events,):
                self._event_sets.append(own := EventSet())
                events.contents = nv.struct_c_nvmlEventSet_t.from_address(id(own))
            case "EventSetWait_v2", (events, data, _):
                card = self._event_set(events).card
                _require(card.xids, nv.NVML_ERROR_TIMEOUT)
                data.eventData = card.xids.pop(0)
            case "EventSetFree", (events,):
                self._event_sets.remove(self._event_set(events))
            case _:
                raise NotImplementedError(name)

    def _event_set(self, events):
        return next(own for own in self._event_sets if id(own) == _address(events))

    def _ask_card(self, name, card, *arguments):
        _require(not card.error, card.error)
        _require(name not in card.refusals, card.refusals.get(name))
        serves_slices = any(part in name for part in _SLICE_ANSWERS)
        _require(serves_slices or not card.parent, nv.NVML_ERROR_INVALID_ARGUMENT)
        match name, arguments:
            case (("GetName" | "GetUUID"), (text, _)):
                text.value = getattr(card, name[3:].lower()).encode()
            case "GetSerial", (text, _):
                _require(card.serial, nv.NVML_ERROR_NOT_SUPPORTED)
                text.value = card.serial.encode()
            case "GetCudaComputeCapability", (major, minor):
                major.value, minor.value = card.capability
            case "GetMemoryInfo", (memory,):
                memory.total, memory.used = card.memory, card.memory // 4 * card.is_busy()
            case "GetUtilizationRates", (rates,):
                rates.gpu = 97 * card.is_busy()
            case "GetMigMode", (current, pending):
                _require(card.capability >= (8, 0), nv.NVML_ERROR_NOT_SUPPORTED)
                current.value = pending.value = bool(card.slices)
            case "GetMigDeviceHandleByIndex", (index, handle):
                _require(index.value < len(card.slices), nv.NVML_ERROR_NOT_FOUND)
                self._hand_out(card.slices[index.value], handle)
            case "GetDeviceHandleFromMigDeviceHandle", (handle,):
                self._hand_out(card.parent, handle)
            case (("GetClockInfo" | "GetMaxClockInfo"), (kind, clock)):
                is_sm = getattr(kind, "value", kind) == nv.NVML_CLOCK_SM
                clock.value = (1980 if "Max" in name else 1300) if is_sm else 715
            case _, (count, room) if "RunningProcesses" in name:
                own = {WORKER_PID: ""} if card.is_busy() else {}
                pids = list(card.computing | own if "Compute" in name else card.displaying)
                fits, count.value = count.value >= len(pids), len(pids)
                _require(fits, nv.NVML_ERROR_INSUFFICIENT_SIZE)
                for entry, pid in zip(room or (), pids, strict=False):
                    entry.pid = pid
            case _:
                self._ask_health(name, card, *arguments)

    def _ask_health(self, name, card, *arguments):
        lacking = nv.NVML_ERROR_NOT_SUPPORTED
        match name, arguments:
            case "GetTotalEccErrors", (kind, _, count):
                _require(card.ecc_errors is not None, lacking)
                count.value = card.uncorrected_errors if kind.value else card.ecc_errors
            case "GetRemappedRows", counts:
                _require(card.remapped_rows, lacking)
                for count, value in zip(counts, card.remapped_rows, strict=True):
                    count.value = value
            case "GetRetiredPages", (cause, count, _):
                _require(card.retired_pages is not None, lacking)
                count.value = card.retired_pages if cause.value else 0
            case "GetPciInfo_v3", (place,):
                place.bus = 0x1A + self.cards.index(card)
            case "RegisterEvents", (_, events):
                self._event_set(events).card = card
            case _, (link, *_, number) if "NvLink" in name:
                _require(card.nvlinks, lacking)
                _require(link < len(card.nvlinks), nv.NVML_ERROR_INVALID_ARGUMENT)
                # As on newer cards, the errors are only among the fields.
                _require(name != "GetNvLinkErrorCounter", lacking)
                is_state = name == "GetNvLinkState"
                number.value = card.nvlinks[link] if is_state else nv.NVML_NVLINK_DEVICE_TYPE_SWITCH
            case "GetFieldValues", (_, fields):
                (asked,) = fields
                asked.valueType = nv.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
                asked.value.ullVal = {
                    nv.NVML_FI_DEV_NVLINK_GET_SPEED: 26562,
                    nv.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: card.nvlink_errors * (not asked.scopeId),
                }.get(asked.fieldId, 0)
            case _, (*_, number):
                value = self._numbers(card)[name]
                _require(value is not None, lacking)
                number.value = int(value)

    def _numbers(self, card):
        millijoules = 1e3 * card.watts * (time.time() - self._loaded)
        return {
            "IsMigDeviceHandle": bool(card.parent),
            "GetMaxMigDeviceCount": 7,
            "GetNumGpuCores": card.cores,
            "GetIndex": self.cards.index(card.parent or card),
            "GetRetiredPagesPendingStatus": None if card.retired_pages is None else 0,
            "GetPcieReplayCounter": card.pcie_replays,
            "GetTemperature": 71,
            "GetPowerUsage": 1e3 * card.watts,
            "GetEnforcedPowerLimit": 1e3 * card.limit_w,
            "GetPowerManagementDefaultLimit": 1e3 * card.stock_limit_w,
            "GetTotalEnergyConsumption": millijoules if card.capability >= (7, 0) else None,
            "GetCurrentClocksEventReasons": card.throttle_bits,
            "GetCurrentClocksThrottleReasons": card.throttle_bits,
            # An idle link drops to its first generation.
            "GetCurrPcieLinkGeneration": card.pcie[0] if card.is_busy() else 1,
            "GetCurrPcieLinkWidth": card.pcie[1],
            "GetGpuMaxPcieLinkGeneration": 3,
            "GetMaxPcieLinkGeneration": card.slot[0],
            "GetMaxPcieLinkWidth": card.slot[1],
        }

    def _hand_out(self, card, handle):
        _require(not card.error, card.error)
        handle.contents = nv.struct_c_nvmlDevice_t.from_address(id(card))
        self._handles[id(card)] = card


def _address(handle):
    return ctypes.cast(handle, ctypes.c_void_p).value


def _require(condition, status):
    if not condition:
        raise Refusal(status)
