"""The GPU paths of `dlmarks accept`: rehearsed without a GPU, and tried on one by `test-gpu`."""

from collections.abc import Iterator

from dlmarks.checks.findings import Finding, Level
from dlmarks.checks.rehearsal import rehearse
from dlmarks.checks.trial import OutOfTime, Trial, Untested
from dlmarks.hardware.machine import detect_machine
from dlmarks.health.examining.equipment import (
    checked_plan,
    health_job,
    is_able,
    request_for,
    training_case,
)
from dlmarks.health.examining.loads import Loads
from dlmarks.health.examining.node import examine
from dlmarks.health.examining.schedule import put_under_load
from dlmarks.health.judging.observations import Outcome
from dlmarks.health.judging.verdicts import assess, worst
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.program import program_version
from dlmarks.provisioning.provisioner import Provisioner
from dlmarks.results.health import Options, Order
from dlmarks.results.health_folder import HealthRun
from dlmarks.results.records import now

_REHEARSAL_S = 1800
_BRIEF_MINUTES = 0.5
# For those minutes, and for the framework's five starts.
_NEEDED_S = 120
_LEVELS: dict[Outcome | None, Level] = {
    "PASS": "ok",
    "WARN": "warn",
    "FAIL": "fail",
    "NOT RUN": "fail",
    None: "untested",
}


def rehearse_loads(
    provisioner: Provisioner, options: Options, driver: str | None
) -> tuple[dict[str, str], list[Finding]]:
    machine = provisioner.machine
    request = request_for(options, [options.gpu or ""], driver)
    provision = provisioner.provide(checked_plan(request, machine))
    (case,), runtime = provision.plan.cases, provision.store.runtime
    job = health_job("burn", case, machine.cpu, 0) | {"load": "load_rehearsal"}
    with runtime.progress.task("Rehearsing the loads"):
        image = provision.images[case.stack.name]
        outcome = run_job(runtime, image, Worker.shipped(), job, timeout_s=_REHEARSAL_S)
    if "health" not in outcome.answer:
        seen = f"the loads cannot be rehearsed: {outcome.answer['reason']}"
        raise outcome.output.failure(seen, runtime.home.log("rehearse-loads"))
    findings = [
        Finding(part, "ok" if is_fine else "fail", seen)
        for part, (is_fine, seen) in outcome.answer["health"].items()
    ]
    for step in rehearse(provision, machine.cpu):
        seen = step.reason or f"{step.subject} reached the stage `{step.reached}`"
        findings.append(
            Finding("training", "ok" if step.ok else "fail", seen, step.fix, step.cause)
        )
    return {
        "GPU": f"{case.device.name}, driver {case.device.driver}",
        "stack": image.stack.name,
    }, findings


def acceptance(trial: Trial, topic: str) -> Iterator[Finding]:
    """A brief `dlmarks accept`. On a GPU that is known to be good, a FAIL is dlmarks' own fault."""
    trial.require_gpu()
    prober, stack = trial.prober, trial.prober.image.stack
    if not is_able(stack):
        raise Untested("the loads of `dlmarks accept` run in PyTorch 2")
    if trial.seconds_left() < _NEEDED_S:
        raise OutOfTime("the time ran out")
    machine = detect_machine()
    options = Options(minutes=_BRIEF_MINUTES, gpu=prober.device.model, patience_s=60)
    setups = {prober.device.model or "": (training_case(prober.device, stack), prober.image)}
    loads = Loads(
        machine.host, machine.cpu, prober.runtime, setups, lambda *_: None, prober.timeout_s
    )
    *_, record = examine(machine, options, lambda node: put_under_load(node, loads, options))
    trial.answers.append({"status": "verified", "health": record.model_dump(mode="json")})
    order = Order(created=now(), command="", version=program_version(), options=options)
    findings = assess([HealthRun("", order, [record])], order.standard).findings
    for check in options.checks:
        own = [found for found in findings if found.measure.check == check]
        outcome = worst(found.outcome for found in own)
        shown = [found for found in own if found.outcome == outcome]
        firsts = {found.measure.key: found for found in reversed(shown)}
        seen = "; ".join(f"{v.subject.name} {v.reason}" for v in reversed(firsts.values()))
        fix = next((found.advice for found in shown), None)
        yield Finding(topic, _LEVELS[outcome], f"{check}: {seen or 'it needs two GPUs'}", fix)
