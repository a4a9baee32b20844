"""Running a user's script in an image, and reading its metrics."""

import threading
import time
from functools import partial

from dlmarks.hardware.cpu import Cpu
from dlmarks.kinds.script.subject import Program
from dlmarks.launching.worker_process import Outcome, diagnosis_of, unsupported, verdict_on_silence
from dlmarks.planning.plan import Case
from dlmarks.processes import Output
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.runtimes.runtime import Image, Launch, Runtime
from dlmarks.worker.host import THREAD_VARIABLES
from dlmarks.worker.messages import Metric, Samples


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    place = (attempts.provision.store.runtime, attempts.provision.images[case.stack.name])
    return attempts.watched(case, partial(run_script, *place, case, attempts.cpu, timeout_s))


def run_script(
    runtime: Runtime, image: Image, case: Case, cpu: Cpu, timeout_s: float, stop: threading.Event
) -> Outcome:
    program, output = case.network, Output()
    assert isinstance(program, Program)
    if program.script.offline and not runtime.cuts_network(image):
        reason = f"it runs only with the network off, which {runtime.name} cannot ensure here"
        return unsupported(reason)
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
        return Outcome(answer | diagnosis_of(output.text(), on_gpu=case.device.is_gpu), output)
    try:
        metrics = _metrics(program, output.text())
    except ValueError as error:
        return Outcome({"status": "failed", "reason": str(error)}, output)
    wall_ms = 1e3 * (ended - started)
    step = Samples(warmup_steps=0, steps_per_block=1, samples_ms=[wall_ms], window=(started, ended))
    return Outcome({"status": "unverified", "step": step, "metrics": metrics}, output)


def _command(program: Program, runtime: Runtime, image: Image, cpus: tuple[int, ...]) -> list[str]:
    first, *rest = program.command
    if image.stack.image:  # nothing is known of what it holds, not even taskset
        return [first, *rest]
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus))]
    return [*pinned, runtime.python(image) if first == "python" else first, *rest]


def _metrics(program: Program, text: str) -> list[Metric]:
    found: dict[str, Metric] = {}
    for metric in program.script.metrics:
        values = dict(metric.read(text))
        if not values:
            raise ValueError(f"its output has nothing for the metric '{metric.name}'")
        found |= {name: Metric(name=name, value=v, unit=metric.unit) for name, v in values.items()}
    return list(found.values())
