"""What the worker finds out about a model before it is timed, in the image that will time it."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, cast

from dlmarks.catalog.study import Timing
from dlmarks.catalog.tolerances import tolerance_of_layers
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256, write_atomically
from dlmarks.launching.jobs import BRIEF, model_job
from dlmarks.launching.worker_process import Answer, Outcome, failure_by, run_job
from dlmarks.planning.plan import Case
from dlmarks.provisioning.hub import ensure_configuration
from dlmarks.running.attempts import Attempts
from dlmarks.worker.messages import MeasuringJob, ModelJob

# A survey takes no more samples than this, so one serves all larger batches.
_SURVEYED_BATCH = 4


def measuring_job_of_model(
    attempts: Attempts, case: Case, timing: Timing, timeout_s: float
) -> MeasuringJob | Outcome:
    """Or the failure that has already settled the case."""
    assert case.model
    try:
        ensure_configuration(case.model, attempts.provision.store.runtime.progress)
    except DlmarksError as error:
        return Outcome(failure_by(error))
    job = model_job("measure", case, timing, attempts.cpu)
    found = survey_of(attempts, case, timeout_s)
    if survey := found.answer.get("survey"):
        step = "forward" if case.step == "forward" else "forward-backward"
        in_float64 = _on_the_cpu("own_reference", "fp64", replace(case, step=step), attempts)
        job["survey"] = in_float64["survey"] = survey
        job["network"]["layers"] = survey["layers"]
        least = tolerance_of_layers(case.precision, survey["layers"], on_gpu=case.device.is_gpu)
        in_float64["limits_for"] = {
            "precision": case.precision,
            "device": job["device"],
            "ranks": case.ranks,
            "least_limits": asdict(least),
        }
        found = _found(attempts, case, in_float64, timeout_s)
    elif not case.device.is_gpu:
        return found
    expected = found.answer.get("reference") or {"obstacle": _obstacle(found.answer, bool(survey))}
    return cast(MeasuringJob, {**job, "expected": expected})


def survey_of(attempts: Attempts, case: Case, timeout_s: float) -> Outcome:
    batch = min(max(case.batch // case.ranks, 1), _SURVEYED_BATCH)
    plain = replace(case, batch=batch, ranks=1, step="forward")
    return _found(attempts, case, _on_the_cpu("survey", "fp32", plain, attempts), timeout_s)


def _obstacle(failure: Answer, runs_in_fp32: bool) -> str:
    if failure["status"] == "out-of-memory":
        return f"it is too large for this host in float64: {failure['reason']}"
    if failure["status"] == "timeout":
        return f"its reference is too slow for this host: {failure['reason']}"
    if failure["status"] == "unsupported":
        return str(failure["reason"])
    return f"it does not run {'in float64' if runs_in_fp32 else 'on the CPU'}: {failure['reason']}"


def _on_the_cpu(task: str, precision: str, case: Case, attempts: Attempts) -> ModelJob:
    """One rank's share, in one process with every core."""
    plain = replace(case, mode="standard", feed="resident", options={}, threads=None)
    alone = replace(plain, batch=case.batch // case.ranks, ranks=1, nodes=1)
    job = model_job(task, replace(alone, precision=precision), BRIEF, attempts.cpu)
    return job | {"device": "cpu", "capability": [], "shares_host_memory": False}


def _found(attempts: Attempts, case: Case, job: ModelJob, timeout_s: float) -> Outcome:
    """Once in a run. It outlasts the run only where nothing in the image can change unseen."""
    runtime, image = attempts.provision.store.runtime, attempts.provision.image_of(case)
    work: dict[str, Any] = {k: v for k, v in job.items() if k not in ("threads", "cpus")}
    key = json_sha256([work, image.fingerprint or image.reference, attempts.worker.hash])
    if key in attempts.found_of_models:
        return attempts.found_of_models[key]
    path = runtime.home.root / "references" / f"{key}.json"
    with suppress(OSError, ValueError):
        return Outcome(json.loads(path.read_bytes()))
    outcome = run_job(runtime, image, attempts.worker, job, timeout_s=timeout_s)
    attempts.found_of_models[key] = outcome
    if outcome.answer["status"] == "verified" and image.fingerprint:
        write_atomically(path, json.dumps(outcome.answer))
    return outcome
