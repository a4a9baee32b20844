"""A GPU's wiring and its counters of errors, through NVML and the PCI bus."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pynvml

from dlmarks.hardware.host_health import ROOT, read_line
from dlmarks.hardware.nvidia.nvml import card_of, means_gone, optional, session
from dlmarks.hardware.nvidia.sensors import handle_of
from dlmarks.hardware.sensors import GpuLostError
from dlmarks.results.health import Counters, Nvlinks, Pcie, Wiring

_VENDOR = "0x10de"
# VGA and 3D controllers. NVSwitches and a card's sound are of other classes.
_CLASSES = ("0x0300", "0x0302")
_LACKING = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
_RETIREMENT_CAUSES = (
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
)
# Each kind of error as NVML's counters, and as the fields that newer cards have in their place.
_CRC_ERRORS = (
    (pynvml.NVML_NVLINK_ERROR_DL_CRC_FLIT, pynvml.NVML_NVLINK_ERROR_DL_CRC_DATA),
    (pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC,),
)
_LINK_ERRORS = (
    (pynvml.NVML_NVLINK_ERROR_DL_REPLAY, pynvml.NVML_NVLINK_ERROR_DL_RECOVERY),
    (pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY),
)


def gpus_on_bus(root: Path = ROOT) -> int:
    """Without those that another driver has, as for a virtual machine."""
    return sum(
        read_line(folder / "vendor") == _VENDOR
        and read_line(folder / "class")[:6] in _CLASSES
        and (not (folder / "driver").exists() or (folder / "driver").resolve().name == "nvidia")
        for folder in root.glob("sys/bus/pci/devices/*")
    )


@contextmanager
def open_cards(uuids: list[str], root: Path = ROOT) -> Iterator[dict[str, "Card"]]:
    """Those that answer. Meanwhile the driver stays loaded, and so keeps its counts."""
    with ExitStack() as stack:
        cards = {}
        if uuids:
            stack.enter_context(session())
        for uuid in uuids:
            try:
                if handle := handle_of(uuid):
                    cards[uuid] = Card(card_of(handle), root)
            except GpuLostError:
                continue
        yield cards


class Card:
    """`counters` raises GpuLostError for one that has gone."""

    def __init__(self, handle: Any, root: Path) -> None:
        self.handle, self._root = handle, root
        self.index: int | None = optional(pynvml.nvmlDeviceGetIndex, handle)
        states = (
            (link, optional(pynvml.nvmlDeviceGetNvLinkState, handle, link))
            for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
        )
        self._nvlinks = {link: bool(state) for link, state in states if state is not None}
        self._active = [link for link, is_active in self._nvlinks.items() if is_active]

    def wiring(self) -> Wiring:
        place = optional(pynvml.nvmlDeviceGetPciInfo, self.handle)
        address = f"{place.domain:04x}:{place.bus:02x}:{place.device:02x}.0" if place else None
        width = read_line(self._root / f"sys/bus/pci/devices/{address}/max_link_width")
        return Wiring(
            bus_id=address,
            card=Pcie(
                generation=optional(pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration, self.handle),
                # A virtual machine may give 0 or 255.
                width=int(width) if width in ("1", "2", "4", "8", "16") else None,
            ),
            slot=Pcie(
                generation=optional(pynvml.nvmlDeviceGetMaxPcieLinkGeneration, self.handle),
                width=optional(pynvml.nvmlDeviceGetMaxPcieLinkWidth, self.handle),
            ),
            nvlinks=self._nvlink_summary() if self._nvlinks else None,
        )

    def _nvlink_summary(self) -> Nvlinks:
        speeds = (self._field(pynvml.NVML_FI_DEV_NVLINK_GET_SPEED, link) for link in self._active)
        slowest = min(filter(None, speeds), default=None)
        slowest = slowest or self._field(pynvml.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0)
        far_ends = {
            optional(pynvml.nvmlDeviceGetNvLinkRemoteDeviceType, self.handle, link)
            for link in self._active
        }
        return Nvlinks(
            active=len(self._active),
            inactive=len(self._nvlinks) - len(self._active),
            gb_per_s=slowest / 1e3 if slowest and self._active else None,
            lead_to_switch=far_ends == {pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH},
        )

    def counters(self) -> Counters:
        unreadable: dict[str, None] = {}

        def ask(what: str, query: Callable[..., Any], *arguments: int) -> Any:
            try:
                return query(self.handle, *arguments)
            except pynvml.NVMLError as error:
                if means_gone(error):
                    raise GpuLostError(str(error)) from error
                if error.value not in _LACKING:
                    unreadable[f"{what} ({error})"] = None
                return None

        corrected, uncorrected, lifetime_corrected, lifetime_uncorrected = (
            ask("ECC errors", pynvml.nvmlDeviceGetTotalEccErrors, kind, span)
            for span in (pynvml.NVML_VOLATILE_ECC, pynvml.NVML_AGGREGATE_ECC)
            for kind in (
                pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
                pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            )
        )
        rows = ask("remapped rows", pynvml.nvmlDeviceGetRemappedRows)
        pages = [
            ask("retired pages", pynvml.nvmlDeviceGetRetiredPages, cause)
            for cause in _RETIREMENT_CAUSES
        ]
        pending = ask("retired pages", pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
        replays = ask("PCIe replays", pynvml.nvmlDeviceGetPcieReplayCounter)
        return Counters(
            time=time.time(),
            corrected=corrected,
            uncorrected=uncorrected,
            lifetime_corrected=lifetime_corrected,
            lifetime_uncorrected=lifetime_uncorrected,
            remapped_rows=rows[0] + rows[1] if rows else None,
            is_remapping_pending=bool(rows[2]) if rows else None,
            has_remapping_failed=bool(rows[3]) if rows else None,
            retired_pages=None if None in pages else sum(map(len, pages)),
            is_retirement_pending=None if pending is None else bool(pending),
            pcie_replays=replays,
            nvlink_crc_errors=self._nvlink_errors(*_CRC_ERRORS),
            nvlink_errors=self._nvlink_errors(*_LINK_ERRORS),
            unreadable=list(unreadable),
        )

    def _nvlink_errors(self, counters: tuple[int, ...], fields: tuple[int, ...]) -> int | None:
        query = pynvml.nvmlDeviceGetNvLinkErrorCounter
        counts = [optional(query, self.handle, link, c) for link in self._active for c in counters]
        if all(count is None for count in counts):
            counts = [self._field(field, link) for link in self._active for field in fields]
        known = [count for count in counts if count is not None]
        return sum(known) if known else None

    def _field(self, field: int, link: int) -> int | None:
        found = optional(pynvml.nvmlDeviceGetFieldValues, self.handle, [(field, link)])
        if not found or found[0].nvmlReturn != pynvml.NVML_SUCCESS:
            return None
        is_short = found[0].valueType == pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
        return int(found[0].value.uiVal if is_short else found[0].value.ullVal)
