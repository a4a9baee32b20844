"""Running many small jobs in one worker process, which spares a framework's start-up for each."""

import json

from dlmarks.catalog.lookup import find_stack
from dlmarks.catalog.study import Timing
from dlmarks.hardware.cpu import detect_cpu
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.devices import cpu_device
from dlmarks.planning.plan import Case
from dlmarks.planning.stack_choice import choose_stack
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.reference_maker import reference_job
from dlmarks.provisioning.references import Reference
from dlmarks.runtimes.native import Native
from support import TESTS, machine

UPDATE = "forward-backward-update"
BRIEFLY = Timing(warmup_s=0, step_s=0.01, forward_s=0.01)


def cpu_stack(framework):
    return choose_stack(framework, cpu_device(machine()), lambda _: False)


def run_script(stack, script, job, cache=None):
    """Runs one of tests/in_image in the worker's place. `stack` may be the path of one."""
    stack = find_stack(stack) if isinstance(stack, str) else stack
    runtime = Native(Home.from_environment(), Progress())
    image = ImageStore(runtime, "", ()).ensure([stack])[stack.name]
    sources = {path.name: path.read_text() for path in TESTS.glob("in_image/*.py")}
    worker = Worker({**Worker.shipped().files, **sources, "__main__.py": sources[script]})
    outcome = run_job(runtime, image, worker, job, timeout_s=3600, cache=cache)
    assert outcome.answer["status"] == "verified", f"{outcome.answer}\n{outcome.output.text()}"
    return outcome.answer


def run_jobs(stack, jobs, cache=None):
    return run_script(stack, "many_jobs.py", jobs, cache)["answers"]


def references_of(networks):
    stack = cpu_stack("pytorch")
    jobs = {
        network.reference_name: reference_job(network, stack, detect_machine()) | {"threads": 1}
        for network in networks
    }
    answers = run_jobs(stack, jobs)
    assert all("reference" in answer for answer in answers.values()), answers
    return {
        n.reference_name: Reference(n.fingerprint(), **answers[n.reference_name]["reference"])
        for n in networks
    }


def job_for(stack, network, reference, batch=4, step=UPDATE, feed="resident", **extra):
    """By default the job only verifies."""
    device = cpu_device(machine())
    settings = extra.pop("precision", "fp32"), extra.pop("mode", "standard")
    case = Case(device, stack, network, batch, *settings, 1, step=step, feed=feed)
    job = measuring_job(case, reference, BRIEFLY, detect_cpu())
    return json.loads(json.dumps(job | {"task": "verify"} | extra))
