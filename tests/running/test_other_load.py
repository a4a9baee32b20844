"""Other processes on a case's cores: measured, flagged, and a reason to time it again."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from dlmarks.cli.main import invoke
from dlmarks.hardware.machine import detect_machine
from dlmarks.launching.worker_process import Outcome
from dlmarks.results.records import OtherLoad
from dlmarks.running.attempts import Attempts
from dlmarks.worker.other_load import Counters, LoadMeter, others_seconds
from support import DATA, cells_of, dlmarks, run


@pytest.mark.parametrize(
    ("spent", "cpus", "on_gpu", "expected"),
    [
        (Counters(wall=4, busy=8, not_busy=0, own=5, waited=0), 2, False, 3),
        (Counters(wall=4, busy=8, not_busy=0, own=8.02, waited=0), 2, False, 0),
        # A hypervisor took a quarter, and the samples of busy time ran high.
        (Counters(wall=4, busy=7, not_busy=2, own=6, waited=0), 2, False, 0),
        # A sandbox that counts nothing.
        (Counters(wall=4, busy=0, not_busy=0, own=4, waited=0), 2, False, 0),
        # Thirty cores of others beside a GPU's case, which never waits for one; and then it does.
        (Counters(wall=4, busy=124, not_busy=132, own=4, waited=0), 64, True, 0),
        (Counters(wall=4, busy=256, not_busy=0, own=2, waited=2), 64, True, 2),
        # Its own threads wait for each other.
        (Counters(wall=4, busy=8, not_busy=0, own=8, waited=6), 2, True, 0),
    ],
)
def test_only_what_others_take_from_the_case_counts(spent, cpus, on_gpu, expected):
    assert others_seconds(spent, cpus, on_gpu) == expected


@pytest.mark.parametrize(
    ("cpu_s", "wall_s", "cores", "expected"),
    [(2, 4, 128, True), (0.8, 4, 1, True), (0.4, 4, 2, False), (0.05, 0.1, 1, False)],
)
def test_one_busy_process_disturbs_and_background_noise_does_not(cpu_s, wall_s, cores, expected):
    assert OtherLoad(cpu_s=cpu_s, wall_s=wall_s, cores=cores).is_disturbing == expected


def study(folder, **timing):
    workloads = [{"network": str(DATA / "tiny.yaml"), "batches": [8]}]
    brief = {"processes": 1, "warmup_s": 0, "step_s": 2, "forward_s": 0.01}
    (folder / "s.yaml").write_text(json.dumps({"workloads": workloads, "timing": brief | timing}))
    return ("--gpu", "cpu", "--study", folder / "s.yaml")


@contextmanager
def busy_loop(cpu):
    command = ["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def orphaned_loop(cpu):
    """Its shell ends at once, so it is no descendant of this process."""
    orphan = f"taskset -c {cpu} timeout 60 sh -c 'while :; do :; done' >&- 2>&- & echo $!"
    loop = int(run(["sh", "-c", orphan]).stdout)
    try:
        yield
    finally:
        os.kill(loop, signal.SIGTERM)


def loads(folder):
    records = (json.loads(path.read_text()) for path in folder.glob("cases/*/*.json"))
    return [OtherLoad(**record["step"]["other_load"]) for record in records]


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.alone
def test_a_busy_loop_on_its_core_flags_a_case_in_every_runtime(runtime, tmp_path):
    options = (*study(tmp_path), "--runtime", runtime.name, "--framework", "jax", "--threads", 1)
    with busy_loop(min(os.sched_getaffinity(0))):
        done = dlmarks("run", *options, "--out", tmp_path / "run")
    assert "busy" in cells_of(tmp_path / "run")[0]["flags"]
    assert "other processes were using its CPU cores" in done.stdout


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.alone
def test_its_own_ranks_do_not_flag_a_case(tmp_path):
    options = (*study(tmp_path), "--runtime", "native", "--framework", "pytorch", "--threads", 1)
    dlmarks("run", *options, "--ranks", 2, "--out", tmp_path / "run")
    (load,) = loads(tmp_path / "run")
    assert not load.is_disturbing


@pytest.mark.system
@pytest.mark.alone
def test_neither_a_child_nor_a_loop_on_another_core_counts():
    first, *rest = detect_machine().cpu.allowed[: detect_machine().cpu.allowed_cores]
    meter = LoadMeter([first], on_gpu=False)
    with ExitStack() as loops:
        loops.enter_context(busy_loop(first))
        for cpu in rest[:1]:
            loops.enter_context(orphaned_loop(cpu))
        meter.start()
        time.sleep(2)
        assert not OtherLoad(**meter.stop()).is_disturbing


@pytest.mark.system
@pytest.mark.alone
def test_a_gpus_case_counts_a_loop_only_while_it_waits_for_the_core():
    allowed = os.sched_getaffinity(0)
    core = min(allowed)
    meter = LoadMeter([core], on_gpu=True)
    with orphaned_loop(core), ExitStack() as undoing:
        undoing.callback(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, [core])
        meter.start()
        time.sleep(2)
        asleep = OtherLoad(**meter.stop())
        meter.start()
        until = time.monotonic() + 2
        while time.monotonic() < until:
            pass
        competing = OtherLoad(**meter.stop())
    assert (asleep.is_disturbing, competing.is_disturbing) == (False, True)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("taken", "options", "kept", "flags"),
    [
        ([0, 4, 0, 0], (), ["p1-a1", "p2-a1", "p2-a2", "p3-a1"], ""),
        # The repeat fails, or is disturbed still more.
        ([0, 4, 0, None], (), ["p1-a1", "p2-a1", "p3-a1"], "busy"),
        ([0, 2, 0, 4], (), ["p1-a1", "p2-a1", "p3-a1"], "busy"),
        # The load lasts, so the third is not tried again.
        ([4, 4, 4, 4, 4], (), ["p1-a1", "p2-a1", "p3-a1"], "busy"),
        ([0, 4, 0], ("--budget", 1e-9), ["p1-a1", "p2-a1", "p3-a1"], "busy"),
        ([0, 4, 0], ("--repeats", 3), ["p1-a1", "p2-a1", "p3-a1"], "busy"),
    ],
)
def test_a_disturbed_process_is_timed_again_within_the_budget(
    tmp_path, monkeypatch, taken, options, kept, flags
):
    left = list(taken)

    def make(*_):
        if (cpu_s := left.pop(0)) is None:
            return Outcome({"status": "failed", "reason": "an accident"})
        step = {"warmup_steps": 3, "steps_per_block": 1, "samples_ms": [10]}
        load = {"cpu_s": cpu_s, "wall_s": 4, "cores": 2}
        return Outcome({"status": "verified", "step": step | {"other_load": load}})

    monkeypatch.setattr(Attempts, "make", make)
    chosen = (*study(tmp_path, processes=3, target_percent=2), "--framework", "jax", *options)
    assert (
        invoke([*map(str, ("run", *chosen, "--runtime", "native", "--out", tmp_path / "r"))]) == 0
    )
    assert (sorted(path.stem for path in tmp_path.glob("r/cases/*/*.json")), left) == (kept, [])
    assert cells_of(tmp_path / "r")[0]["flags"] == flags
