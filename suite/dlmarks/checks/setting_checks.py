"""The checks of `test-gpu` on precisions, the compiled mode, layouts and ceilings."""

import statistics
from collections.abc import Iterator

from dlmarks.catalog.lookup import locate
from dlmarks.catalog.study import Timing
from dlmarks.checks.findings import Finding
from dlmarks.checks.probes import PRECISION_PROBE, TRAINING_PROBES, finding_of_failure
from dlmarks.checks.trial import Trial, Untested
from dlmarks.dimensions import MODES, PRECISIONS
from dlmarks.launching.worker_process import Answer
from dlmarks.planning.settings import lack_of
from dlmarks.worker.messages import Options

# Of the shipped networks, rounding shows most in its gradients.
_SENSITIVE = ("googlenet", 8)
_TYPICAL = ("resnet-50", 32)
_SHORT = Timing(warmup_s=0.3, step_s=0.7, forward_s=0.4)
# A card may boost beyond its datasheet's clock, but not by this much.
_MOST_OF_PEAK = 1.4
_CLEARLY_FASTER = 1.1


def precisions(trial: Trial, topic: str) -> Iterator[Finding]:
    if not (reduced := _reduced(trial)):
        raise Untested(f"{trial.prober.image.stack.name} has only fp32 on this device")
    for precision in reduced:
        answer = trial.measure(locate("network", _SENSITIVE[0]), _SENSITIVE[1], precision=precision)
        if answer["status"] != "verified":
            yield finding_of_failure(topic, precision, answer)
            continue
        found = answer["verification"]
        formats = ", ".join(f"{layer} in {name}" for layer, name in found["products"].items())
        errors = f"{found['logits_error']:.1e}, gradients by {found['gradient_error']:.1e}"
        seen = f"{precision}: {formats}; logits off by {errors}"
        if found["products"].get("dense", precision) == precision:
            yield Finding(topic, "ok", seen)
        else:
            yield Finding(topic, "warn", seen, "unset NVIDIA_TF32_OVERRIDE, or report this text")


def _reduced(trial: Trial) -> list[str]:
    stack, device = trial.prober.image.stack, trial.prober.device
    return [name for name in PRECISIONS[1:] if not lack_of(name, "standard", stack, device)]


def ceilings(trial: Trial, topic: str) -> Iterator[Finding]:
    answer = trial.measure(PRECISION_PROBE, None, _SHORT, ceilings=True)
    if answer["status"] != "verified":
        yield finding_of_failure(topic, "the probe did not run", answer)
    elif "ceilings" not in answer:
        yield Finding(topic, "fail", "the matrix product or the sum in memory failed")
    elif not answer["ceilings"]:
        raise Untested("this stack measures none")
    else:
        rates, peak = answer["ceilings"], trial.prober.device.peak_tflops
        seen = f"{rates['tflops']:.3g} TFLOP/s in fp32 and {rates['gb_per_s']:.3g} GB/s"
        seen += f"; the peak is {peak:.3g} TFLOP/s" if peak else ""
        is_beyond = peak and rates["tflops"] > _MOST_OF_PEAK * peak
        yield Finding(topic, "fail" if is_beyond else "ok", seen)


def compiled_mode(trial: Trial, topic: str) -> Iterator[Finding]:
    if lack := lack_of("fp32", "compiled", trial.prober.image.stack, trial.prober.device):
        raise Untested(lack)
    yield from _compiled_twice(trial, topic)
    # A compiler reads the switches for TF32 in its own way.
    if "tf32" in _reduced(trial):
        answer = _compiled(trial, precision="tf32")
        if answer["status"] == "verified":
            yield Finding(topic, "ok", "verified in tf32")
        else:
            yield finding_of_failure(topic, f"{TRAINING_PROBES[0].stem} in tf32", answer)


def _compiled(trial: Trial, **changes: object) -> Answer:
    step = "forward-backward-update"
    return trial.measure(TRAINING_PROBES[0], mode="compiled", step=step, **changes)


def _compiled_twice(trial: Trial, topic: str) -> Iterator[Finding]:
    """The second process must find the first one's cache."""
    seconds = []
    with trial.prober.runtime.home.scratch() as scratch:
        cache = scratch / "cache"
        for _ in range(2):
            answer = _compiled(trial, cache=cache)
            if answer["status"] != "verified":
                yield finding_of_failure(topic, TRAINING_PROBES[0].stem, answer)
                return
            seconds.append(answer["first_step_ms"] / 1e3)
        is_kept = any(cache.iterdir())
    graphs = " with CUDA graphs" if answer["options"].get("cuda_graphs") else ""
    seen = f"verified{graphs}; the first step took {seconds[0]:.2g} s, and then {seconds[1]:.2g} s"
    if is_kept:
        yield Finding(topic, "ok", seen)
    else:
        yield Finding(topic, "warn", f"{seen}; nothing was cached", "report this text")


def faster_options(trial: Trial, topic: str) -> Iterator[Finding]:
    """Whether the layout that dlmarks takes is the faster one here, with tensor cores or not."""
    trial.require_gpu()
    stack, device = trial.prober.image.stack, trial.prober.device
    # A framework may offer the choice only where it compiles.
    compiles = not (stack.family.always_compiles or lack_of("fp32", "compiled", stack, device))
    for mode in MODES if compiles else MODES[:1]:
        own = _typical(trial, "fp32", mode)
        if own["status"] != "verified" or _other_layout(own):
            break
    else:
        yield Finding(topic, "ok", "the framework chooses its own")
        return
    yield _against_other_layout(trial, topic, own, "fp32", mode)
    for precision in _reduced(trial)[-1:] if own["status"] == "verified" else ():
        own = _typical(trial, precision, mode)
        yield _against_other_layout(trial, topic, own, precision, mode)


def _typical(trial: Trial, precision: str, mode: str, **changes: object) -> Answer:
    network, batch = locate("network", _TYPICAL[0]), _TYPICAL[1]
    answer = trial.measure(network, batch, _SHORT, precision=precision, mode=mode, **changes)
    if answer["status"] == "out-of-memory":
        raise Untested(f"{_TYPICAL[0]} does not fit at batch {batch}")
    return answer


def _other_layout(answer: Answer) -> Options | None:
    return next((options for options in answer["other_options"] if "layout" in options), None)


def _against_other_layout(
    trial: Trial, topic: str, own: Answer, precision: str, mode: str
) -> Finding:
    setting = f"in {precision}" if mode == "standard" else f"{mode} in {precision}"
    if own["status"] != "verified":
        return finding_of_failure(topic, f"{_TYPICAL[0]} {setting}", own)
    if not (options := _other_layout(own)):
        return Finding(topic, "ok", f"{setting}, the framework chooses its own")
    other = _typical(trial, precision, mode, options=options)
    if other["status"] != "verified":
        return finding_of_failure(topic, f"{options['layout']} {setting}", other)
    lead = _ms(other) / _ms(own)
    seen = f"{setting}, {other['layout']} takes {lead:.2f} of the time of {own['layout']}"
    if lead * _CLEARLY_FASTER < 1:
        return Finding(topic, "warn", seen, "use --tuned, which tries both")
    return Finding(topic, "ok", seen)


def _ms(answer: Answer) -> float:
    return float(statistics.median(answer["step"]["samples_ms"]))
