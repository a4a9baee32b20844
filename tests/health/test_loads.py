"""The real loads in PyTorch, on parts of the CPU and on pretended GPUs, with faults planted."""

import json
from pathlib import Path

import pynvml
import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.hardware.cpu import detect_cpu
from dlmarks.health.examining import equipment, loads
from dlmarks.health.judging.measures import MEASURES
from dlmarks.home import Home
from dlmarks.launching.worker_process import Worker
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.native import Native
from faulty_cli import with_faults
from simulated_fleet import not_passed
from support import dlmarks, unavailable

pytestmark = [pytest.mark.frameworks, pytest.mark.system]

# No rate is to fail here for want of an idle machine, or of a GPU.
LENIENT = {"slower_percent": 100, "slower_link_percent": 100}
LENIENT |= {m.setting: 0 for m in MEASURES.values() if m.spread in ("compute", "link")}


@pytest.fixture(scope="module")
def python():
    store = ImageStore(Native(Home.from_environment(), Progress()), "", ())
    (image,) = store.ensure([find_stack("pytorch-2.13-cpu")]).values()
    return f"{image.reference}/bin/python"


@pytest.fixture
def planted(monkeypatch):
    faults = {}

    def write_zip(worker, path, real=Worker.write_zip):
        real(with_faults(worker, faults), path)

    monkeypatch.setattr(Worker, "write_zip", write_zip)
    return faults


@pytest.fixture
def accept(python, cli, root, planted):
    def call(*options, limits=LENIENT):
        Path("site.yaml").write_text(json.dumps({"limits": [limits]}))
        own = ("--python", python, "--minutes=0.1", "--limits=site.yaml", "--out=run")
        output = cli("accept", *own, *options, "--format=json", status=1).out
        return {(verdict, *rest) for verdict, _, *rest in not_passed(output, "check", "measure")}

    return call


@pytest.fixture
def cores():
    """The first of each half of the CPU."""
    cpu = detect_cpu()
    if cpu.default_threads < 2:
        unavailable("needs two cores")
    return cpu.allowed[0], cpu.allowed[cpu.default_threads // 2]


def test_one_wrong_bit_or_value_fails_its_own_device_and_check(accept, planted, cores, cli):
    planted.update(product_bit=cores[1], memory_bit=cores[0], wrong_sum=1, wrong_layer=cores[0])
    assert accept("--gpu=cpu") == {
        ("FAIL", "cpu1", "burn", "wrong_products"),
        ("FAIL", "cpu0", "memory", "wrong_words"),
        ("FAIL", "cpu1", "collectives", "wrong_sums"),
        ("FAIL", "cpu0", "training", "completion"),
    }
    rows = json.loads(cli("accept", "run", "--format=json", status=1).out)["checks"]
    counts = [row["value"] for row in rows if row["measure"] in ("wrong_products", "wrong_words")]
    assert counts == [0, 1, 1, 0]
    assert "✕ FAIL" in Path("run/report.html").read_text()


def test_a_wrong_summand_spoils_every_sum_and_the_pairs_name_its_rank(accept, planted):
    planted.update(wrong_summand=2)
    found = accept("--gpu=cpu", "--ranks=3", "--check=collectives")
    assert {row[:2] for row in found} == {
        ("NOT RUN", "cpu0"),
        ("NOT RUN", "cpu1"),
        ("FAIL", "cpu2"),
    }


def test_a_slow_rank_is_named(accept, planted):
    """It is some thirty times slower, which no other load on the machine would hide or mimic."""
    planted.update(slow_rank=1)
    limits = {"slower_link_percent": 60}
    found = accept("--gpu=cpu", "--ranks=3", "--check=collectives", limits=limits)
    assert found == {("FAIL", "cpu1", "collectives", "pair_gb_per_s")}


@pytest.mark.parametrize("fault", ["hang", "freeze", "crash"])
def test_a_collective_that_never_ends_fails_the_rank_that_held_it_up(accept, planted, fault):
    planted[fault] = 1
    assert accept("--gpu=cpu", "--check=collectives", "--timeout=4") == {
        ("NOT RUN", "cpu0", "collectives", "completion"),
        ("FAIL", "cpu1", "collectives", "completion"),
    }


@pytest.fixture
def gpus(cards, tmp_path, monkeypatch):
    monkeypatch.setattr(equipment, "_ON_GPUS", ("cifar10", 8))
    # A pretended GPU's memory is the host's.
    monkeypatch.setattr(loads, "free_memory", lambda: 1 << 30)
    for card in cards:
        card.is_busy = lambda: any(tmp_path.glob("home/tmp/*/out/answer.json"))
    return cards


def test_every_load_runs_on_two_gpus_and_their_faults_show_under_it(accept, planted, gpus):
    first, second = gpus
    is_loaded = second.is_busy

    def sicken():
        if is_loaded() and not second.uncorrected_errors:
            second.uncorrected_errors, second.throttle_bits, second.xids = 1, 0x20, [48]
        return is_loaded()

    first.throttle_bits, first.pcie, second.is_busy = 0x4, (1, 16), sicken
    planted.update(copied_bit="anywhere")
    assert accept() == {
        ("FAIL", "gpu0", "inventory", "pcie_generation"),
        ("FAIL", "gpu0", "links", "wrong_copied_words"),
        ("FAIL", "gpu1", "counters", "uncorrected_errors"),
        ("WARN", "gpu1", "counters", "lifetime_uncorrected_errors"),
        ("FAIL", "gpu1", "counters", "xids"),
        ("FAIL", "gpu1", "burn", "slowdown_percent"),
    }
    stored = json.loads(Path("run/nodes/node1.json").read_text())
    assert len(stored["links"][0]["copies"]) == 6
    assert len(stored["collectives"][0]["timings"]) == 9


def test_a_gpu_that_falls_off_the_bus_fails_and_the_other_goes_on(accept, gpus):
    def fall(is_loaded=gpus[1].is_busy):
        gpus[1].error = pynvml.NVML_ERROR_GPU_IS_LOST * is_loaded()
        return False

    gpus[1].is_busy = fall
    found = accept("--check=inventory", "--check=burn", "--check=memory")
    assert ("FAIL", "gpu1", "inventory", "answers") in found
    assert ("NOT RUN", "gpu1", "memory", "completion") in found
    assert {row[1] for row in found} == {"gpu1"}


def test_test_gpu_runs_the_loads_and_holds_them_to_the_data_sheet(
    python, gpus, planted, cli, monkeypatch
):
    monkeypatch.setattr("dlmarks.checks.health_checks._BRIEF_MINUTES", 0.05)
    del gpus[1]
    options = ("--python", python, "--framework=pytorch", "--check=acceptance", "--out=record.json")
    cli("test-gpu", *options, status=1)
    findings = json.loads(Path("record.json").read_text())["findings"]
    seen = {finding["seen"].split(": ")[1]: finding for finding in findings}
    levels = [seen[check]["level"] for check in ("counters", "burn", "collectives", "training")]
    assert levels == ["ok", "fail", "untested", "ok"]
    assert "50% of the data sheet's 9.3" in seen["burn"]["seen"]


@pytest.mark.exhaustive
def test_the_loads_are_rehearsed_in_the_p100s_real_image():
    text = dlmarks("accept", "--gpu=p100", "--runtime=native", "--rehearse").stdout
    assert "6 fine." in text
    assert "libibverbs.so.1 loads" in text
