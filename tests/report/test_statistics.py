"""Properties of the estimates, and seeded simulations of what the intervals promise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dlmarks.estimates import Estimate, geometric_mean, processes_needed, ratio
from dlmarks.report.analysis.comparison import compare_sources
from dlmarks.report.cells.cell import Cell, Setting, Software, Source, Workload

TRIALS = 20_000
DRIFT_TRIALS = 1500
times = st.floats(1e-3, 1e6)
samples = st.lists(times, min_size=2, max_size=8)
estimates = samples.map(Estimate.of_processes)


@given(samples, st.floats(1e-3, 1e3))
def test_the_unit_does_not_matter(medians, scale):
    one, other = (Estimate.of_processes([k * m for m in medians]) for k in (1, scale))
    assert other.value == pytest.approx(scale * one.value)
    assert other.factor == pytest.approx(one.factor)
    assert one.low <= one.value <= one.high


@given(estimates, estimates)
def test_swapping_the_sides_inverts_a_ratio(a, b):
    assert ratio(a, b).value * ratio(b, a).value == pytest.approx(1)
    assert ratio(a, b).low * ratio(b, a).high == pytest.approx(1)


@given(st.lists(st.tuples(estimates, estimates), min_size=1, max_size=5))
def test_the_mean_of_ratios_is_the_ratio_of_means(pairs):
    one = geometric_mean([ratio(a, b) for a, b in pairs])
    other = ratio(*map(geometric_mean, zip(*pairs, strict=True)))
    assert (one.value, one.factor) == pytest.approx((other.value, other.factor))


@given(estimates, times)
def test_a_side_with_no_interval_leaves_the_result_with_none(known, bare):
    assert ratio(known, Estimate(bare)).low is None
    assert geometric_mean([known, Estimate(bare)]).high is None


def test_a_ratio_has_welchs_interval():
    a, b = [10, 11, 13], [20, 20.5, 19, 21]
    expected = stats.ttest_ind(np.log(a), np.log(b), equal_var=False).confidence_interval()
    found = ratio(Estimate.of_processes(a), Estimate.of_processes(b))
    assert (found.low, found.high) == pytest.approx(np.exp(expected))


def simulated(seed, trials, noises):
    """For each trial, one estimate for each noise level: three processes around a truth of 1."""
    logs = np.random.default_rng(seed).normal(size=(trials, len(noises), 3))
    medians = np.exp(logs * np.array(noises)[:, None]).tolist()
    return [list(map(Estimate.of_processes, trial)) for trial in medians]


@pytest.mark.parametrize(
    "noises", [[0.02] * 6, [0.01, 0.02, 0.05, 0.01, 0.03, 0.08]], ids=["even", "uneven"]
)
def test_intervals_cover_the_truth(noises):
    trials = simulated(1, TRIALS, noises)
    kinds = {
        "cell": lambda cells: cells[0],
        "mean": lambda cells: geometric_mean(cells[:3]),
        "ratio": lambda cells: ratio(cells[0], cells[4]),
        "speedup": lambda cells: geometric_mean(list(map(ratio, cells[:3], cells[3:]))),
    }
    coverage = {
        name: sum(e.low <= 1 <= e.high for e in map(make, trials)) / TRIALS
        for name, make in kinds.items()
    }
    print(coverage)
    assert all(0.93 <= share <= 0.98 for share in coverage.values()), coverage


def staged(random, noise, most):
    """An estimate from a pilot of three and the processes that it calls for, and their times."""
    medians = np.exp(noise * random.normal(size=most)).tolist()
    taken = medians[: processes_needed(medians[:3], 0.02)]
    return Estimate.of_two_stages(taken, 3).aimed_at(2), taken, medians


def covering(estimates):
    return np.mean([estimate.low <= 1 <= estimate.high for estimate in estimates]).round(3)


@pytest.mark.parametrize(("noise", "most"), [(0.005, 50), (0.01, 50), (0.02, 50), (0.05, 10)])
def test_intervals_cover_the_truth_when_a_pilot_chooses_the_processes(noise, most):
    random = np.random.default_rng(3)
    cells, taken, _ = zip(*(staged(random, noise, most) for _ in range(TRIALS)), strict=True)
    threes = [geometric_mean(cells[at : at + 3]) for at in range(0, TRIALS - 2, 3)]
    coverage = [
        covering(cells),
        covering(map(ratio, cells[::2], cells[1::2])),
        covering(threes),
        covering(map(ratio, threes[::2], threes[1::2])),
    ]
    met = np.mean([cell.factor <= 1.02 for cell in cells])
    print(noise, most, coverage, "met", met, "processes", np.mean(list(map(len, taken))))
    assert min(coverage) >= 0.945


def test_intervals_that_met_a_target_add_as_squares_even_beside_others():
    met = Estimate.of_interval(1, 1 / 1.015, 1.015, 20).aimed_at(2)
    missed = Estimate.of_interval(1, 1 / 1.04, 1.04, 3).aimed_at(2)
    assert (met.is_staged, missed.is_staged) == (True, False)
    expected = np.hypot(np.log(1.015), np.log(1.04))
    assert np.log(ratio(met.scaled(3), missed).factor) == pytest.approx(expected)


def test_a_mean_has_students_interval_on_each_rounds_mean():
    cells = [[10, 11, 13], [200, 230, 250], [5, 4.9, 5.6]]
    expected = stats.ttest_1samp(np.log(cells).mean(axis=0), 0).confidence_interval()
    found = geometric_mean(list(map(Estimate.of_processes, cells)))
    assert (found.low, found.high) == pytest.approx(np.exp(expected))


def test_cells_whose_rounds_are_unknown_are_taken_to_err_as_one():
    cells = [Estimate.of_interval(ms, ms / 1.04, ms * 1.04, 3) for ms in range(1, 13)]
    assert geometric_mean(cells).factor == pytest.approx(1.04)


def test_stopping_once_it_looks_narrow_would_not_cover_the_truth():
    def impatient(medians):
        found = (Estimate.of_processes(medians[:n]) for n in range(3, len(medians) + 1))
        return next((e for e in found if e.factor <= 1.02), Estimate.of_processes(medians))

    random = np.random.default_rng(3)
    trials = [staged(random, 0.02, 50) for _ in range(TRIALS)]
    coverage = covering(impatient(medians) for *_, medians in trials)
    print(coverage)
    assert coverage < 0.93


@given(st.lists(st.floats(1, 1.2), min_size=3, max_size=3), st.floats(0.005, 0.1))
def test_the_processes_needed_are_the_fewest_that_meet_the_target(pilot, target):
    needed = processes_needed(pilot, target)

    def factor(processes):
        return Estimate.of_processes(pilot).factor ** ((3 / processes) ** 0.5)

    assert factor(needed) <= 1 + target + 1e-12
    assert needed == 3 or factor(needed - 1) > 1 + target - 1e-12


def run(estimates):
    setting, software = Setting("p100"), Software("jax")
    cells = (
        Cell(setting, software, Workload("net", batch), "verified", ms=estimate)
        for batch, estimate in enumerate(estimates)
    )
    return Source("run", list(cells))


@pytest.mark.parametrize("has_target", [False, True], ids=["three rounds", "with a target"])
@pytest.mark.parametrize("drift", [0, 0.01, 0.03])
def test_intervals_hold_when_the_machine_drifts_between_rounds(drift, has_target):
    random = np.random.default_rng(4)

    def twelve_cases():
        logs = 0.01 * random.normal(size=(12, 50)) + drift * random.normal(size=50)
        cases = np.exp(logs).tolist()
        if not has_target:
            return [Estimate.of_processes(medians[:3]) for medians in cases]
        taken = (medians[: processes_needed(medians[:3], 0.02)] for medians in cases)
        return [Estimate.of_two_stages(medians, 3).aimed_at(2) for medians in taken]

    trials = [(twelve_cases(), twelve_cases()) for _ in range(DRIFT_TRIALS)]
    compared = [compare_sources(run(old), run(new)) for old, new in trials]
    runs = [cases for trial in trials for cases in trial]
    coverage = {
        "overall": covering(comparison.overall for comparison in compared),
        "mean of three": covering(geometric_mean(cases[:3]) for cases in runs),
        "mean of twelve": covering(map(geometric_mean, runs)),
        "speedup": covering(geometric_mean(list(map(ratio, a[:3], b[:3]))) for a, b in trials),
        "lead": covering(ratio(*cases[:2]) for cases in runs),
    }
    alarms = np.mean([comparison.is_regression for comparison in compared])
    print(drift, has_target, coverage, "alarms", alarms)
    assert min(coverage.values()) >= 0.93
    assert alarms <= 0.05


def alarm_rate(noise, slowdown, trials):
    alarms = 0
    for cases in simulated(2, trials, [noise] * 24):
        cases[-1] = ratio(cases[-1], Estimate(1 / slowdown, 0, 1))
        alarms += compare_sources(run(cases[:12]), run(cases[12:])).is_regression
    print(noise, slowdown, alarms / trials)
    return alarms / trials


@pytest.mark.parametrize(("noise", "trials"), [(0.02, TRIALS), (0.05, 2000)])
def test_equal_runs_seldom_raise_an_alarm(noise, trials):
    assert alarm_rate(noise, 1, trials) <= 0.05


def test_one_case_15_percent_slower_is_found():
    assert alarm_rate(0.02, 1.15, TRIALS) >= 0.90
