"""`dlmarks test-gpu`: its order and its limit by a stand-in clock, and its checks in real JAX."""

import json
import shlex
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from dlmarks import progress
from dlmarks.catalog.lookup import find_stack, locate
from dlmarks.checks import gpu_tests, setting_checks
from dlmarks.checks.probes import Prober
from dlmarks.checks.topics import TOPICS, as_argument, topics_named
from dlmarks.hardware import link
from dlmarks.home import Home
from dlmarks.planning.devices import cpu_device, present_device
from dlmarks.progress import Progress
from dlmarks.runtimes.native import Native
from dlmarks.runtimes.runtime import Image
from support import H100, P100, machine, repeated

ALEXNET, VGG = locate("network", "alexnet"), locate("network", "vgg-a")
K80 = replace(P100, model="Tesla K80", capability="3.7")


@dataclass(frozen=True)
class ScriptedProber(Prober):
    """Its processes take `bench.process_s` of the stand-in clock, or else time out."""

    bench: SimpleNamespace = None

    def measure(self, network, batch=None, timing=None, **changes):
        if cache := changes.get("cache"):
            (cache / "kernel").mkdir(parents=True, exist_ok=True)
        job = {"network": network.stem, "batch": batch, "precision": "fp32", "mode": "standard"}
        return self._answer(job | changes)

    def transfer(self, transfer):
        return self._answer({"transfer": transfer.name})

    def _answer(self, job):
        self.bench.jobs.append(job)
        self.bench.now += min(self.bench.process_s, self.timeout_s)
        if self.bench.process_s > self.timeout_s:
            return {"status": "timeout", "phase": "timing"}
        sound = {
            "status": "verified",
            "reason": "as scripted",
            "verification": {"logits_error": 1e-6, "gradient_error": 1e-4},
            "step": {"samples_ms": [10]},
            "first_step_ms": 100,
            "layout": job.get("options", {}).get("layout", "NHWC"),
            "options": {},
            "other_options": [],
        }
        return sound | (self.bench.twist(job) or {})


@pytest.fixture
def bench(monkeypatch, tmp_path):
    found = SimpleNamespace(now=0, process_s=1, jobs=[], twist=lambda job: None)
    for module in (gpu_tests, progress):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: found.now))

    def run(*topics, gpu=P100, stack="jax-0.12-cuda12.9", limit_s=1e4, networks=(ALEXNET,)):
        host = machine()
        device = present_device(gpu, "580.1", host.platform) if gpu else cpu_device(host)
        place = (Native(Home(tmp_path), Progress()), Image(find_stack(stack), ""))
        prober = ScriptedProber(*place, device, host.cpu, bench=found)
        found.outcomes = list(
            gpu_tests.run_gpu_tests(
                [prober], networks, limit_s, Progress(), topics or TOPICS, {ALEXNET: 128, VGG: 64}
            )
        )
        return [(f.level, f.seen.partition(": ")[2]) for o in found.outcomes for f in o.findings]

    found.run = run
    return found


@pytest.mark.parametrize(("limit_s", "spent_s", "copied"), [(60, 55, 1), (140, 140, 2)])
def test_a_check_ends_by_the_limit_and_keeps_what_it_had_found(bench, limit_s, spent_s, copied):
    bench.process_s = 55
    *done, last = bench.run("copies", limit_s=limit_s)
    assert bench.now == spent_s
    assert [level for level, _ in done] == ["ok"] * copied
    assert last[0] == "untested"
    assert last[1].startswith("for the rest, the time ran out")
    assert bench.outcomes[0].ran_out_of_time


def test_all_the_checks_share_one_limit(bench, capsys):
    bench.process_s = 55
    bench.run(limit_s=100)
    assert (bench.now, len(bench.jobs)) == (100, 2)
    assert "verification, jax: ok (about 45 s left)" in capsys.readouterr().err
    # More time would not give a second GPU.
    waiting = {o.findings[0].topic for o in bench.outcomes if o.ran_out_of_time}
    assert waiting == set(TOPICS) - {"verification", "two GPUs", "acceptance"}


def test_a_process_that_hangs_is_not_blamed_on_the_limit(bench):
    bench.process_s = 1000
    assert bench.run("timing") == [("untested", "still timing after the 300 s of one process")]
    assert not bench.outcomes[0].ran_out_of_time


def test_the_quick_telling_checks_do_not_wait_for_every_network(bench):
    bench.run(limit_s=1, networks=(ALEXNET, VGG))
    order = [outcome.findings[0].topic for outcome in bench.outcomes]
    assert order[:6] == [
        *("verification", "strict fp32", "timing", "copies", "identity", "verification")
    ]
    assert tuple(dict.fromkeys(order)) == TOPICS


@pytest.mark.parametrize(
    ("gpu", "most", "batches", "levels"),
    [
        (P100, 128, [128], ["ok"]),
        (P100, 8, [128, 8], ["untested", "ok"]),
        (P100, 4, [128, 8], ["untested", "untested"]),
        (None, 128, [8], ["ok"]),
    ],
)
def test_verification_is_at_the_batch_of_the_study_where_it_fits(bench, gpu, most, batches, levels):
    bench.twist = lambda job: job["batch"] > most and {"status": "out-of-memory"}
    found = bench.run("verification", gpu=gpu)
    assert [job["batch"] for job in bench.jobs] == batches
    assert [level for level, _ in found] == levels
    assert found[-1][1].startswith(f"alexnet at batch {batches[-1]}")


def test_a_mismatch_at_the_real_batch_is_not_excused_by_a_small_one(bench):
    bench.twist = lambda job: job["batch"] == 128 and {"status": "mismatch"}
    assert bench.run("verification") == [("fail", "alexnet at batch 128: as scripted")]


@pytest.mark.parametrize(("gpu", "levels"), [(P100, ["ok"]), (H100, ["ok", "fail"])])
def test_tf32_is_compiled_where_the_gpu_has_it(bench, gpu, levels):
    bench.twist = lambda job: job["precision"] == "tf32" and {"status": "failed"}
    assert [level for level, _ in bench.run("compiled", gpu=gpu)] == levels
    assert {job["mode"] for job in bench.jobs} == {"compiled"}


def offer_layout(mode):
    """The other layout takes half the time."""
    offer = {"other_options": [{"cuda_graphs": False}, {"layout": "NCHW"}]}
    return lambda job: (
        {"step": {"samples_ms": [5]}} if "options" in job else job["mode"] == mode and offer
    )


@pytest.mark.parametrize(
    ("gpu", "stack", "mode", "settings"),
    [
        (K80, "pytorch-2.0-cuda11.7", "standard", ["in fp32"]),
        (H100, "jax-0.12-cuda12.9", "standard", ["in fp32", "in fp16"]),
        (H100, "tensorflow-2.22-cuda12.9", "compiled", ["compiled in fp32", "compiled in fp16"]),
    ],
)
def test_the_other_layout_is_tried_wherever_it_is_offered(bench, gpu, stack, mode, settings):
    bench.twist = offer_layout(mode)
    assert bench.run("layout", gpu=gpu, stack=stack) == [
        ("warn", f"{setting}, NCHW takes 0.50 of the time of NHWC") for setting in settings
    ]


@pytest.mark.parametrize(("dense", "level"), [("tf32", "ok"), ("fp32", "warn")])
def test_tf32_that_goes_unused_is_warned_of(bench, dense, level):
    def twist(job):
        products = {"dense": dense if job["precision"] == "tf32" else job["precision"]}
        return {"verification": {"logits_error": 0, "gradient_error": 0, "products": products}}

    bench.twist = twist
    assert [found for found, _ in bench.run("precisions", gpu=H100)] == [level, "ok", "ok"]


def test_a_framework_that_always_compiles_is_asked_for_a_layout_once(bench):
    assert bench.run("layout") == [("ok", "the framework chooses its own")]
    assert len(bench.jobs) == 1


def test_names_are_forgiving_and_do_not_change_the_order():
    names = ["TWO-gpus", "Out of memory", "strict_fp32", "two GPUs"]
    assert topics_named(names) == ("strict fp32", "out of memory", "two GPUs")


def test_the_help_and_the_refusal_of_a_name_list_the_checks(cli, tmp_path):
    names = list(map(as_argument, TOPICS))
    assert " ".join(names) in " ".join(cli("test-gpu", "--help").out.split())
    refusal = cli("test-gpu", "--check", "speed", "--python", "/no/python", status=2).err
    assert f"unknown check 'speed'\n  fix: choose from {', '.join(names)}" in refusal
    assert not list(tmp_path.iterdir())


def test_without_a_gpu_nothing_is_tested(cli, tmp_path):
    done = cli("test-gpu", "--out", "r.json", status=2)
    assert f"{len(TOPICS)} not tested." in done.out
    assert "nothing could be tested" in done.err
    assert len(json.loads((tmp_path / "r.json").read_text())["findings"]) == len(TOPICS)
    assert "\n1 not tested." in cli("test-gpu", "--check", "timing", status=2).out


@pytest.mark.frameworks
@pytest.mark.system
def test_what_there_was_no_time_for_comes_with_its_command(built, cli, tmp_path):
    select = ["test-gpu", "--gpu", "cpu", "--python", built, "--limit", "0.01"]
    checks = ["--check", "Strict FP32", "--check=timing", "--check", "training"]
    hurried = cli(*select, *checks, "--out", "r.json", status=2).out
    assert "jax: the time ran out" in hurried
    assert "pytorch: it is not installed" in hurried
    _, *again = shlex.split(hurried.splitlines()[-1])
    assert again == [*select, "--check", "strict-fp32", "--check", "training"]
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["out_of_time"] == ["strict fp32", "training"]


@pytest.fixture
def findings(pretence, cli, monkeypatch, tmp_path):
    def call(*topics, status, batch=8):
        # The real ones take seconds a step on a CPU.
        monkeypatch.setattr(gpu_tests, "_HEAVY", ("alexnet", 2))
        monkeypatch.setattr(setting_checks, "_TYPICAL", ("mnist", 8))
        monkeypatch.setattr(setting_checks, "_SENSITIVE", ("mnist", 8))
        (tmp_path / "s.yaml").write_text(f"workloads: [{{network: mnist, batches: [{batch}]}}]")
        options = ("--study", "s.yaml", "--out", "r.json", "--limit", 60)
        cli("test-gpu", *pretence.select, *options, *repeated("--check", topics), status=status)
        record = json.loads((tmp_path / "r.json").read_text())
        assert record["finished"]
        return record["findings"]

    return call


def levels(findings):
    return {(finding["topic"], finding["level"]) for finding in findings}


@pytest.mark.frameworks
@pytest.mark.system
def test_the_checks_pass_on_a_sound_gpu(findings, monkeypatch):
    # The pretended GPU's copies stay in the host's memory, which may be faster than its link.
    monkeypatch.setitem(link._LANE_RATES, 3, 100)
    found = findings(status=0, batch=12)
    passed = {(topic, "ok") for topic in TOPICS if topic not in ("two GPUs", "acceptance")}
    # The pretended GPU can pin no memory.
    assert levels(found) == passed | {(t, "untested") for t in ("two GPUs", "copies", "acceptance")}
    assert found[0]["seen"].startswith("jax: mnist at batch 12: ")


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.parametrize(("fault", "level"), [(None, "ok"), ("other_second_gpu", "fail")])
def test_two_gpus_are_checked(pretence, nvml, findings, fault, level):
    nvml.cards.append(replace(pretence.card, uuid=P100.uuid.replace("a", "d")))
    pretence.fault = fault
    assert levels(findings("two-gpus", status=int(bool(fault)))) == {("two GPUs", level)}


@pytest.mark.frameworks
@pytest.mark.system
@pytest.mark.parametrize(
    ("fault", "topic"), [("no_wait", "timing"), ("tf32", "strict fp32"), ("other_gpu", "identity")]
)
def test_each_check_can_fail(pretence, findings, fault, topic):
    pretence.fault = fault
    assert levels(findings(topic, status=1)) == {(topic, "fail")}
