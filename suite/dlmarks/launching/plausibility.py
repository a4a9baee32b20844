"""Answers that cannot be true: times that are too good, and versions that are not the lock's."""

import math
import statistics

from dlmarks.catalog.versions import is_same_release
from dlmarks.hardware.link import most_carried
from dlmarks.launching.worker_process import Answer
from dlmarks.planning.plan import Case
from dlmarks.results.records import FORWARD_PASSES, Telemetry
from dlmarks.runtimes.runtime import Image
from dlmarks.worker.messages import drop_times

# Winograd and FFT convolutions do fewer operations than are counted, so the peak itself can be
# passed honestly: a published P100 time works out at 1.4 times it.
PEAK_FACTOR = 5
# Of the catalogue's GPUs, a B200's tensor cores lead its fp32 units the most, by about this.
_MOST_TENSOR_CORES_GAIN = 32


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


def with_rates_checked(answer: Answer, case: Case) -> Answer:
    """The worker's answer, or a failure with no times if one of them is impossible."""
    forward = answer.get("forward")
    for samples in (answer.get("step"), answer.get("local_step"), forward):
        if not samples:
            continue
        ms = statistics.median(samples["samples_ms"])
        reason = _impossible_copy(case, ms, answer.get("telemetry"))
        if macs := case.facts.macs or answer.get("macs"):
            passes = 1 if samples is forward else FORWARD_PASSES[case.step]
            operations = 2 * passes * macs * case.batch
            reason = impossible_rate(operations, ms, _peak_tflops(case)) or reason
        if reason:
            drop_times(failure := answer | {"status": "failed", "reason": reason})
            return failure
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
    if case.graph and case.feed == "host":
        return 4 * math.prod(case.graph.input) * case.batch / case.ranks
    return case.network.facts.bytes or 0


def with_version_checked(answer: Answer, image: Image) -> Answer:
    """The worker's answer, or a failure with no times if its version is not the lock's."""
    loaded = answer.get("libraries", {}).get("framework")
    if not (loaded and image.recipe):
        return answer
    names = (image.stack.framework, image.stack.family.module)
    locked = [p.version for p in image.recipe.lock.packages if p.name.partition("-")[0] in names]
    if not locked or any(is_same_release(loaded, version) for version in locked):
        return answer
    failed: Answer = {
        **answer,
        "status": "failed",
        "reason": f"{image.stack.framework} {loaded} was loaded, and the lock has {locked[0]}",
        "cause": f"{image.reference} was changed after it was built, or the stack's `setup` or "
        "`environment` brings in another copy",
        "fix": "run `dlmarks clean images` to have it built again, or correct the stack",
    }
    drop_times(failed)
    return failed
