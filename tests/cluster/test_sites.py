"""What `submit` asks for at sites of many layouts, each given as what its `sinfo` prints."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from dlmarks.cluster.gpu_labels import card_of_feature, card_of_type
from dlmarks.cluster.refusals import remedy_for
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.site import Site
from dlmarks.cluster.submitting import Order, request_of, submission_of
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu
from dlmarks.home import Home
from dlmarks.planning.devices import require_present
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.running.suite import RunOptions
from promises.sandbox import write_program
from support import DATA, machine, run

ONE_CASE = ("--network", "alexnet", "--framework", "pytorch")


@pytest.fixture
def site(tmp_path, monkeypatch):
    def lay_out(name):
        write_program(tmp_path / "bin/sinfo", f"/bin/cat '{DATA}/sinfo/{name}.txt'")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    return lay_out


@pytest.fixture
def submit(cli, site):
    def dry_run(layout, gpu, *options, status=0):
        site(layout)
        return cli("submit", "--gpu", gpu, *ONE_CASE, "--dry-run", *options, status=status)

    return dry_run


def asked(script, *names):
    lines = (shlex.split(line) for line in script.splitlines() if line.startswith("#SBATCH "))
    return [word for _, word, *_ in lines if word[2:].partition("=")[0] in names]


@pytest.mark.parametrize(
    ("layout", "gpu", "expected"),
    [
        ("sizes", "NVIDIA A100-SXM4-80GB", "--gres=gpu:a100l:1"),
        ("sizes", "a100", "--gres=gpu:a100:1"),
        ("sizes", "a100-40gb", "--gres=gpu:a100:1"),
        ("sizes", "Quadro RTX 8000", "--gres=gpu:rtx8000:1"),
        ("sizes", "sm_75", "--gres=gpu:rtx8000:1"),
        ("types", "h100", "--gres=gpu:nvidia_h100_80gb_hbm3:1"),
        ("types", "h100-nvl", "--gres=gpu:h100_nvl:1"),
        ("types", "rtx3090", "--gres=gpu:3090:1"),
        ("types", "p100", "--gres=gpu:teslap100:1"),
        ("types", "a40", "--gres=gpu:nvidia_a40:1"),
        ("types", "Tesla V100-SXM2-32GB", "--gres=gpu:tesla_v100-sxm2-32gb:1"),
        ("untyped", "v100", "--constraint=v100 --gres=gpu:1"),
        ("untyped", "a100", "--constraint=nvidia_a100 --gres=gpu:1"),
        ("whole-nodes", "a100", ""),
        ("features", "a100-80gb", "--constraint=GPU_MEM:80GB --gres=gpu:a100:1"),
        ("features", "v100", "--gres=gpu:volta:1"),
        ("features", "h100", "--gres=gpu:H100-80G:1"),
        ("features", "l40s", "--gres=gpu:l40s:1"),
    ],
)
def test_the_gpu_is_asked_for_in_the_sites_words(submit, layout, gpu, expected):
    assert asked(submit(layout, gpu).out, "gres", "constraint") == expected.split()


@pytest.mark.parametrize(
    ("layout", "gpu", "listed"),
    [
        ("sizes", "h100", ["a100 (", "a100l", "rtx8000"]),
        ("sizes", "a10", ["a100 ("]),
        ("sizes", "a100-64gb", ["a100 (feature 40gb)", "a100l (feature 80gb)"]),
        ("types", "v100", ["tesla_v100-pcie-16gb", "tesla_v100-sxm2-32gb"]),
        ("types", "a100", ["a100_1g.5gb (a MIG slice)", "a100_2g (a MIG slice)", "a100_3g.20gb"]),
        ("types", "sm_80", ["a100_2g (a MIG slice)"]),
        ("untyped", "h100", ["no type (feature v100)"]),
        ("features", "v100-16gb", ["volta (feature v100-32)"]),
        ("features", "p4", ["tesla"]),
        ("features", "p100", ["p100x, p100y"]),
    ],
)
def test_a_card_that_is_absent_or_in_doubt_is_refused_with_the_types(submit, layout, gpu, listed):
    cause, _, fix = submit(layout, gpu, status=2).err.partition("cause:")[2].partition("fix:")
    assert [name for name in listed if name not in cause] == []
    assert "--gres" in fix


def test_doubt_about_the_card_is_said(submit):
    assert "The job checks it" in submit("whole-nodes", "a100").err
    assert "The job checks it" in submit("untyped", "a100-80gb").err
    assert "a100l (feature 80gb), which may be" in submit("sizes", "NVIDIA A100-SXM4-80GB").err
    assert "--gpu a100-80gb" in submit("features", "a100").err
    assert "Slurm" not in submit("untyped", "v100").err + submit("sizes", "a100-80gb").err


@pytest.mark.parametrize(
    ("layout", "gpu", "options", "expected"),
    [
        ("types", "v100", ["--gres", "gpu:mine:2"], "--gres=gpu:mine:2"),
        ("types", "v100", ["--sbatch=--gpus=1"], ""),
        ("sizes", "a100", ["--gres", "none"], ""),
        ("untyped", "v100", ["--gres", "none"], "--constraint=v100"),
        ("untyped", "v100", ["--constraint", "ib|x"], "--constraint=ib|x&v100 --gres=gpu:1"),
        ("untyped", "v100", ["--constraint", "v100"], "--constraint=v100 --gres=gpu:1"),
        ("untyped", "v100", ["--sbatch=-Cib"], "--gres=gpu:1 --constraint=ib&v100"),
        ("sizes", "a100", ["--partition", "long"], "--gres=gpu:a100l:1"),
        ("sizes", "a100", ["--sbatch=-p long"], "--gres=gpu:a100l:1"),
        ("sizes", "a100", ["--constraint", "40gb|80gb&80gb"], "--gres=gpu:a100l:1"),
    ],
)
def test_the_users_options_decide(submit, layout, gpu, options, expected):
    found = asked(submit(layout, gpu, *options).out, "gres", "constraint")
    assert [word for word in found if "40gb|" not in word] == expected.split()


@pytest.mark.parametrize(
    ("layout", "gpu", "options"),
    [
        ("whole-nodes", "a100", []),
        ("whole-nodes", "cpu", []),
        ("sizes", "a100", ["--memory", "none"]),
        ("sizes", "a100", ["--sbatch=--mem-per-cpu=4G"]),
        ("sizes", "a100", ["--memory", "8G", "--sbatch=--mem-per-gpu 4G"]),
    ],
)
def test_memory_is_left_out(submit, layout, gpu, options):
    assert asked(submit(layout, gpu, *options).out, "mem", "nodes") == ["--nodes=1"]


@pytest.mark.parametrize(
    ("layout", "gpu", "expected"),
    [
        ("sizes", "a100", "wren-a01 a100:8 wren-a02 a100:8 wren-b01 a100l:4 wren-b02 a100l:4"),
        ("sizes", "a100-80gb", "wren-b01 a100l:4 wren-b02 a100l:4"),
        ("untyped", "a100", "heron03 4 heron04 4"),
        ("whole-nodes", "a100", "swift-301 swift-302 swift-303"),
        ("features", "h100", "kite05 H100-80G:4 kite06 nvidia_h100_80gb:4"),
    ],
)
def test_a_fleet_has_each_node_with_the_card_under_its_own_type(submit, layout, gpu, expected):
    found = asked(submit(layout, gpu, "--every", "node").out, "nodelist", "gres")
    assert [word.split("=")[1].removeprefix("gpu:") for word in found] == expected.split()


@pytest.mark.parametrize(
    ("label", "card", "sizes"),
    [
        ("A100", "a100", {40, 64, 80}),
        ("a100_80", "a100", {80}),
        ("a10080gb", "a100", {80}),
        ("gpu-a100-80g", "a100", {80}),
        ("a100sxm4", "a100", {40, 80}),
        ("v100l", "v100", {16, 32}),
        ("v100s", "v100s", {32}),
        ("a10g", "a10g", {24}),
        ("a6000", "rtx-a6000", {48}),
        ("rtx_3080_ti", "rtx3080ti", {12}),
        ("geforce_rtx_4090", "rtx4090", {24}),
        ("rtx6000_ada", "rtx6000-ada", {48}),
        ("rtx6000", "quadro-rtx-6000", {24}),
        ("h100_pcie_nvl", "h100-nvl", {94}),
        ("gtx1060_6g", "gtx1060", {6}),
        *(
            (label, None, None)
            for label in [
                "a100_1g.5gb",
                "3g.20gb",
                "a100_20gb",
                "a100-mig",
                "a100_2g10gb",
                "rtx2080s",
                "mi210",
            ]
        ),
    ],
)
def test_a_type_is_read_as_its_card(label, card, sizes):
    found = card_of_type(label)
    assert ((found.entry.name, found.sizes) if found else (None, None)) == (card, sizes)


def test_other_features_are_no_cards():
    others = ("p4d.24xlarge", "m4.large", "a2-highgpu-1g", "xeon_3060", "ib", "(null)", "80gb", "")
    assert [feature for feature in others if card_of_feature(feature)] == []


def test_a_job_stops_on_another_model_than_was_named(tmp_path):
    plan = make_plan(Request(gpus=("NVIDIA A100-SXM4-80GB",)), machine())
    order = Order(SlurmSettings(), RunOptions("dlmarks submit"))
    request = request_of(submission_of(plan, machine(), "native", order, [], Home(tmp_path)))
    small, large = (
        machine(VisibleGpu(f"NVIDIA A100-SXM4-{gb}GB", "GPU-1", "8.0", gb << 30)) for gb in (40, 80)
    )
    assert make_plan(request, large).devices[0].uuid == "GPU-1"
    with pytest.raises(DlmarksError, match="found NVIDIA A100-SXM4-40GB"):
        require_present(make_plan(request, small).devices[0], small)


@pytest.mark.parametrize(
    ("reason", "fix"),
    [
        ("QOSMaxWallDurationPerJobLimit", "less with --time"),
        ("AssocGrpCPUMinutesLimit", "less with --time"),
        ("QOSMaxGRESPerUser", "fewer GPUs"),
        ("MaxGRESPerAccount", "fewer GPUs"),
        ("QOSMinGRES", "needs a GPU"),
        ("QOSMaxCpuPerUserLimit", "fewer with --cores"),
        ("QOSMinCpuNotSatisfied", "more with --cores"),
        ("AssocMaxMemPerJob", "less with --memory"),
        ("QOSMaxNodePerJobLimit", "--nodes"),
        ("QOSMaxSubmitJobPerUserLimit", "fewer jobs"),
        ("", "--time, --gres, --cores or --memory"),
    ],
)
def test_a_limit_is_advised_on_by_its_reason(reason, fix):
    said = (
        f"sbatch: error: {reason}\nsbatch: error: Batch job submission failed: Job violates "
        "accounting/QOS policy (job submit limit, user's size and/or time limits)"
    )
    assert fix in remedy_for(said).fix


def test_the_environment_is_exported_unless_the_user_chooses(submit):
    assert asked(submit("sizes", "cpu").out, "export") == ["--export=ALL"]
    assert asked(submit("sizes", "cpu", "--sbatch=--export=A").out, "export") == ["--export=A"]


def test_a_job_ignores_other_packages_of_the_same_name(submit, tmp_path):
    (tmp_path / "click.py").write_text("raise SystemExit('another click')")
    script = submit("sizes", "cpu").out
    environment = {"PYTHONPATH": str(tmp_path), "SLURM_ARRAY_TASK_ID": "0"}
    done = run(["/bin/sh"], 2, input=script, env=environment, cwd=tmp_path)
    assert "was not made by `dlmarks submit`" in done.stderr


def test_a_job_finds_a_dlmarks_that_is_only_on_the_submitters_path(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    ask = "import json, dlmarks.program as p; print(json.dumps(p.isolated_command('dlmarks')))"
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = json.loads(run([tmp_path / "bin/python", "-c", ask], env=environment).stdout)
    assert "Usage: dlmarks" in run([*command, "--help"], env={}).stdout


@pytest.mark.parametrize(
    ("layout", "options"),
    [("sizes", "--gpu a100-40gb"), ("untyped", "--gpu v100"), ("whole-nodes", "--gpu a100")],
)
def test_the_doctor_ends_with_a_command_for_the_site(cli, site, tmp_path, layout, options):
    site(layout)
    write_program(tmp_path / "bin/sbatch", "")
    assert cli("doctor").out.endswith(f"dlmarks submit {options}\n")


def test_a_check_of_every_gpu_takes_no_label_that_is_its_loaded_rounds(submit):
    options = ("--every", "gpu", "--label")
    assert "another last word" in submit("sizes", "a100", *options, "half loaded", status=2).err
    assert asked(submit("sizes", "a100", *options, "unloaded").out, "nodelist")


def test_gpus_outside_the_default_partition_are_pointed_to(site):
    site("sizes")
    listing = [n for n in Site.ask(SlurmSettings()).listing if not n.is_default]
    choice = Site(SlurmSettings(), tuple(listing)).gpu_choice("a100")
    assert (choice.kind, "--partition long" in choice.notice) == ("a100l", True)
