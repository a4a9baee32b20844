"""The checks that only a GPU can pass: that dlmarks' own method holds on this one."""

import math
import statistics
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dlmarks.catalog.graph import load_network, walk
from dlmarks.catalog.lookup import locate
from dlmarks.catalog.study import Timing
from dlmarks.catalog.tolerances import CPU_TOLERANCE
from dlmarks.checks.findings import Finding
from dlmarks.checks.health_checks import acceptance
from dlmarks.checks.probes import (
    MEMORY_PROBE,
    PRECISION_PROBE,
    TRAINING_PROBES,
    Prober,
    finding_of_failure,
)
from dlmarks.checks.setting_checks import ceilings, compiled_mode, faster_options, precisions
from dlmarks.checks.telemetry_check import judge_telemetry
from dlmarks.checks.topics import TOPICS, VERIFICATION
from dlmarks.checks.trial import Check, OutOfTime, Trial, Untested
from dlmarks.kinds.transfer.subject import transfers_of
from dlmarks.launching.worker_process import Answer
from dlmarks.progress import Progress, format_bytes

# The host's clock and the GPU's may differ by the cost of recording two events, and no more.
_TIMING_TOLERANCE = 0.03
# Its steps are so long that the GPU, not their launch, sets their time.
_HEAVY = ("vgg-a", 16)
# NVML averages load and power over as much as a second.
_LONG_ENOUGH = Timing(warmup_s=1.5, step_s=2, forward_s=0.01)
_SMALL_BATCH = 8
_COPIED_BYTES = 64 << 20
# So many checks come between the first network and the others, which take minutes together.
_BEFORE_OTHER_NETWORKS = 4
_WORST_FIRST = ("fail", "warn", "untested", "note", "ok")


@dataclass(frozen=True)
class Outcome:
    framework: str
    findings: list[Finding]
    # The workers' own answers, for the record.
    answers: list[Answer]
    ran_out_of_time: bool = False


def run_gpu_tests(
    probers: Sequence[Prober],
    networks: Sequence[Path],
    limit_s: float,
    progress: Progress,
    topics: Collection[str] = TOPICS,
    batches: Mapping[Path, int] | None = None,
) -> Iterator[Outcome]:
    """Check by check across the frameworks, so that a time limit costs each the same."""
    deadline = time.monotonic() + limit_s
    checks = [entry for entry in _in_order(networks, batches or {}) if entry[0] in topics]
    with progress.task("Testing", len(checks) * len(probers), limit_s) as task:
        for topic, check in checks:
            for prober in probers:
                trial = Trial(prober, seconds_left=lambda: deadline - time.monotonic())
                outcome = _attempt(check, trial, topic)
                level = min((f.level for f in outcome.findings), key=_WORST_FIRST.index)
                task.advance(1)
                progress.finished_step(task, f"  {topic}, {outcome.framework}: {level}")
                yield outcome


def _in_order(networks: Sequence[Path], batches: Mapping[Path, int]) -> list[tuple[str, Check]]:
    verifications: list[tuple[str, Check]] = [
        (VERIFICATION, partial(_verification, network, batches.get(network, _SMALL_BATCH)))
        for network in networks
    ]
    others = [(topic, CHECKS[topic]) for topic in TOPICS if topic in CHECKS]
    early, late = others[:_BEFORE_OTHER_NETWORKS], others[_BEFORE_OTHER_NETWORKS:]
    return [*verifications[:1], *early, *verifications[1:], *late]


def _attempt(check: Check, trial: Trial, topic: str) -> Outcome:
    findings, ran_out_of_time = [], False
    try:
        # One by one, so that those found before the check gave up are kept.
        for finding in check(trial, topic):
            findings.append(finding)
    except Untested as reason:
        seen = f"for the rest, {reason}" if findings else str(reason)
        findings.append(Finding(topic, "untested", seen))
        ran_out_of_time = isinstance(reason, OutOfTime)
    framework = trial.prober.image.stack.framework
    named = [replace(finding, seen=f"{framework}: {finding.seen}") for finding in findings]
    return Outcome(framework, named, trial.answers, ran_out_of_time)


def _identity(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    answer = trial.measure(PRECISION_PROBE)
    if "confirmed_uuid" not in answer:
        yield finding_of_failure(topic, "the GPU was not confirmed", answer)
        return
    refusal = trial.measure(PRECISION_PROBE, gpu_uuid=f"GPU-{uuid.UUID(int=0)}")
    if refusal["status"] == "failed" and f"{answer['confirmed_uuid']}" in f"{refusal['reason']}":
        yield Finding(topic, "ok", f"ran on {answer['confirmed_uuid']}, and refused another UUID")
    else:
        yield Finding(topic, "fail", f"asked for another UUID, it gave {refusal['status']}")


def _strict_fp32(trial: Trial, topic: str) -> Iterator[Finding]:
    answer = trial.measure(PRECISION_PROBE)
    error = answer.get("verification", {}).get("logits_error")
    if error is None:
        yield finding_of_failure(topic, "the probe did not run", answer)
        return
    seen = f"logits off by {error:.1e} (limit {CPU_TOLERANCE.logits:g}; TF32 gives over 1e-4)"
    if error <= CPU_TOLERANCE.logits:
        yield Finding(topic, "ok", seen)
    else:
        yield Finding(topic, "fail", seen, "unset NVIDIA_TF32_OVERRIDE and TORCH_ALLOW_TF32_*")


def _timing(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    answer = _heavy(trial, task="events")
    if answer["status"] != "verified":
        yield finding_of_failure(topic, "no events were recorded", answer)
        return
    pairs = zip(answer["host_s"], answer["event_s"], strict=True)
    ratio = statistics.median(host / events for host, events in pairs)
    seen = f"the timing loop gives {ratio:.3f} of the time between CUDA events"
    yield Finding(topic, "ok" if abs(ratio - 1) <= _TIMING_TOLERANCE else "fail", seen)


def _telemetry(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    answer = _heavy(trial, _LONG_ENOUGH)
    if "step" not in answer:
        yield finding_of_failure(topic, "nothing was timed", answer)
        return
    step_s = statistics.fmean(answer["step"]["samples_ms"]) / 1e3
    yield from judge_telemetry(topic, answer["telemetry"], step_s)


def _heavy(trial: Trial, *arguments: Timing, **changes: object) -> Answer:
    answer = trial.measure(locate("network", _HEAVY[0]), _HEAVY[1], *arguments, **changes)
    if answer["status"] == "out-of-memory":
        raise Untested(f"{_HEAVY[0]} does not fit at batch {_HEAVY[1]}")
    return answer


def _out_of_memory(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    memory = trial.prober.device.memory
    if not memory:
        raise Untested("the GPU's memory is unknown, and may be the host's own")
    widest = max(math.prod(node["output"]) for node in walk(load_network(MEMORY_PROBE).layers))
    # One tensor of twice the memory, in a batch that holds the samples three to one.
    answer = trial.measure(MEMORY_PROBE, 4 * math.ceil(2 * memory / (4 * widest) / 4))
    what = f"a step that needs {format_bytes(2 * memory)}"
    if answer["status"] == "out-of-memory":
        yield Finding(topic, "ok", f"{what} is reported as out-of-memory")
    else:
        yield Finding(topic, "fail", f"{what} gave {answer['status']}: {answer.get('reason')}")


def _copies(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    for transfer in transfers_of(_COPIED_BYTES):
        answer = trial.transfer(transfer)
        if answer["status"] == "unsupported":
            yield Finding(topic, "untested", f"{transfer.title}: {answer['reason']}")
        elif answer["status"] != "verified":
            yield finding_of_failure(topic, transfer.title, answer)
        else:
            rate = transfer.bytes / statistics.median(answer["step"]["samples_ms"]) / 1e6
            yield Finding(topic, "ok", f"{transfer.title}: arrived whole, at {rate:.3g} GB/s")


def _training(trial: Trial, topic: str) -> Iterator[Finding]:
    """The layers that have GPU kernels of their own, with the update and the feed from the host."""
    for network in TRAINING_PROBES:
        answer = trial.measure(network, step="forward-backward-update", feed="host")
        if answer["status"] == "verified":
            yield Finding(topic, "ok", f"{network.stem}: outputs, gradients and updates match")
        else:
            yield finding_of_failure(topic, network.stem, answer)


def _two_gpus(trial: Trial, topic: str) -> Iterator[Finding]:
    trial.require_gpu()
    if len(trial.prober.gpus) < 2:
        raise Untested(f"it needs two of {trial.prober.device.name}, and only one can be used")
    for network in TRAINING_PROBES:
        answer = trial.measure(network, _SMALL_BATCH, ranks=2, step="forward-backward-update")
        if answer["status"] == "verified":
            seen = f"{network.stem}: gradients and updates match on {answer['confirmed_uuid']}"
            yield Finding(topic, "ok", seen)
        else:
            yield finding_of_failure(topic, network.stem, answer)


def _verification(network: Path, batch: int, trial: Trial, topic: str) -> Iterator[Finding]:
    """On a GPU at the study's batch, since cuDNN's choice of kernel depends on it."""
    small = min(batch, _SMALL_BATCH)
    for size in dict.fromkeys([batch, small] if trial.prober.device.is_gpu else [small]):
        what = f"{network.stem} at batch {size}"
        try:
            answer = trial.measure(network, size)
        except Untested as reason:
            raise type(reason)(f"{what}: {reason}") from None
        if answer["status"] == "out-of-memory":
            yield Finding(topic, "untested", f"{what} does not fit")
            continue
        if answer["status"] == "verified":
            found = answer["verification"]
            errors = f"{found['logits_error']:.1e}, gradients by {found['gradient_error']:.1e}"
            yield Finding(topic, "ok", f"{what}: logits off by {errors}")
        else:
            yield finding_of_failure(topic, what, answer)
        return


CHECKS: dict[str, Check] = {
    "strict fp32": _strict_fp32,
    "timing": _timing,
    "copies": _copies,
    "identity": _identity,
    "training": _training,
    "precisions": precisions,
    "compiled": compiled_mode,
    "out of memory": _out_of_memory,
    "telemetry": _telemetry,
    "two GPUs": _two_gpus,
    "ceilings": ceilings,
    "layout": faster_options,
    "acceptance": acceptance,
}
