"""From NVML's replies to flags in reports."""

import random
import time
from dataclasses import replace

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmarks.catalog.lookup import shipped_gpus
from dlmarks.checks.telemetry_check import judge_telemetry
from dlmarks.hardware.nvidia import nvml as library
from dlmarks.hardware.nvidia.sensors import NvmlSensors
from dlmarks.hardware.sensors import GpuLostError, Reading, Tenants
from dlmarks.launching.gpu_watch import Watch, watching
from dlmarks.launching.plausibility import impossible_rate
from dlmarks.launching.telemetry import summarise
from dlmarks.report.analysis.model import load_report
from dlmarks.report.cells.conditions import flags_of, notes_on
from dlmarks.results.records import CaseKey, Samples, Telemetry
from dlmarks.results.run_folder import RunFolder
from nvml_stand_in import SLICE_UUID
from stored_runs import TIMES, record, write_run
from support import H100, P100, cells_of, wait_until

# Forty steps between seconds 10 and 14.
TIMED = Samples(warmup_steps=1, steps_per_block=10, samples_ms=[100] * 4, window=(10, 14))
KEY = CaseKey(host="h", device="p100", runtime="native", stack="s", network="n", batch=1)


def read(uuid):
    with library.session():
        sensors = NvmlSensors(uuid)
        return sensors.read(), sensors.tenants()


@pytest.mark.parametrize("driver", ["470.82.01", "535.54.03", "610.10"])
def test_old_and_new_drivers_give_the_same_readings(nvml, driver):
    nvml.driver, card = driver, nvml.cards[0]
    card.throttle_bits, card.computing, card.displaying = (
        0x45,
        {1: "a", 2: "/b/Xorg"},
        {2: "/b/Xorg"},
    )
    reading, tenants = read(P100.uuid)
    assert reading.throttle == {"power-cap", "hardware-thermal"}
    assert (reading.power_w, reading.sm_clock_mhz, reading.energy_j) == (200, 1300, None)
    assert tenants == Tenants({1: "a"}, {2: "Xorg"})
    assert read(H100.uuid)[0].energy_j is not None


def test_a_process_whose_name_is_garbled_is_still_seen(nvml):
    nvml.cards[0].computing, nvml.garbled = {7: "python"}, {"SystemGetProcessName"}
    assert read(P100.uuid)[1].computing == {7: "unknown"}


def test_a_slice_has_its_cards_clocks_but_not_its_power(nvml):
    nvml.cards[1].add_slice()
    nvml.cards[1].computing = {1: "on another slice"}
    reading, tenants = read(SLICE_UUID)
    assert (reading.sm_clock_mhz, reading.memory_used, tenants.computing) == (1300, 0, {})
    assert (reading.utilisation, reading.power_w, reading.energy_j) == (None, None, None)


@pytest.mark.parametrize(
    "error",
    [pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NO_PERMISSION, pynvml.NVML_ERROR_UNKNOWN],
)
def test_whatever_is_refused_is_unknown_and_not_zero(nvml, error):
    with library.session():
        sensors = NvmlSensors(P100.uuid)
        nvml.cards[0].error = error
        assert (replace(sensors.read(), time=0), sensors.tenants()) == (Reading(0), None)
        nvml.cards[0].error = pynvml.NVML_ERROR_GPU_IS_LOST
        with pytest.raises(GpuLostError):
            sensors.read()


def test_one_lost_gpu_does_not_take_another_with_it(nvml):
    nvml.cards[0].error = pynvml.NVML_ERROR_GPU_IS_LOST
    assert read(H100.uuid)[0].power_w == 200
    with watching(P100.uuid) as watch:
        assert watch.lost.is_set()


def test_lasting_unknown_errors_mean_that_the_gpu_is_lost(nvml):
    with watching(P100.uuid) as watch:
        wait_until(lambda: watch.readings)
        nvml.cards[0].error = pynvml.NVML_ERROR_UNKNOWN
        wait_until(watch.lost.is_set, limit_s=30)


@pytest.mark.parametrize(("gpu", "method"), [(P100, "power"), (H100, "counter")])
def test_energy_is_counted_from_volta_on_and_integrated_before(nvml, gpu, method):
    with watching(gpu.uuid) as watch:
        wait_until(lambda: watch.readings)
        start = time.time()
        wait_until(lambda: len(watch.readings) > 5)
        end = time.time()
    found = summarise(watch, TIMED.model_copy(update={"window": (start, end)}))
    assert found.energy_method == method
    assert found.energy_j * TIMED.steps == pytest.approx(200 * (end - start), rel=0.1)
    assert nvml.sessions == 0


@given(st.lists(st.floats(9, 15), max_size=20))
def test_only_the_timed_window_counts(moments):
    def at(moment):
        inside = 10 <= moment <= 14
        watts = 100 + 50 * (moment - 10) if inside else 30
        return Reading(moment, float(inside), power_w=watts, pcie_generation=3 if inside else 1)

    found = summarise(Watch(readings=list(map(at, sorted([10, 14, *moments])))), TIMED)
    # A ramp from 100 to 300 W over 4 s is 800 J.
    assert found.energy_j == pytest.approx(800 / 40)
    assert (found.utilisation, found.pcie_generation, found.temperature_c) == (1, 3, None)


def test_the_counter_is_read_between_its_samples():
    readings = [Reading(t, energy_j=e) for t, e in [(9, 0), (11, 400), (13, 800), (15, 1200)]]
    assert summarise(Watch(readings=readings), TIMED).energy_j == pytest.approx(800 / 40)


@pytest.mark.parametrize(
    ("during", "others"),
    [({9: "python"}, 0), ({9: "python", 7: "train"}, 1), ({7: "train"}, 1), ({}, None)],
)
def test_the_worker_is_not_its_own_neighbour(during, others):
    watch = Watch([Reading(11)], [(11, Tenants(during, {}))], residents=Tenants({7: "train"}, {}))
    assert summarise(watch, TIMED).other_processes == others


def measured(samples_ms=(10, 10), key=KEY, attempt=1, **telemetry):
    step = Samples(warmup_steps=1, steps_per_block=1, samples_ms=samples_ms)
    changes = {"step": step, "telemetry": Telemetry(readings=40, **telemetry)}
    return record(key, 1, 10, attempt).model_copy(update=changes)


CAPPED = {"throttle": {"power-cap": 0.9}, "default_power_limit_w": 250}
LINK = {"pcie_generation": 3, "max_pcie_generation": 3, "max_pcie_width": 16}


@pytest.mark.parametrize(
    ("conditions", "flags", "note"),
    [
        ({}, [], None),
        ({"throttle": {"software-thermal": 0.5}}, ["throttled"], None),
        ({"throttle": {"hardware-slowdown": 0.025}}, [], None),
        (CAPPED | {"power_limit_w": 150}, ["throttled"], None),
        (CAPPED | {"power_limit_w": 250}, [], "stock power limit of 250 W"),
        ({"other_processes": 2}, ["shared"], None),
        ({"other_processes": 0, "display_processes": ["Xorg"]}, [], "drives a display (Xorg)"),
        (LINK | {"pcie_width": 4}, [], "PCIe 3 x4"),
        (LINK | {"pcie_width": 16}, [], None),
        ({"samples_ms": [10 + n / 10 for n in range(30)]}, ["drifting"], None),
        ({"samples_ms": [10] * 29 + [90]}, [], None),
    ],
)
def test_what_spoils_a_time_is_a_flag_and_what_is_normal_a_note(conditions, flags, note):
    records = [measured(**conditions)]
    assert list(flags_of(records)) == flags
    assert [note in text for text in notes_on(records)] == ([True] if note else [])


def test_noise_alone_is_seldom_taken_for_drift():
    draw = random.Random(1).lognormvariate
    trials = [measured([draw(2, 0.1) for _ in range(33)]) for _ in range(2000)]
    assert sum(bool(flags_of([trial])) for trial in trials) < 10


@pytest.fixture
def flagged_run(folder):
    run = RunFolder(write_run(folder / "run", TIMES))
    key = run.read_manifest().cases[0].key
    readings = {"utilisation": 0.0, "energy_j": 1.25, "pcie_generation": 3, "pcie_width": 16}
    run.add(measured(key=key, attempt=2, throttle={"hardware-thermal": 0.8}, **readings), "log")
    return run.path


@pytest.mark.parametrize("name", ["table", "markdown", "latex", "html", "json", "csv"])
def test_every_format_shows_a_flag(cli, flagged_run, name):
    text = cli("report", flagged_run, "--format", name).out
    assert "hardware-thermal in 80" in text
    if name not in ("json", "csv"):
        assert text.count("Throttled: the GPU") == 4, "device, speedups, best times and readings"


def test_flags_survive_an_export_and_reach_a_comparison(cli, flagged_run):
    cli("report", flagged_run, "--out", "export.csv")
    kept = ("flags", "flag_reason", "utilisation", "energy_j", "pcie_width", "power_w")
    original, again = (
        [{k: c[k] for k in kept} for c in cells_of(s)] for s in (flagged_run, "export.csv")
    )
    assert original == again
    assert (original[0]["utilisation"], original[0]["power_w"]) == (0, None)
    assert "new: Throttled: 1 cell on p100@node1" in cli("compare", "export.csv", flagged_run).out


def test_every_published_time_is_within_five_times_its_gpus_peak():
    sources = ["published:microway", "published:convnet-benchmarks"]
    cells = [c for c in load_report(sources).cells if c.ms and c.setting.device != "cpu"]
    ratios = []
    for cell in cells:
        (gpu,) = (
            gpu for gpu in shipped_gpus() if gpu.name.removeprefix("gtx-") == cell.setting.device
        )
        peak = min(sheet.fp32 for sheet in gpu.models.values())
        operations = 6 * cell.macs * cell.workload.batch
        assert not impossible_rate(operations, cell.ms.value, peak), cell
        ratios.append(operations / cell.ms.value / 1e9 / peak)
    assert max(ratios) > 1, "fast convolutions do pass the peak itself"
    assert impossible_rate(1e12, 21, 9.3)
    assert not impossible_rate(1e12, 22, 9.3)


def test_the_telemetry_check_doubts_an_idle_gpu_and_names_the_unknown():
    idle = Telemetry(readings=9, utilisation=0.02, power_w=100, energy_j=30)
    doubt, unknown = judge_telemetry("telemetry", idle, step_s=0.1)
    assert (doubt.level, unknown.level) == ("fail", "untested")
    assert "utilisation is 0.02; the energy of a step is 3.00 of" in doubt.seen
    assert "temperature_c" in unknown.seen
