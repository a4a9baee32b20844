"""Running a user's script in an image, and reading its metrics."""

import threading
import time
from typing import Any

from dlmarks.catalog.subjects import Program
from dlmarks.diagnosis import diagnose
from dlmarks.hardware.cpu import Cpu
from dlmarks.planning.plan import Case
from dlmarks.processes import Output
from dlmarks.running.worker_process import Outcome, verdict_on_silence
from dlmarks.runtimes.runtime import Image, Launch, Runtime
from dlmarks.worker.host import THREAD_VARIABLES


def run_script(
    runtime: Runtime, image: Image, case: Case, cpu: Cpu, timeout_s: float, stop: threading.Event
) -> Outcome:
    program, output = case.network, Output()
    assert isinstance(program, Program)
    if program.script.offline and not runtime.cuts_network(image):
        reason = f"it runs only with the network off, which {runtime.name} cannot ensure here"
        return Outcome({"status": "unsupported", "reason": reason}, output)
    threads = str(case.threads or cpu.default_threads)
    environment = {
        **dict.fromkeys((*THREAD_VARIABLES, "DLMARKS_THREADS"), threads),
        "DLMARKS_DEVICE": "gpu" if case.device.is_gpu else "cpu",
        "DLMARKS_FRAMEWORK": case.stack.framework,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with runtime.home.scratch() as scratch:
        command = _command(program, runtime, image, cpu.allowed[: case.threads])
        launch = Launch(
            command, scratch, environment, case.device.uuid, program.folder, timeout_s, stop
        )
        launch = runtime.prepared(launch)
        started = time.time()
        ending = runtime.run(image, launch, output)
        ended = time.time()
    if not ending.ok:
        answer = verdict_on_silence(ending, "running", timeout_s, output, "script")
        fault = diagnose(output.text(), on_gpu=case.device.is_gpu)
        return Outcome(answer | ({"cause": fault.cause, "fix": fault.fix} if fault else {}), output)
    try:
        metrics = _metrics(program, output.text())
    except ValueError as error:
        return Outcome({"status": "failed", "reason": str(error)}, output)
    whole_run = {"samples_ms": [1e3 * (ended - started)], "window": (started, ended)}
    step = {"warmup_steps": 0, "steps_per_block": 1, **whole_run}
    return Outcome({"status": "unverified", "step": step, "metrics": metrics}, output)


def _command(program: Program, runtime: Runtime, image: Image, cpus: tuple[int, ...]) -> list[str]:
    first, *rest = program.command
    if image.stack.image:  # nothing is known of what it holds, not even taskset
        return [first, *rest]
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus))]
    return [*pinned, runtime.python(image) if first == "python" else first, *rest]


def _metrics(program: Program, text: str) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for metric in program.script.metrics:
        values = dict(metric.read(text))
        if not values:
            raise ValueError(f"its output has nothing for the metric '{metric.name}'")
        found |= {name: {"value": value, "unit": metric.unit} for name, value in values.items()}
    return [{"name": name, **entry} for name, entry in found.items()]
