"""Guessing how long cases take, before any has run: for a plan, a progress bar and a time limit."""

import math
from collections.abc import Callable, Sequence

from dlmarks.catalog.gpu_names import gpu_named
from dlmarks.catalog.graph import Network
from dlmarks.catalog.study import Timing
from dlmarks.dimensions import TRAINING_STEPS
from dlmarks.hardware.cpu import Cpu
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.settings import TUNED
from dlmarks.running.second_stage import MOST_PROCESSES
from dlmarks.worker.timing import MIN_BLOCKS, MIN_WARMUP_STEPS

# The CPU's figures are round ones from runs on two cores. The GPU's were never measured.
_START_S = 6
_GPU_START_S = 6
# Drawing, placing and checking the weights, and one step's passes over them on a CPU.
_SETUP_S_A_PARAMETER, _STEP_S_A_PARAMETER = 4e-8, 1e-9
_MACS_A_THREAD_S = 4e10
# Each doubling of the threads gives 1.75 times the speed.
_THREAD_SCALING = 0.8
_SHARE_OF_FP32_PEAK, _SHARE_OF_TENSOR_PEAK = 0.5, 0.3
_TFLOPS_OF_AN_UNKNOWN_GPU = 10
# A model is counted only when it runs, so till then it is taken to be like ResNet-50.
_MACS_OF_A_MODEL, _PARAMETERS_OF_A_MODEL = 4e9, 25e6
_PASSES_IN_TRAINING = 3
# For the first step, dropout and the update, and then for inference.
_STEPS_TO_VERIFY, _PASSES_TO_VERIFY = 3, 2
_SAMPLES_OF_A_REFERENCE = 4
# What each step on real data costs in loading and launching.
_FED_STEP_S = 0.01
# Later processes find the first one's code in its cache.
_COMPILING_S = 60
_TRIALS_OF_TUNING, _TRIES_OF_A_SEARCH = 6, 8
_NO_TIMING = Timing(warmup_s=0, step_s=1e-3, forward_s=1e-3)


# The number of processes that a case of a resumed run still needs.
Lacking = Callable[[Case], int]


def measuring_seconds(plan: Plan, cases: Sequence[Case], lacking: Lacking | None = None) -> float:
    """Of all their processes."""
    timing, total_s, narrowed_s = plan.timing, 0.0, []
    for case in cases:
        whole = plan.processes_of(case)
        count = lacking(case) if lacking else whole
        each_s = guessed_seconds(case, timing)
        if case.traits.is_users_own or not (count and each_s):
            continue
        first_s = each_s + (_searching_seconds(case, timing) if count == whole else 0)
        # A case that times out gets no further process.
        is_cut = first_s > timing.timeout_s
        own_s = timing.timeout_s if is_cut else first_s + (count - 1) * each_s
        total_s += own_s
        if timing.target_percent and case.aims_at_target:
            narrowed_s.append((own_s, each_s))
    return total_s + _narrowing_seconds(narrowed_s, timing)


def _narrowing_seconds(cases: Sequence[tuple[float, float]], timing: Timing) -> float:
    """The noise decides between none and the whole budget, so this is their geometric middle."""
    least_s = sum(first_processes_s for first_processes_s, _ in cases)
    most_s = min(timing.case_budget_s * len(cases), MOST_PROCESSES * sum(s for _, s in cases))
    return math.sqrt(least_s * max(most_s, least_s)) - least_s


def _searching_seconds(case: Case, timing: Timing) -> float:
    """What only a case's first process does."""
    is_compiled = case.mode != "standard" and not case.stack.family.always_compiles
    tries = _TRIES_OF_A_SEARCH - 1 if case.traits.is_search else 0
    tries += _TRIALS_OF_TUNING if case.mode == TUNED else 0
    return is_compiled * _COMPILING_S + tries * guessed_seconds(case, timing)


def guessed_seconds(case: Case, timing: Timing) -> float:
    """Of one process."""
    if case.traits.needs_gpu and not case.device.is_gpu:
        return 0
    start_s = _START_S + case.device.is_gpu * _GPU_START_S
    if not case.traits.has_batch:
        return start_s + timing.warmup_s + timing.step_s
    timing = _NO_TIMING if case.traits.is_search else timing
    parameters = case.facts.parameters or _PARAMETERS_OF_A_MODEL
    forward_s = _forward_seconds(case, parameters)
    trains = case.step in TRAINING_STEPS
    step_s = forward_s * (_PASSES_IN_TRAINING if trains else 1)
    seconds = start_s + parameters * _SETUP_S_A_PARAMETER + _PASSES_TO_VERIFY * forward_s
    seconds += _timer_seconds(step_s, timing.warmup_s, timing.step_s)
    if not trains:
        return seconds
    seconds += _STEPS_TO_VERIFY * step_s
    if case.network.dataset:
        return seconds + (case.training_steps or 0) * (_FED_STEP_S + 2 * step_s)
    return seconds + _timer_seconds(forward_s, timing.warmup_s / 4, timing.forward_s)


def reference_seconds(network: Network, cpu: Cpu) -> float:
    """A few samples in float64, which is half as fast."""
    passes = 2 * _SAMPLES_OF_A_REFERENCE * _PASSES_IN_TRAINING
    computing_s = passes * network.macs / _cpu_macs_a_second(cpu.default_threads)
    return _START_S + 2 * network.parameters * _SETUP_S_A_PARAMETER + computing_s


def _timer_seconds(step_s: float, warmup_s: float, budget_s: float) -> float:
    """As the worker's timer goes about it."""
    is_slow = step_s >= max(warmup_s, budget_s / MIN_BLOCKS)
    warming_s = 0 if is_slow else max(warmup_s, MIN_WARMUP_STEPS * step_s)
    return warming_s + max(MIN_BLOCKS * step_s, budget_s + step_s / 2)


def _forward_seconds(case: Case, parameters: float) -> float:
    macs = (case.facts.macs or _MACS_OF_A_MODEL) * case.batch / case.ranks
    if case.device.is_gpu:
        return macs / _gpu_macs_a_second(case.device, case.precision)
    return macs / _cpu_macs_a_second(case.threads or 1) + parameters * _STEP_S_A_PARAMETER


def _cpu_macs_a_second(threads: int) -> float:
    return _MACS_A_THREAD_S * math.pow(threads, _THREAD_SCALING)


def _gpu_macs_a_second(device: Device, precision: str) -> float:
    fp32, tensor = device.peak_tflops, device.tensor_tflops
    if not fp32 and (named := gpu_named(device.name)):
        sheets = named.entry.models.values()
        fp32 = min(filter(None, (sheet.fp32 for sheet in sheets)), default=None)
        tensor = min(filter(None, (sheet.tensor for sheet in sheets)), default=None)
    tflops = _SHARE_OF_FP32_PEAK * (fp32 or _TFLOPS_OF_AN_UNKNOWN_GPU)
    if tensor and precision in ("bf16", "fp16"):
        tflops = max(tflops, _SHARE_OF_TENSOR_PEAK * tensor)
    return tflops * 1e12 / 2
