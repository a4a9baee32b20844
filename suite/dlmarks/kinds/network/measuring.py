"""One process of a network: verified and timed, perhaps after a search for its settings."""

from pathlib import Path
from typing import cast

from dlmarks.catalog.study import Timing
from dlmarks.kinds.network.data_parallel import obstacle_to
from dlmarks.kinds.network.jobs import measuring_job, tolerance_for
from dlmarks.kinds.network.own_reference import measuring_job_of_model
from dlmarks.kinds.network.tuning import Search, with_settings
from dlmarks.launching.worker_process import Answer, Outcome, unsupported
from dlmarks.planning.plan import Case
from dlmarks.planning.settings import TUNED
from dlmarks.results.records import TIMED, Tuning
from dlmarks.running.attempts import Attempts, Inherited, Series, ceilings_group
from dlmarks.worker.messages import Json, MeasuringJob, drop_times

# A trial of settings has this share of a process's time, and times no inference.
_SHARE_FOR_A_TRIAL = 0.5


def measure(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    if case.mode == TUNED:
        return _tuned(attempts, case, timeout_s, inherited)
    return _with_ceilings(attempts, case, timeout_s, inherited.cache)


def _with_ceilings(attempts: Attempts, case: Case, timeout_s: float, cache: Path | None) -> Outcome:
    """They ride along with a case, which spares them a framework's start of their own."""
    group = ceilings_group(case, case.precision)
    wanted = case.ranks == 1 and group not in attempts.with_ceilings
    timing = attempts.provision.plan.timing
    outcome = verify_and_time(attempts, case, timing, timeout_s, cache, ceilings=wanted)
    if "ceilings" in outcome.answer:
        attempts.with_ceilings.add(group)
    return outcome


def _tuned(attempts: Attempts, case: Case, timeout_s: float, inherited: Inherited) -> Outcome:
    """The trials' own times are not used, since the winner's is likely a lucky one."""
    series, timing, cache = Series(timeout_s), attempts.provision.plan.timing, inherited.cache
    earlier = (r.tuning.chosen for r in inherited.records if r.tuning and r.status in TIMED)
    tuning = Tuning(chosen=next(earlier, None))
    if not tuning.chosen:
        budgets = {"step_s": _SHARE_FOR_A_TRIAL * timing.step_s, "forward_s": 0}
        brief = timing.model_copy(update=budgets)

        def try_out(trial: Case) -> Answer:
            outcome = verify_and_time(attempts, trial, brief, series.left_s, cache)
            return series.keep(f"{trial.describe()} {dict(trial.options) or ''}", outcome)

        search = Search(case, try_out)
        tuning = search.run()
        if not tuning.chosen:
            drop_times(first := search.first_answer)
            status = first["status"].replace("unverified", "mismatch")
            return Outcome(first | {"status": status, "tuning": tuning}, series.log)
    chosen = with_settings(case, tuning.chosen)
    answer = series.keep("timed", _with_ceilings(attempts, chosen, series.left_s, cache))
    return Outcome(answer | {"tuning": tuning}, series.log)


def verify_and_time(
    attempts: Attempts,
    case: Case,
    timing: Timing,
    timeout_s: float,
    cache: Path | None = None,
    *,
    ceilings: bool = False,
    task: Json | None = None,
    data: Path | None = None,
) -> Outcome:
    """With `task`, the keys of another task that also begins by verifying, and may read `data`."""
    reference = attempts.references.get(case.graph.reference_name) if case.graph else None
    if reason := obstacle_to(case, reference):
        return unsupported(reason)
    if reference:
        job = measuring_job(case, reference, timing, attempts.cpu)
    elif isinstance(made := measuring_job_of_model(attempts, case, timing, timeout_s), Outcome):
        return made
    else:
        job = made
    job["ceilings"], job["time_mismatches"] = ceilings, attempts.time_mismatches
    had_cache = bool(cache and cache.is_dir() and any(cache.iterdir()))
    outcome = attempts.in_worker(case, job | cast(MeasuringJob, task or {}), timeout_s, cache, data)
    if case.mode == "compiled":
        outcome.answer["had_cache"] = had_cache
    if reference and (errors := outcome.answer.get("verification")):
        errors |= _limits_beside(errors, case)
    return outcome


def _limits_beside(errors: Json, case: Case) -> Json:
    limits = tolerance_for(case)
    has_update = "update_error" in errors or "statistics_error" in errors
    has_last = "last_gradient_error" in errors
    return {
        "logits_tolerance": limits.logits,
        "gradient_tolerance": limits.gradients if "gradient_error" in errors else None,
        "update_tolerance": limits.update if has_update else None,
        "last_gradient_tolerance": limits.last_gradients if has_last else None,
    }
