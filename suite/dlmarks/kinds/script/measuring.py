"""Running a user's script in an image, and reading its metrics."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dlmarks.errors import DlmarksError
from dlmarks.kinds.script.matching import OUTPUT_FILE
from dlmarks.kinds.script.metrics import SpooledOutput, read_metrics
from dlmarks.kinds.script.subject import Program
from dlmarks.launching.worker_process import (
    Answer,
    Outcome,
    diagnosis_of,
    run_job,
    unsupported,
    verdict_on_silence,
)
from dlmarks.planning.plan import Case
from dlmarks.processes import Output
from dlmarks.running.attempts import Attempts, Inherited
from dlmarks.runtimes.runtime import Image, Launch, Runtime
from dlmarks.worker.host import THREAD_VARIABLES
from dlmarks.worker.messages import Samples
from dlmarks.worker.tasks.script import ScriptJob

_CAN_RUN_THE_WORKER = "import ctypes, sys, zipimport; sys.exit(sys.version_info < (3, 6))"
_PROBE_TIMEOUT_S = 120


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    return attempts.watched(case, partial(_run_script, attempts, case, timeout_s))


def _run_script(attempts: Attempts, case: Case, timeout_s: float, stop: threading.Event) -> Outcome:
    runtime, image = attempts.provision.store.runtime, attempts.provision.image_of(case)
    program = case.network
    assert isinstance(program, Program)
    if program.script.offline and not runtime.cuts_network(image):
        reason = f"it runs only with the network off, which {runtime.name} cannot ensure here"
        return unsupported(reason)
    threads = case.threads or attempts.cpu.default_threads
    environment = {
        **dict.fromkeys((*THREAD_VARIABLES, "DLMARKS_THREADS"), str(threads)),
        "DLMARKS_DEVICE": "gpu" if case.device.is_gpu else "cpu",
        "DLMARKS_FRAMEWORK": case.stack.framework,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    first, *rest = program.command
    command = [runtime.python(image) if first == "python" else first, *rest]
    is_known = image.stack.survey or not image.stack.image
    python = runtime.python(image) if is_known else _python_in(runtime, image)
    with runtime.home.scratch() as scratch:
        with (scratch / OUTPUT_FILE).open("wb") as spool:
            output = SpooledOutput(spool) if program.script.metrics else Output()
            if python:
                cpus = attempts.cpu.allowed[: case.threads]
                answer = run_job(
                    *(runtime, image, attempts.worker),
                    ScriptJob(task="script", threads=threads, cpus=cpus, command=command),
                    timeout_s=timeout_s,
                    gpu_uuid=case.device.uuid,
                    stop=stop,
                    python=python,
                    environment=environment,
                    work=program.folder,
                    output=output,
                    who="script",
                ).answer
            else:
                launch = Launch(command, scratch, environment, case.device.uuid, program.folder)
                launch = replace(launch, timeout_s=timeout_s, stop=stop)
                answer = _timed_from_outside(runtime, image, launch, output, timeout_s)
        if "step" in answer and isinstance(output, SpooledOutput):
            try:
                answer["metrics"] = read_metrics(program.script.metrics, scratch, output.size)
            except ValueError as error:
                answer = {"status": "failed", "reason": str(error)}
    return Outcome(answer, output)


def _python_in(runtime: Runtime, image: Image) -> str | None:
    """An image of the user's own may have none that can run the worker."""
    for name in ("python3", "python"):
        with runtime.home.scratch() as scratch, suppress(DlmarksError):
            launch = Launch([name, "-c", _CAN_RUN_THE_WORKER], scratch, timeout_s=_PROBE_TIMEOUT_S)
            if runtime.run(image, runtime.prepared(launch), Output()).ok:
                return name
    return None


def _timed_from_outside(
    runtime: Runtime, image: Image, launch: Launch, output: Output, timeout_s: float
) -> Answer:
    launch = runtime.prepared(launch)
    started = time.time()
    ending = runtime.run(image, launch, output)
    ended = time.time()
    if not ending.ok:
        answer = verdict_on_silence(ending, "running", timeout_s, output, "script")
        return answer | diagnosis_of(output.text(), on_gpu=bool(launch.gpu_uuid))
    wall_ms = 1e3 * (ended - started)
    step = Samples(warmup_steps=0, steps_per_block=1, samples_ms=[wall_ms], window=(started, ended))
    return {"status": "unverified", "step": step, "extra_work": ["starting its container"]}
