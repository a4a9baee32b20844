import json
import shlex

import pytest

from dlmarks.catalog.versions import version_key
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.planning.devices import require_present
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from support import COUNTS, DATA, H100, P100, machine


def plan(*gpus_present, **request):
    return make_plan(Request(**request), machine(*gpus_present))


def names(stacks):
    return [stack.name for stack in stacks]


def test_the_json_plan_has_twelve_cases_with_the_published_counts(cli):
    document = json.loads(cli("plan", "--gpu", "cpu", "--format", "json").out)
    assert document["format_version"] == 1
    assert len(document["cases"]) == 12
    for case in document["cases"]:
        assert (case["parameters"], case["macs"]) == COUNTS[case["network"]]
        assert case["batch"] == (64 if case["network"] == "vgg-a" else 128)
    assert [(s["framework"], s["cuda"], s["cudnn"]) for s in document["stacks"]] == [
        ("pytorch", None, None),
        ("tensorflow", None, None),
        ("jax", None, None),
    ]


@pytest.mark.parametrize("driver", [None, "535.54.03", "580.65.06"])
def test_a_p100_gets_cuda_12_and_a_cudnn_that_has_code_for_it(driver):
    stacks = plan(gpus=("p100",), driver=driver).stacks
    assert len(stacks) == 3
    for stack in stacks:
        assert version_key(stack.gpu.cuda)[0] == 12
        assert version_key(stack.gpu.cudnn) < (9, 11)


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [
        (None, ["12.8", "12.3", "12.9"]),
        ("535.54.03", ["12.8", "12.3", "12.9"]),
        ("570.26", ["12.8", "12.9", "12.9"]),
        ("580.65.06", ["13.2", "12.9", "13.5"]),
        ("580", ["13.2", "12.9", "13.5"]),
    ],
)
def test_an_h100_gets_the_newest_cuda_that_its_driver_runs(driver, cuda):
    assert [stack.gpu.cuda for stack in plan(gpus=("h100",), driver=driver).stacks] == cuda


def test_ptx_that_the_driver_cannot_compile_is_avoided_or_warned_of():
    assert plan(gpus=("h100",), driver="535.54.03").cautions == []
    named = plan(gpus=("h100",), driver="535.54.03", stacks=("tensorflow-2.22-cuda12.9",))
    (caution,) = named.cautions
    assert caution.startswith("tensorflow-2.22-cuda12.9 on h100: it brings PTX")
    assert "--stack tensorflow-2.16-cuda12.3 has no such risk" in caution
    assert plan(gpus=("h100",), driver="570.26").cautions == plan(gpus=("a100",)).cautions == []


def test_a_run_cannot_claim_a_newer_driver_than_is_installed():
    with pytest.raises(DlmarksError, match=r"this machine has 535\.54\.03"):
        require_present(plan(H100, driver="580").devices[0], machine(H100))


def test_a_fitting_stack_that_is_built_wins_over_a_newer_one():
    built = {"pytorch-2.7-cuda12.6", "jax-0.12-cpu"}
    chosen = make_plan(Request(), machine(H100, driver="580.65.06"), lambda s: s.name in built)
    assert names(chosen.stacks)[::2] == ["pytorch-2.7-cuda12.6", "jax-0.12-cuda13.5"]


def test_a_framework_with_no_fitting_stack_is_skipped_with_the_reason():
    k80 = plan(gpus=("k80",), driver="470.82")
    assert [stack.gpu.cuda for stack in k80.stacks] == ["11.7", "11.8"]
    (skipped,) = k80.skipped
    assert skipped.framework == "jax"
    assert "5.0 to 12.0, not 3.7" in skipped.reason
    with pytest.raises(DlmarksError, match=r"needs driver 450\.80\.02 or later, not 418\.39"):
        plan(gpus=("p100",), driver="418.39").require_cases()
    with pytest.raises(DlmarksError, match="last driver series for Kepler is 470, not 535"):
        plan(gpus=("k80",), driver="535").require_cases()


def test_the_cpu_baseline_uses_the_gpu_images():
    cases = plan(H100, P100, gpus=("p100",)).cases
    assert [(c.device.name, c.is_baseline) for c in cases] == [("p100", False)] * 12 + [
        ("cpu", True)
    ] * 12
    assert [c.stack for c in cases[:12]] == [c.stack for c in cases[12:]]
    assert cases[0].device.uuid == P100.uuid
    assert len(plan(P100, cpu_baseline=False).cases) == 12


def test_with_no_gpu_named_or_found_the_run_is_quick_on_the_cpu():
    fallback = plan()
    assert (fallback.quick, fallback.timing.processes) == (True, 1)
    assert {(case.device.name, case.batch) for case in fallback.cases} == {("cpu", 4)}
    assert not plan(P100).quick
    assert plan(gpus=("cpu",)).timing.processes == 3


def test_a_quadro_p1000_is_not_a_p100():
    node = machine(VisibleGpu("Quadro P1000", "GPU-1", "6.1"))
    (p100, _) = make_plan(Request(gpus=("p100",)), node).devices
    with pytest.raises(DlmarksError, match=r"no p100 is visible on node1; found Quadro P1000"):
        require_present(p100, node)
    assert make_plan(Request(), node).devices[0].name == "quadro-p1000"


def test_options_repeat_and_duplicates_count_once():
    request = {"frameworks": ("jax", "JAX"), "networks": ("vgg-a", "vgg-a"), "gpus": ("cpu",)}
    cases = plan(**request, batches=(8, 16, 8), threads=(1, 2)).cases
    assert [(c.threads, c.batch) for c in cases] == [(1, 8), (1, 16), (2, 8), (2, 16)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu", "p10"], "did you mean 'p100'"),
        (["--framework", "pytroch"], "did you mean 'pytorch'"),
        (["--network", "googlnet"], "did you mean 'googlenet'"),
        (["--study", "deepmark"], "did you mean 'deepmarks'"),
        (["--stack", "jax-0.12-cpuu"], "did you mean 'jax-0.12-cpu'"),
        (["--runtime", "dokcer"], "did you mean 'docker'"),
        (["--precision", "fp23"], "did you mean 'fp32'"),
        (["--mode", "zzz"], "choose from standard"),
        (["--format", "jsno"], "did you mean 'json'"),
        (["--framwork", "jax"], "--framework"),
        (["--batch", "0"], "--batch"),
        (["--threads", "4000"], "more than the"),
        (["--driver", "new"], "not a driver version"),
        (["--cuda", "twelve"], "not a CUDA version"),
        (["--cudnn", "9.x"], "not a cuDNN version"),
        (["--common-with", "p10"], "did you mean 'p100'"),
        (["--common-with", "p100@new"], "not a driver version"),
        (["--common-with", "cpu"], "takes a GPU"),
        (["--python", "true", "--cuda", "12"], "nothing to choose from"),
        (["--stack", "jax-0.12-cuda13.5", "--cuda", "12"], "it has CUDA 13.5, not 12"),
        (["--stack", "jax-0.12-cuda13.5", "--common-with", "p100"], "the p100 cannot run it"),
        (["--network", "no/such.yaml"], "there is no network file"),
        (["--python", "/no/such/python"], "there is no program"),
        (["--python", "true"], "not a working Python"),
        (["--python", "true", "--runtime", "docker"], "drop one of the two"),
        (["--gpu", "p100", "--stack", "jax-0.12-cuda13.5"], "cannot run on p100"),
        (["--gpu", "p100", "--stack", "jax-0.12-cpu"], "it has no CUDA"),
    ],
)
def test_bad_input_is_explained(cli, arguments, message):
    done = cli("plan", *arguments, status=2)
    assert message in done.err
    assert done.out == ""


def test_a_study_that_misspells_a_network_is_given_the_line(cli, folder):
    (folder / "s.yaml").write_text("workloads:\n  - network: alexnet\n  - network: overfit\n")
    error = cli("plan", "--study", folder / "s.yaml", status=2).err
    assert "s.yaml:3: unknown network 'overfit'" in error
    assert "did you mean 'overfeat'" in error


def test_two_networks_may_not_share_a_name(folder):
    (folder / "alexnet.yaml").write_text((DATA / "tiny.yaml").read_text())
    with pytest.raises(DlmarksError, match="two networks are named alexnet"):
        plan(networks=("alexnet", str(folder / "alexnet.yaml")))


def test_the_rerun_command_selects_exactly_its_case(cli):
    whole = plan(gpus=("p100",))
    _, _, *options = shlex.split(whole.rerun_command(whole.cases[7], "apptainer"))
    (case,) = json.loads(cli("plan", *options, "--format", "json").out)["cases"]
    assert (case["device"], case["stack"], case["network"], case["batch"]) == (
        "p100",
        "tensorflow-2.22-cuda12.9-cudnn9.10",
        "googlenet",
        128,
    )


def test_an_absent_gpu_stops_the_run_before_anything_is_made(cli, tmp_path):
    error = cli("run", "--gpu", "p100", status=2).err
    assert "no p100 is visible" in error
    assert list(tmp_path.iterdir()) == []


def test_list_names_everything(cli):
    listed = json.loads(cli("list", "--format", "json").out)
    assert {network["name"] for network in listed["networks"]} > {*COUNTS, "gpt2-small"}
    assert "pytorch-2.7-cuda12.6" in cli("list", "stacks").out
    assert "Tesla P100-PCIE-16GB" in cli("list").out
