"""What `dlmarks accept` stores: readings and no verdicts. A field is never renamed or removed."""

from typing import Any, Literal

from dlmarks.results.records import FORMAT_VERSION, OtherLoad, Stored

Check = Literal["inventory", "counters", "burn", "memory", "links", "collectives", "training"]
CHECKS: tuple[Check, ...] = (
    *("inventory", "counters"),
    *("burn", "memory", "links", "collectives", "training"),
)
# These need no image, and put no load on the node.
PASSIVE_CHECKS = CHECKS[:2]
# Stands for a device in a verdict on the node as a whole.
NODE = "node"

# Seconds since the start, and a value then.
Curve = list[tuple[float, float]]


class Counters(Stored):
    """None where the device has no such counter."""

    time: float
    # Since the driver or the kernel was loaded.
    corrected: int | None = None
    uncorrected: int | None = None
    lifetime_corrected: int | None = None
    lifetime_uncorrected: int | None = None
    remapped_rows: int | None = None
    is_remapping_pending: bool | None = None
    has_remapping_failed: bool | None = None
    retired_pages: int | None = None
    is_retirement_pending: bool | None = None
    pcie_replays: int | None = None
    nvlink_crc_errors: int | None = None
    # Replays and recoveries.
    nvlink_errors: int | None = None
    # What the driver gave an error for, though it should know.
    unreadable: list[str] = []


class Pcie(Stored):
    generation: int | None = None
    width: int | None = None


class Nvlinks(Stored):
    active: int
    inactive: int
    # Of one link, in one direction.
    gb_per_s: float | None = None
    lead_to_switch: bool = False


class Wiring(Stored):
    bus_id: str | None = None
    # The most that the card can do, and that card and slot can do together.
    card: Pcie = Pcie()
    slot: Pcie = Pcie()
    nvlinks: Nvlinks | None = None


class Port(Stored):
    name: str
    is_active: bool
    # It has a cable and a peer, whether or not a subnet manager has set it up.
    is_linked: bool
    gbit_per_s: float | None = None


class Load(Stored):
    """How a load ended. With `failed` it went wrong on the device, and with `unrun` before."""

    status: Literal["done", "failed", "unrun"] = "done"
    reason: str | None = None
    fix: str | None = None
    log: str | None = None
    other_load: OtherLoad | None = None


class Burn(Load):
    precision: str | None = None
    products: int = 0
    wrong: int = 0
    tflops: Curve = []
    temperature_c: Curve = []
    power_w: Curve = []
    clock_mhz: Curve = []
    # The share of the readings in which heat or the supply held the clock down.
    slowdown: Curve = []
    # Over the whole burn, for each reason. None if the driver does not say.
    throttle: dict[str, float] | None = None
    max_clock_mhz: int | None = None
    power_limit_w: float | None = None
    stock_power_limit_w: float | None = None


class Memory(Load):
    bytes: int = 0
    patterns: int = 0
    # In words of 64 bits.
    wrong: int = 0
    gb_per_s: float | None = None


class Training(Load):
    network: str | None = None
    samples_per_s: float | None = None


class Copy(Stored):
    # A device's name, or None for the host.
    source: str | None
    target: str | None
    gb_per_s: float
    wrong: int


class Links(Load):
    devices: list[str] = []
    copies: list[Copy] = []
    # The devices of the copy at which it failed.
    stopped_at: list[str] = []


class Timing(Stored):
    collective: str
    bytes: int
    ms: float
    bus_gb_per_s: float


class Rank(Stored):
    host: str
    device: str
    wrong: int = 0
    # The others were waiting for it when they gave up, or it failed by itself.
    has_stopped: bool = False
    transport: str | None = None
    # NCCL's name for what it uses between nodes.
    network: str | None = None
    link_mbit: int | None = None


class RankPair(Stored):
    devices: tuple[str, str]
    bus_gb_per_s: float
    wrong: int


class Collectives(Load):
    ranks: list[Rank] = []
    timings: list[Timing] = []
    pairs: list[RankPair] = []


class Device(Stored):
    """A GPU, or a part of the CPU."""

    name: str
    model: str
    is_gpu: bool
    uuid: str | None = None
    serial: str | None = None
    memory: int | None = None
    # In fp32, from its cores and its highest clock.
    peak_tflops: float | None = None
    cores: list[int] = []
    stack: str | None = None
    wiring: Wiring = Wiring()
    under_load: Pcie | None = None
    before: Counters | None = None
    after: Counters | None = None
    # The reasons for a low clock that lasted through the first readings.
    held_down_by: list[str] | None = None
    # Those raised during the test, and in the kernel's log of the last day. None is unknown.
    xids: list[int] | None = None
    logged_xids: list[int] | None = None
    other_processes: list[str] = []
    is_lost: bool = False
    burn: Burn | None = None
    memory_test: Memory | None = None
    training: Training | None = None


class NodeRecord(Stored):
    format_version: int = FORMAT_VERSION
    host: str
    started: str
    # None if it was cut short.
    finished: str | None = None
    on_gpus: bool
    platform: str
    cpu: str
    cores: int
    host_memory: int | None = None
    driver: str | None = None
    runtime: str | None = None
    gpus_on_bus: int = 0
    # All that this process sees, whichever were to be examined.
    visible_gpus: int = 0
    driver_faults: list[str] = []
    # What may keep healthy GPUs out of sight, such as a job's share of the node.
    hidden_by: str | None = None
    ports: list[Port] = []
    # Of the host's own memory.
    before: Counters | None = None
    after: Counters | None = None
    devices: list[Device] = []
    links: list[Links] = []
    collectives: list[Collectives] = []
    # What kept the loads from starting.
    obstacle: str | None = None


class PairRecord(Stored):
    format_version: int = FORMAT_VERSION
    hosts: tuple[str, str]
    finished: str
    collectives: Collectives


class Options(Stored):
    """What to do on each node."""

    checks: tuple[Check, ...] = CHECKS
    minutes: float = 10
    patience_s: float = 120
    gpu: str | None = None
    cpu_parts: int = 2
    runtime: str = "auto"
    python: str | None = None
    base: str | None = None
    stack: str | None = None

    @property
    def loads(self) -> list[Check]:
        return [check for check in self.checks if check not in PASSIVE_CHECKS]


class KnownValue(Stored):
    measure: str
    # What must be alike for it to apply, such as the model.
    kind: str
    value: float


class Standard(Stored):
    """What a run was asked to be held against, kept so that it is judged alike later."""

    # The entries of a site's file and of the command line, each with its `source`.
    limits: list[dict[str, Any]] = []
    known_good: list[KnownValue] = []
    known_good_name: str | None = None


class FleetTask(Stored):
    """One node by itself, or the collectives between two."""

    nodes: tuple[str, ...]
    # As Slurm is configured.
    gpus: int | None = None
    memory_mb: int | None = None


class Order(Stored):
    format_version: int = FORMAT_VERSION
    created: str
    command: str
    version: str
    options: Options
    standard: Standard = Standard()
    # Only a run through Slurm has these.
    tasks: list[FleetTask] = []
    stacks: list[str] = []
