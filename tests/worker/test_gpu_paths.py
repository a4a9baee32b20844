"""The worker's GPU branches, in real frameworks that have only the CPU."""

import json
from dataclasses import replace
from functools import cache

import pytest

from dlmarks.catalog.graph import load_network
from dlmarks.checks.probes import TRAINING_PROBES
from dlmarks.hardware.cpu import detect_cpu
from dlmarks.home import Home
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.kinds.transfer.measuring import transfer_job
from dlmarks.kinds.transfer.subject import Transfer
from dlmarks.launching.jobs import network_job
from dlmarks.planning.devices import find_device
from dlmarks.planning.plan import Case
from dlmarks.provisioning.references import find_reference
from many_jobs import BRIEFLY, UPDATE, cpu_stack, run_script
from support import machine

pytestmark = pytest.mark.frameworks
with_xla = pytest.mark.parametrize("framework", ["tensorflow", "jax"])

IMAGES, TEXT = map(load_network, TRAINING_PROBES)
DIRECTIONS = ("to-device", "to-host")


def case_for(framework, subject, gpu="h100", precision="fp32", mode="standard", **settings):
    device = find_device(gpu, None, machine())
    case = Case(device, cpu_stack(framework), subject, 8, precision, mode, None, step=UPDATE)
    return replace(case, **settings)


def jobs_of(framework):
    def measuring(look, **settings):
        case = case_for(framework, IMAGES, **settings)
        reference = find_reference(IMAGES, Home.from_environment())
        return measuring_job(case, reference, BRIEFLY, detect_cpu()) | {"look": look}

    def tracing(look, network, **settings):
        case = case_for(framework, network, **settings)
        return network_job("rehearse", case, BRIEFLY, detect_cpu()) | {
            "look": look,
            "has_cudnn": True,
        }

    def copying(look, direction, memory="pageable"):
        transfer = Transfer(direction, memory, 1 << 16)
        case = case_for(framework, transfer)
        return transfer_job(case, BRIEFLY, detect_cpu()) | {"look": look}

    if framework == "pytorch":
        jobs = {
            p: tracing("pytorch_switches", IMAGES, precision=p) for p in ("tf32", "fp32", "bf16")
        }
        for gpu, precision in (("p100", "fp16"), ("h100", "fp32"), ("h100", "bf16")):
            jobs[gpu + precision] = tracing("pytorch_choices", IMAGES, gpu=gpu, precision=precision)
        for network in (IMAGES, TEXT):
            jobs[network.name] = tracing("pytorch_choices", network, mode="compiled")
        return jobs
    jobs = {
        "measured": measuring("measured", mode="compiled"),
        "other layout": measuring("measured", mode="compiled", options={"layout": "NCHW"}),
        "p100": measuring("measured", gpu="p100", mode="compiled", step="forward"),
        "gb10": measuring("measured", gpu="gb10", step="forward"),
    }
    if framework == "tensorflow":
        jobs |= {direction: copying("tensorflow_copies", direction) for direction in DIRECTIONS}
        jobs["feed"] = measuring("tensorflow_feed", feed="host")
        jobs["pinned"] = copying("copied", "to-host", "pinned")
        return jobs | {"graph": tracing("tensorflow_graph", TEXT, precision="bf16")}
    for memory in ("pinned", "pageable"):
        jobs |= {f"{d} {memory}": copying("copied", d, memory) for d in DIRECTIONS}
    for gpu, precision in (("h100", "fp32"), ("h100", "tf32"), ("h100", "bf16"), ("t4", "fp16")):
        jobs[gpu + precision] = tracing("jax_program", TEXT, gpu=gpu, precision=precision)
    jobs["p100fp16"] = tracing("jax_program", TEXT, gpu="p100", precision="fp16")
    return jobs | {"refused": jobs["h100bf16"] | {"has_cudnn": False}}


@cache
def answers(framework):
    jobs = json.loads(json.dumps(jobs_of(framework)))
    return run_script(cpu_stack(framework), "gpu_paths.py", jobs)["answers"]


def answer(framework, name):
    found = answers(framework)[name]
    assert "error" not in found, found["error"]
    return found


@pytest.mark.parametrize("name", [*DIRECTIONS, "feed"])
def test_every_copy_between_tensorflows_devices_really_happens(name):
    assert answer("tensorflow", name)["different"] == 5


def test_tensorflow_has_no_pinned_copy():
    assert answer("tensorflow", "pinned")["status"] == "unsupported"


@pytest.mark.parametrize("memory", ["pinned", "pageable"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_jax_copies_to_and_from_either_kind_of_memory(direction, memory):
    assert answer("jax", f"{direction} {memory}")["status"] == "verified"


@with_xla
def test_the_memory_of_a_step_leaves_out_that_of_autotuning(framework):
    found = answer(framework, "measured")
    assert found["status"] == "verified", found["reason"]
    # One activation takes 0.5 MB.
    assert 1e6 < found["device_memory"] < 2e7
    if framework == "tensorflow":
        assert (found["device_memory_method"], found["peak_before"] > 2e8) == ("allocated", True)
    else:
        assert (found["device_memory_method"], found["compiled_for_memory"]) == ("compiled", [])


@with_xla
def test_xla_offers_channels_first_and_takes_it_when_asked(framework):
    own, other = answer(framework, "measured"), answer(framework, "other layout")
    assert (own["layout"], own["other_options"]) == ("NHWC", [{"layout": "NCHW"}])
    assert (other["layout"], other["other_options"], other["status"]) == ("NCHW", [], "verified")
    assert answer(framework, "p100")["other_options"] == [], "there XLA takes it anyway"
    flags = [found["variables"].get("XLA_FLAGS", "") for found in (own, other)]
    assert ["--xla_gpu_force_conv_nchw=true" in text for text in flags] == [False, True]


@pytest.mark.parametrize(
    ("framework", "variable", "value"),
    [
        ("jax", "XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        ("tensorflow", "TF_FORCE_GPU_ALLOW_GROWTH", "true"),
    ],
)
def test_memory_that_the_host_shares_is_not_reserved(framework, variable, value):
    found = [answer(framework, name)["variables"].get(variable) for name in ("gb10", "measured")]
    assert found == [value, None]


def test_tensorflows_gpu_graph_takes_cudnns_lstm():
    operations = set(answer("tensorflow", "graph")["operations"])
    assert {"CudnnRNNV3", "CudnnRNNBackpropV3", "ResourceApplyAdam"} <= operations
    assert "BlockLSTM" not in operations


@pytest.mark.parametrize(("precision", "name"), [("fp32", "HIGHEST"), ("tf32", "HIGH")])
def test_jaxs_cuda_program_has_the_precision_asked_for_and_cudnns_lstm(precision, name):
    found = answer("jax", f"h100{precision}")
    assert found["precisions"] == [name]
    assert sum("dnn_rnn" in call for call in found["calls"]) == 2, found["calls"]


@pytest.mark.parametrize(
    ("name", "attention"),
    [
        ("h100bf16", "cudnn"),
        ("h100fp32", "xla"),
        ("t4fp16", "xla"),
        ("refused", "xla"),
        ("p100fp16", "xla-fp32"),
    ],
)
def test_jax_takes_cudnns_attention_where_there_is_one_and_records_which(name, attention):
    found = answer("jax", name)
    assert (found["attention"], found["has_fused_attention"]) == (attention, attention == "cudnn")


@pytest.mark.parametrize("precision", ["tf32", "fp32", "bf16"])
def test_pytorchs_old_and_new_switches_can_be_read_and_agree(precision):
    allowed, strict = (
        [True, True, "tf32", "tf32", "high"],
        [False, False, "ieee", "ieee", "highest"],
    )
    assert answer("pytorch", precision)["switches"] == (allowed if precision == "tf32" else strict)


def test_pytorch_takes_channels_last_only_for_tensor_cores():
    found = [answer("pytorch", name)["layout"] for name in ("p100fp16", "h100fp32", "h100bf16")]
    assert found == ["NCHW", "NCHW", "NHWC"]


def test_pytorch_records_cuda_graphs_unless_an_lstm_splits_the_step():
    whole, split = (answer("pytorch", network.name) for network in (IMAGES, TEXT))
    assert whole | {"cuda_graphs": True, "settling_steps": 2, "memory_method": "reserved"} == whole
    assert split == {"settling_steps": 0, "memory_method": "allocated"}
