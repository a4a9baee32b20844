"""What the link between a host and its GPU can carry."""

from dlmarks.catalog.platforms import X86_64

# GB/s of one lane in one direction, after the line code but before the packets' own overhead.
_LANE_RATES = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_WIDEST = 16
# One direction of NVLink-C2C, by NVIDIA's Grace Hopper whitepaper.
_GRACE_RATE = 450


def pcie_rate(generation: int | None, width: int | None) -> float | None:
    """In GB/s."""
    return _LANE_RATES[generation] * width if generation in _LANE_RATES and width else None


def most_carried(generation: int | None, width: int | None, platform: str) -> float:
    """In GB/s. Where the link is unknown, that of the fastest one that such a host can have."""
    if platform != X86_64:
        # A Grace's GPU also reports a narrow PCIe link, which its copies do not take.
        return _GRACE_RATE
    return pcie_rate(generation, width) or _WIDEST * max(_LANE_RATES.values())
