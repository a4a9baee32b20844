"""What a healthy device is expected to reach. `accept` and a report's "is it normal?" share it."""

# Healthy A100s and H100s are reported to sustain 72% to 87% of their peak, and DCGM asks for 57%
# of their memory's. Until a real GPU has confirmed this floor, it stays well below that.
SHARE_OF_DATASHEET = 0.5
# How far a device may fall behind others of its model.
GPU_SLOWER_PERCENT, CPU_SLOWER_PERCENT = 15.0, 30.0
_LEAST_CLOCK_SHARE = 0.4


def share_that_power_allows(clock_mhz: float, max_clock_mhz: float) -> float:
    """A card of 70 W cannot hold its boost clock, at which the data sheet counts."""
    return min(max(clock_mhz / max_clock_mhz, _LEAST_CLOCK_SHARE), 1)
