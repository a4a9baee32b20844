"""One process of one case: build, verify, and only then time."""

import time
import traceback
from typing import Callable, Optional, Union, cast

import numpy as np

from ..adapter import Adapter, CaseError, Outputs, open_adapter, trains
from ..ceilings import measure_ceilings
from ..channel import Channel
from ..host import loaded_libraries
from ..messages import Answer, MeasuringJob, ModelJob, Samples
from ..models.adapter import ModelAdapter
from ..models.verification import ModelVerification
from ..other_load import job_meter
from ..precision import confirm_products
from ..serving.server import Server
from ..serving.verification import ServingVerification
from ..timing import Timer
from ..verification import Verification

AnyVerification = Union[Verification, ModelVerification, ServingVerification]
# Where real data follows, --sustain is meant for that.
_LONGEST_SYNTHETIC_S = 4.0


def run(job: MeasuringJob, channel: Channel) -> None:
    adapter = open_adapter(job, channel)
    measure_case(adapter, job, channel)
    if job["ceilings"] and "step" in channel.answer:
        # They come last, and whatever happens to them, the case's own results stand.
        channel.send_peak_memory()
        try:
            channel.send(ceilings=measure_ceilings(adapter, job))
        except Exception:
            traceback.print_exc()


def measure_case(
    adapter: Adapter,
    job: MeasuringJob,
    channel: Channel,
    keep: Optional[Callable[[Answer], None]] = None,
) -> None:
    """With `keep`, that gets the times and the status in the channel's place."""
    if job["parameters"] not in (None, adapter.parameter_count()):
        raise CaseError(
            f"the framework counts {adapter.parameter_count()} parameters, not {job['parameters']}"
        )
    channel.send(phase="verifying", parameters=adapter.parameter_count())
    verification = _verification_of(adapter, job, channel)
    complaint = _verify(verification, adapter, job, channel)
    if complaint and not job["time_mismatches"]:
        channel.send(status="mismatch", reason=complaint)
        return

    channel.send(phase="timing")
    adapter.load_timed_batch()
    communicates = job.get("ranks", 1) > 1 and trains(job) and job["sharding"] == "none"
    if communicates:
        adapter.wait(adapter.local_step())  # compiles it
    adapter.reset_device_memory()
    traces = adapter.trace_count()
    timing = job["timing"]
    result: Answer = {"step": _time(adapter, adapter.step, timing["warmup_s"], timing["step_s"])}
    if trains(job) and timing["forward_s"]:
        # The device is warm by now.
        warmup_s = timing["warmup_s"] / 4
        if communicates:
            result["local_step"] = _time(adapter, adapter.local_step, warmup_s, timing["forward_s"])
        result["forward"] = _time(adapter, adapter.forward, warmup_s, timing["forward_s"])
    if adapter.trace_count() != traces:
        raise CaseError("the framework built or compiled its graph again while it was being timed")
    memory = adapter.device_memory()
    result["device_memory"] = memory
    result["device_memory_method"] = adapter.memory_method if memory else None
    reason = complaint or verification.doubt()
    result["status"], result["reason"] = "unverified" if reason else "verified", reason
    if keep:
        keep(result)
    else:
        channel.send(**result)


def verify_case(adapter: Adapter, job: MeasuringJob, channel: Channel) -> Optional[str]:
    """Leaves the adapter with the seeded weights, ready to be timed."""
    return _verify(_verification_of(adapter, job, channel), adapter, job, channel)


def time_synthetic_step(adapter: Adapter, job: MeasuringJob, channel: Channel) -> Optional[Answer]:
    """For a task that goes on from there: the results, not yet sent. None after a mismatch."""
    held: Answer = {}
    timing = job["timing"].copy()
    timing.update({"step_s": min(timing["step_s"], _LONGEST_SYNTHETIC_S), "forward_s": 0})
    measure_case(adapter, {**job, "timing": timing}, channel, held.update)
    return held or None


def _verification_of(adapter: Adapter, job: MeasuringJob, channel: Channel) -> AnyVerification:
    if isinstance(adapter, Server):
        return ServingVerification(adapter, job)
    if not isinstance(adapter, ModelAdapter):
        return Verification(adapter, job)
    own = cast(ModelJob, job)
    if "survey" in own:
        channel.send(macs=own["survey"]["macs"], tokens=own["survey"]["tokens"])
    return ModelVerification(adapter, own)


def _verify(
    verification: AnyVerification, adapter: Adapter, job: MeasuringJob, channel: Channel
) -> Optional[str]:
    started = time.perf_counter()
    outputs = adapter.step()
    adapter.wait(outputs)
    channel.send(first_step_ms=1e3 * (time.perf_counter() - started))
    if adapter.device_of(outputs) != job["device"]:
        raise CaseError(
            f"the step ran on the {adapter.device_of(outputs).upper()}, "
            f"not on the {job['device'].upper()}"
        )
    verification.check_first_step(verification.settled(outputs))
    del outputs
    verification.check_later_steps()
    adapter.prepare_for_timing()
    summary, products = verification.summary(), confirm_products(adapter, job)
    if summary:
        channel.send(verification=dict(summary, products=products))
    libraries = dict(loaded_libraries(), **adapter.libraries())
    channel.send(libraries=libraries, extra_work=adapter.extra_work)
    return adapter.first_complaint(verification.complaint())


def _time(
    adapter: Adapter, call: Callable[[], Outputs], warmup_s: float, budget_s: float
) -> Samples:
    timer = Timer(call, adapter.wait, agree=adapter.slowest, meter=job_meter())
    samples = timer.measure(warmup_s, budget_s)
    assert timer.last is not None
    if not np.isfinite(adapter.to_host(timer.last.loss)).all():
        raise CaseError("the loss was not finite in the timed steps")
    return samples
