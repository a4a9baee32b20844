"""Mixed precision and the compiled mode in real frameworks, with and without planted faults."""

import json
import os
from functools import cache

import pytest

from dlmarks.catalog.graph import load_network
from dlmarks.checks.probes import PRECISION_PROBE
from dlmarks.worker.adapters.xla import set_xla_flags
from many_jobs import cpu_stack, job_for, references_of, run_jobs
from support import BRIEF, DATA, FRAMEWORKS, cells_of, dlmarks

pytestmark = pytest.mark.frameworks
in_every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)

NETWORKS = {path.stem: load_network(path) for path in sorted(DATA.glob("networks/*.yaml"))}
NETWORKS["tiny"] = load_network(DATA / "tiny.yaml")
# fp16 is never planned on a CPU, but its code runs on one.
MIXED = [(network, precision) for network in NETWORKS for precision in ("bf16", "fp16")]
NETWORKS["broad"] = load_network(DATA / "broad.yaml")
COMPILED = [("convolutional", "bf16"), ("recurrent", "fp32"), ("language", "bf16")]


@cache
def references():
    return references_of(list(NETWORKS.values()))


def job(framework, network, **options):
    return job_for(cpu_stack(framework), NETWORKS[network], references()[network], **options)


def of_biases_alone(job):
    """Where a CPU emulates bf16, the larger error of a kernel would hide theirs."""
    gradients = job["expected"]["gradients"]
    job["expected"]["gradients"] = {n: g for n, g in gradients.items() if n.endswith(".bias")}
    return job


@cache
def answers(framework):
    jobs = {f"{n} {p}": job(framework, n, precision=p) for n, p in MIXED}
    jobs["long sums"] = of_biases_alone(job(framework, "broad", precision="bf16", batch=64))
    jobs["ignored"] = job(framework, "tiny", precision="bf16", fault="precision_ignored")
    jobs["lowered"] = job(framework, "tiny", fault="precision_lowered", step="forward")
    jobs["no tf32"] = job(framework, "tiny", precision="tf32", step="forward")
    jobs["tf32 lowered"] = jobs["no tf32"] | {"fault": "precision_lowered"}
    jobs["ceilings"] = job(framework, "tiny", task="ceilings")
    jobs["settles"] = job(framework, "recurrent", fault="settles_late")
    jobs["wrong later"] = job(framework, "tiny", fault="wrong_once_settled")
    if framework == "pytorch":
        jobs["unlearnt"] = job(framework, "tiny", precision="bf16", fault="last_sample_unlearnt")
        jobs["wide only"] = jobs["no tf32"] | {"rounding": {"tf32_from_width": 512}}
        jobs["NCHW"] = job(framework, "convolutional", options={"layout": "NCHW"})
    return run_jobs(cpu_stack(framework), jobs)


@in_every_framework
@pytest.mark.parametrize(("network", "precision"), MIXED)
def test_mixed_precision_verifies_and_is_confirmed(framework, network, precision):
    answer = answers(framework)[f"{network} {precision}"]
    assert answer["status"] == "verified", answer["reason"]
    print(framework, network, precision, answer["verification"])
    assert answer["verification"]["products"] == {"dense": precision, "conv": precision}
    assert answer["verification"]["logits_error"] > 5e-5, "as exact as fp32"


@in_every_framework
@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("ignored", "the case is bf16, but its logits hold more digits"),
        ("lowered", "the case is fp32, but a conv layer multiplies in fp16"),
        ("tf32 lowered", "the case is tf32, but a conv layer multiplies in fp16"),
    ],
)
def test_a_precision_that_is_not_the_labels_fails_the_case(framework, name, complaint):
    answer = answers(framework)[name]
    assert (answer["status"], complaint in answer["reason"]) == ("failed", True), answer["reason"]


@in_every_framework
def test_a_tf32_case_that_keeps_fp32_is_verified_and_says_so(framework):
    answer = answers(framework)["no tf32"]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["verification"]["products"] == {"dense": "fp32", "conv": "fp32"}


def test_the_probe_is_wide_enough_for_cublas_to_take_tf32():
    assert answers("pytorch")["wide only"]["verification"]["products"]["dense"] == "tf32"
    layers = [node for node in load_network(PRECISION_PROBE).layers if "weights" in node]
    assert min(min(node["weights"][0]["shape"][:2]) for node in layers) >= 512


@in_every_framework
def test_bias_gradients_are_summed_in_32_bits(framework):
    # A few roundings to bf16's 8 bits.
    assert answers(framework)["long sums"]["verification"]["gradient_error"] < 2**-6


def test_the_last_layer_shows_a_skipped_sample_in_bf16():
    answer = answers("pytorch")["unlearnt"]
    assert answer["status"] == "mismatch"
    found = answer["verification"]
    assert found["logits_error"] < 0.02
    assert found["last_gradient_error"] > 0.2


@in_every_framework
def test_a_step_that_settles_late_is_verified_as_it_will_be_timed(framework):
    sound, wrong = (answers(framework)[name] for name in ("settles", "wrong later"))
    assert sound["status"] == "verified", sound["reason"]
    assert (wrong["status"], "logits off" in wrong["reason"]) == ("mismatch", True)


def test_pytorch_takes_channels_last_on_a_cpu_unless_told_otherwise():
    found = [answers("pytorch")[name] for name in ("convolutional bf16", "NCHW", "language bf16")]
    assert [answer["layout"] for answer in found] == ["NHWC", "NCHW", "NCHW"]
    assert {answer["status"] for answer in found} == {"verified"}


@in_every_framework
def test_ceilings_are_rates_that_one_core_can_have(framework):
    rates = answers(framework)["ceilings"]["ceilings"]
    # Work that was skipped, or not waited for, would show as more.
    assert 0 < rates["tflops"] < 2
    assert 0 < rates["gb_per_s"] < 500


@pytest.mark.exhaustive
@pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])
def test_every_kind_of_layer_compiles_and_a_second_compilation_fails(framework):
    jobs = {n: job(framework, n, precision=p, mode="compiled", task="measure") for n, p in COMPILED}
    fault = {"fault": "new_batch_size_while_timed", "task": "measure"}
    jobs["again"] = job(framework, "tiny", mode="compiled", **fault)
    found = run_jobs(cpu_stack(framework), jobs)
    assert "compiled its graph again" in found.pop("again")["reason"]
    assert {answer["reason"] for answer in found.values()} == {None}
    assert {answer["status"] for answer in found.values()} == {"verified"}


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_xla_infers_overfeat_in_bf16_without_its_wrong_fusion(framework, folder):
    study = folder.parent / "inference.yaml"
    study.write_text("step: forward\nworkloads: [{network: overfeat}]")
    options = ("--study", study, "--framework", framework, "--precision", "bf16", "--mode=compiled")
    dlmarks("run", "--gpu=cpu", "--quick", "--runtime=native", *options, "--out", folder)
    assert [cell["status"] for cell in cells_of(folder)] == ["verified"]


@pytest.mark.engines
def test_compiled_bf16_verifies_in_containers_and_keeps_its_cache(docker, folder):
    options = ("--precision", "bf16", "--mode", "compiled", "--threads", 1, "--repeats", 2)
    done = dlmarks("run", *BRIEF, "--runtime", "docker", *options, "--details", "--out", folder)
    assert "Seconds to compile the step" in done.stdout
    cells = cells_of(folder)
    found = {(c["framework"], c["status"], c["precision"], c["mode"]) for c in cells}
    assert found == {(name, "verified", "bf16", "compiled") for name in FRAMEWORKS}
    for cell in cells:
        assert None not in (cell["compile_s"], cell["cached_compile_s"]), cell["framework"]
    # A process that was disturbed gives no ceiling.
    if any(not cell["flags"] and cell["cpu_steal"] <= 0.05 for cell in cells):
        (ceiling,) = {cell["ceiling_tflops"] for cell in cells}
        assert cells[0]["share_of_ceiling"] == pytest.approx(cells[0]["tflops"] / ceiling)


@pytest.mark.parametrize(
    ("framework", "options", "blas"),
    [
        ("jax", {"kernels": "YNNPACK for products"}, "ynnpack"),
        ("jax", {"kernels": "Eigen"}, "eigen"),
        ("tensorflow", {"library": "oneDNN up to AVX2"}, "onednn"),
        ("tensorflow", {"library": "Eigen"}, "eigen"),
    ],
)
def test_a_cpu_switch_changes_the_library_that_computes(framework, options, blas):
    # A process reads them once, so each has its own.
    answer = run_jobs(cpu_stack(framework), {"": job(framework, "tiny", options=options)})[""]
    assert answer["status"] == "verified", answer["reason"]
    assert answer["libraries"]["blas"] == blas


@pytest.mark.parametrize(
    ("network", "precision", "flag"),
    [
        ("tiny", "fp32", "individual_dot"),
        ("recurrent", "fp32", ""),
        ("recurrent", "bf16", "individual_dot"),
    ],
)
def test_xla_keeps_its_own_fusions_only_in_fp32_with_no_convolution(
    monkeypatch, network, precision, flag
):
    monkeypatch.setenv("XLA_FLAGS", "")
    set_xla_flags(job("jax", network, precision=precision), "jax", "0.12.1")
    assert os.environ["XLA_FLAGS"].partition("ynn_fusion_type=")[2].strip() == flag


def test_a_tuned_case_searches_once_and_times_what_it_chose(folder):
    options = ("--framework", "jax", "--tuned", "--repeats", 2, "--out", folder)
    done = dlmarks("run", *BRIEF, "--runtime", "native", *options)
    first, second = (json.loads(p.read_text()) for p in sorted(folder.glob("cases/*/*.json")))
    trials = first["tuning"]["trials"]
    assert [trial["settings"]["precision"] for trial in trials[:2]] == ["fp32", "bf16"]
    assert "Eigen" in [trial["settings"]["options"]["kernels"] for trial in trials[2:]]
    assert {trial["status"] for trial in trials} == {"verified"}
    assert second["tuning"] == {"chosen": first["tuning"]["chosen"], "trials": []}
    (cell,) = cells_of(folder)
    assert (cell["status"], cell["mode"], cell["precision"]) == ("verified", "tuned", "any")
    assert set(second["verification"]["products"].values()) == {cell["tuned_precision"]}
    assert cell["tuned_settings"].startswith(f"{cell['tuned_precision']}, standard")
    assert f"{cell['tuned_settings']}." in done.stdout
    assert "--tuned" in cell["rerun"]


def test_a_pilot_is_followed_by_as_many_processes_as_the_budget_holds(folder):
    options = ("run", *BRIEF, "--runtime", "native", "--framework", "jax", "--out", folder)
    aim = ("--repeats", 3, "--target", 1e-6)
    done = dlmarks(*options, *aim, "--budget", 0.001)
    assert "Wider than the target of ±1e-06%: 1 cell" in done.stdout
    spent = [json.loads(path.read_text())["wall_s"] for path in folder.glob("cases/*/*.json")]
    assert len(spent) == 3
    dlmarks(*options, *aim, "--budget", (sum(spent) + 1.5 * sorted(spent)[1]) / 60)
    assert cells_of(folder)[0]["processes"] == 4
