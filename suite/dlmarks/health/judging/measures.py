"""Every quantity that is judged: its check, its unit, and what to do if it is past its limit."""

from dataclasses import dataclass
from typing import Literal

from dlmarks.results.health import Check

# How far it may lie below its peers: by the tolerance for computing, for links, or hardly at all.
Spread = Literal["compute", "link", "slight", "none"]


@dataclass(frozen=True)
class Measure:
    check: Check
    # Its name in JSON, in Prometheus and in a site's file.
    key: str
    title: str
    unit: str
    advice: str
    # Otherwise its limit is the most that it may be.
    has_floor: bool = False
    # None if it is not held against its peers.
    spread: Spread | None = None
    # The key by which a site sets its limit. No site may allow a wrong result.
    setting: str | None = None


MEASURES: dict[str, Measure] = {}


def _add(measure: Measure) -> Measure:
    MEASURES[measure.key] = measure
    return measure


def _floor(
    check: Check, key: str, title: str, unit: str, advice: str, spread: Spread | None = None
) -> Measure:
    setting = key.replace("slot_", "pcie_")
    return _add(Measure(check, key, title, unit, advice, True, spread, setting))


def _ceiling(check: Check, key: str, title: str, unit: str, advice: str) -> Measure:
    return _add(Measure(check, key, title, unit, advice, setting=key))


def _fault(check: Check, key: str, title: str, unit: str, advice: str) -> Measure:
    return _add(Measure(check, key, title, unit, advice))


_RETURN = "Take it out of service, and send this report to the vendor."
_RESEAT = "Reseat the card and its riser, and check the slot's settings in the BIOS."
_RESET = "Reset the GPU or reboot, and test again. If it recurs, have the card replaced."
_COOL = "Check the fans, the airflow, the heat sink and the power cables."
_NVLINK = "Check nvidia-smi nvlink -s, the bridge or baseboard, and the fabric manager."
_FABRIC = "Check the cable, the port and the switch, with ibstat or ethtool."
_WATCH = "Keep its reports, and have it replaced if the count grows."
_PEERS = "Check its link, and nvidia-smi topo -m. ACS or an IOMMU can break copies between GPUs."
_ALIKE = "Make it like the others, unless the difference is meant."
_NO_GPU = "Look for the card in lspci and for Xids in dmesg. Power the node off, and reseat it."

GPUS = _floor("inventory", "gpus", "GPUs", "GPUs", _NO_GPU, "none")
ANSWERS = _fault("inventory", "answers", "state", "", _NO_GPU)
MODEL = _fault("inventory", "model", "model", "", _ALIKE)
DRIVER = _fault("inventory", "driver", "driver", "", _ALIKE)
GPU_MEMORY = _floor("inventory", "memory_gb", "memory", "GB", _RETURN)
CORES = _floor("inventory", "cores", "CPU cores", "cores", "Check the BIOS and the CPUs.", "none")
HOST_MEMORY = _floor(
    "inventory", "host_memory_gb", "host memory", "GB", "Look for a dead module.", "slight"
)
PCIE_GENERATION = _floor("inventory", "pcie_generation", "PCIe generation under load", "", _RESEAT)
PCIE_WIDTH = _floor("inventory", "pcie_width", "PCIe width under load", "lanes", _RESEAT)
_SLOT = "Check the BIOS or use a better slot. If the slot is as built, set {} in --limits."
SLOT_GENERATION = _floor(
    "inventory", "slot_generation", "slot's generation", "", _SLOT.format("pcie_generation")
)
SLOT_WIDTH = _floor("inventory", "slot_width", "slot's width", "lanes", _SLOT.format("pcie_width"))
NVLINKS = _floor("inventory", "nvlinks", "active NVLinks", "links", _NVLINK, "none")
NVLINK_RATE = _floor("inventory", "nvlink_gb_per_s", "NVLink rate", "GB/s", _NVLINK, "slight")
PORTS = _floor("inventory", "infiniband_ports", "active InfiniBand ports", "ports", _FABRIC, "none")
PORT_RATE = _floor("inventory", "infiniband_gbit_per_s", "InfiniBand rate", "Gb/s", _FABRIC, "none")
KNOWN_GOOD = _fault(
    "inventory", "known_good", "known-good run", "", "Give --expect a run of like hardware."
)

UNCORRECTED = _fault("counters", "uncorrected_errors", "uncorrected ECC errors", "errors", _RESET)
LIFETIME_UNCORRECTED = _ceiling(
    "counters", "lifetime_uncorrected_errors", "uncorrected ECC errors ever", "errors", _WATCH
)
CORRECTED = _ceiling("counters", "corrected_errors", "corrected ECC errors", "errors", _WATCH)
REMAPPED_ROWS = _ceiling("counters", "remapped_rows", "remapped rows", "rows", _RETURN)
RETIRED_PAGES = _ceiling("counters", "retired_pages", "retired pages", "pages", _RETURN)
REPAIRS = _fault("counters", "open_repairs", "pending or failed memory repairs", "repairs", _RESET)
REPLAYS = _ceiling("counters", "pcie_replays_per_minute", "PCIe replays", "a minute", _RESEAT)
NVLINK_CRC = _ceiling("counters", "nvlink_crc_per_s", "NVLink CRC errors", "a second", _NVLINK)
NVLINK_ERRORS = _ceiling("counters", "nvlink_errors", "new NVLink retries", "errors", _NVLINK)
XIDS = _fault("counters", "xids", "Xids during the test", "events", _RESET)
LOGGED_XIDS = _ceiling("counters", "logged_xids", "Xids logged in the last day", "events", _RESET)
HELD_DOWN = _fault("counters", "slowdowns_at_rest", "slowdowns before any load", "reasons", _COOL)

WRONG_PRODUCTS = _fault("burn", "wrong_products", "wrong products", "products", _RETURN)
BURN_RATE = _floor(
    "burn", "burn_tflops", "rate", "TFLOP/s", "Check its cooling, clocks and power.", "compute"
)
SLOWDOWN = _ceiling("burn", "slowdown_percent", "time in a slowdown", "%", _COOL)
TEMPERATURE = _ceiling("burn", "temperature_c", "highest temperature", "°C", _COOL)
POWER = _floor("burn", "power_w", "power", "W", "Check the power cables and the supply.")
POWER_LIMIT = _floor(
    "burn",
    "power_limit_w",
    "power limit",
    "W",
    "Restore it with nvidia-smi -pl, or set power_limit_w in --limits if it is meant.",
)

WRONG_WORDS = _fault("memory", "wrong_words", "wrong words", "words", _RETURN)
BANDWIDTH = _floor(
    "memory", "memory_gb_per_s", "bandwidth", "GB/s", "Check the memory's clock.", "compute"
)

WRONG_COPIES = _fault("links", "wrong_copied_words", "wrong words", "words", _PEERS)
TO_DEVICE = _floor("links", "to_device_gb_per_s", "host to GPU", "GB/s", _RESEAT, "link")
TO_HOST = _floor("links", "to_host_gb_per_s", "GPU to host", "GB/s", _RESEAT, "link")
PEER_COPY = _floor("links", "peer_gb_per_s", "GPU to GPU", "GB/s", _PEERS, "link")

WRONG_SUMS = _fault("collectives", "wrong_sums", "wrong values", "values", _RETURN)
_WAYS = "Look at the transport, and at the node's links and pairs."
BUS_RATES = {
    name: _floor("collectives", f"{name.replace('-', '_')}_gb_per_s", name, "GB/s", _WAYS, "link")
    for name in ("all-reduce", "all-gather", "reduce-scatter")
}
LOCAL_TRANSPORT = _fault("collectives", "local_transport", "transport", "", _WAYS)
RANK_PAIR = _floor("collectives", "pair_gb_per_s", "all-reduce in a pair", "GB/s", _PEERS, "link")
NODE_PAIR = _floor(
    "collectives", "network_gb_per_s", "all-reduce between nodes", "GB/s", _FABRIC, "link"
)
NODE_PAIR_WRONG = _fault(
    "collectives", "network_wrong_sums", "wrong values between nodes", "values", _FABRIC
)
NODE_PAIR_ENDS = _fault(
    "collectives", "network_completion", "completion between nodes", "", _FABRIC
)
TRANSPORT = _fault(
    "collectives",
    "transport",
    "transport between nodes",
    "",
    "Check /dev/infiniband, ulimit -l in a job, and NCCL_IB_DISABLE. NCCL's log says more.",
)

VERIFIED = _fault("training", "mismatches", "mismatches with the reference", "steps", _RETURN)
TRAINING_RATE = _floor(
    "training", "training_samples_per_s", "rate", "samples/s", "Check the host's CPUs.", "link"
)


def completion_of(check: Check) -> Measure:
    """Whether the check ran to its end."""
    return Measure(check, "completion", "completion", "", _RESET)
