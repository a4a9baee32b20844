"""Times that are too good to be true."""

import math
import statistics
from typing import Any

from dlmarks.catalog.graph import Network
from dlmarks.catalog.subjects import Transfer
from dlmarks.hardware.link import most_carried
from dlmarks.planning.plan import Case
from dlmarks.results.records import FORWARD_PASSES, Telemetry

# Winograd and FFT convolutions do fewer operations than are counted, so the peak itself can be
# passed honestly: a published P100 time works out at 1.4 times it.
PEAK_FACTOR = 5
# Of the catalogue's GPUs, a B200's tensor cores lead its fp32 units the most, by about this.
_MOST_TENSOR_CORES_GAIN = 32
_TIMED = ("step", "local_step", "forward")


def impossible_rate(operations: float, ms: float, peak_tflops: float | None) -> str | None:
    """Why a step of so many operations cannot have taken so little time, if it cannot."""
    tflops = operations / ms / 1e9
    if not peak_tflops or tflops <= PEAK_FACTOR * peak_tflops:
        return None
    return (
        f"work was skipped: {ms:.3g} ms a step would be {tflops:.0f} TFLOP/s, more than "
        f"{PEAK_FACTOR} times the device's peak of {peak_tflops:.3g}"
    )


def _peak_tflops(case: Case) -> float | None:
    peak = case.device.peak_tflops
    if peak and case.precision != "fp32":
        peak = case.device.tensor_tflops or _MOST_TENSOR_CORES_GAIN * peak
    return peak and case.ranks * peak


def with_rates_checked(answer: dict[str, Any], case: Case) -> dict[str, Any]:
    """The worker's answer, or a failure with no times if one of them is impossible."""
    for name in (name for name in _TIMED if name in answer):
        ms = statistics.median(answer[name]["samples_ms"])
        reason = _impossible_copy(case, ms, answer.get("telemetry"))
        if isinstance(case.network, Network):
            passes = 1 if name == "forward" else FORWARD_PASSES[case.step]
            operations = 2 * passes * case.network.macs * case.batch
            reason = impossible_rate(operations, ms, _peak_tflops(case)) or reason
        if reason:
            untimed = {key: value for key, value in answer.items() if key not in _TIMED}
            return untimed | {"status": "failed", "reason": reason}
    return answer


def _impossible_copy(case: Case, ms: float, seen: Telemetry | None) -> str | None:
    if not case.device.is_gpu:
        return None
    link = (seen.pcie_generation, seen.pcie_width) if seen else (None, None)
    rate, most = _bytes_copied(case) / ms / 1e6, most_carried(*link, case.device.platform)
    if rate <= most:
        return None
    return (
        f"a copy was skipped: {ms:.3g} ms would be {rate:.3g} GB/s, and the link to the GPU "
        f"carries at most {most:.3g}"
    )


def _bytes_copied(case: Case) -> float:
    """In one step, to each GPU."""
    if isinstance(case.network, Transfer):
        return case.network.bytes
    if isinstance(case.network, Network) and case.feed == "host":
        return 4 * math.prod(case.network.input) * case.batch / case.ranks
    return 0
