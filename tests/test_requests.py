"""Requests that are too large, odd or hostile get a plain answer."""

import shlex
import sys

import pytest

from dlmarks.cli import run as run_command
from dlmarks.cli.main import cli as commands
from dlmarks.hardware.python_environment import locate_python
from dlmarks.planning.request import Request
from dlmarks.portable.sif_files import options_of
from stored_runs import write_plan
from support import command_line, run


@pytest.mark.parametrize("option", ["--repeats", "--batch", "--threads", "--ranks", "--nodes"])
@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_huge_count_is_refused_by_its_option(cli, command, option):
    assert f"{option} can be at most" in cli(command, option, 10**12, status=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("timing: {processes: 1000000000}", "s.yaml:2: processes"),
        ("quick: {step_s: 1e300}", "s.yaml:2: step_s"),
        ("threads: [99999]", "s.yaml:2: threads"),
        ("quick: {batch: 99999999999}", "s.yaml:2: batch"),
        (f"quick: {{batch: {list(range(1, 4000))}}}", "at most 10,000 cases"),
    ],
    ids=lambda value: value[:20],
)
def test_a_study_has_the_same_limits(cli, tmp_path, line, message):
    (tmp_path / "s.yaml").write_text(f"workloads: [{{network: alexnet}}]\n{line}")
    assert message in cli("plan", "--study", "s.yaml", status=2).err


@pytest.mark.parametrize(
    ("start", "layer", "message"),
    [
        ("batch: 99999999999\ninput: [4]", "", "n.yaml:1: batch"),
        (
            "batch: 1\ninput: [10]",
            "{type: dense, units: 99999999999},",
            "10,000,000,000 parameters",
        ),
        (
            "batch: 1\ninput: [1, 99999, 99999]",
            "{type: max-pool, kernel: 99999, stride: 1}, {type: flatten},",
            "2,147,483,648 values",
        ),
    ],
)
def test_a_network_has_limits_too(cli, tmp_path, start, layer, message):
    (tmp_path / "n.yaml").write_text(f"{start}\nlayers: [{layer} {{type: dense, units: 2}}]")
    assert message in cli("plan", "--network", "n.yaml", status=2).err


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("title:\u00a0mine\nframeworks: [jax]", "line 1 has a no-break space"),
        ("```yaml\ntitle: mine\n```", "remove the lines with ```"),
    ],
)
def test_what_pasting_leaves_in_a_file_is_named(cli, tmp_path, text, fix):
    (tmp_path / "s.yaml").write_text(text)
    assert fix in cli("plan", "--study", "s.yaml", status=2).err


def test_all_stacks_of_a_frameworks_version_are_rendered(cli):
    options = ("render", "--all", "--base", "debian:12", "--out", "out", "--framework")
    names = cli(*options, "tensorflow=1").out.split()
    assert sorted(names) == ["out/tensorflow-1.15-cuda10.0", "out/tensorflow-1.5-cpu"]
    assert "no stack has tensorflow=9" in cli(*options, "tensorflow=9", status=2).err


def test_a_python_in_the_current_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x").symlink_to(sys.executable)
    assert locate_python("./x") == str(tmp_path / "x")


def test_an_error_sends_no_escape_code_to_the_terminal(tmp_path):
    (tmp_path / "s.yaml").write_text('"\\e]0;title\\a\\x9b2J": 1')
    (tmp_path / "t.csv").write_text("device,framework,network,batch,ms\na,b,c,\x1b]0;title\a,1\n")
    for arguments in (("plan", "--study", "s.yaml"), ("report", "t.csv"), ("list", "\x1b]0;title")):
        said = run(command_line(*arguments), 2, cwd=tmp_path).stderr
        assert "title" in said
        assert said.replace("\n", "").isprintable()


@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-"])
def test_closed_streams_end_quietly(closing):
    assert run(["sh", "-c", f"{shlex.join(command_line('list'))} {closing}"]).stderr == ""


def test_a_sif_runs_with_all_the_settings_that_it_was_made_with(monkeypatch):
    sweeps = {"precision": ("bf16", "fp32"), "mode": ("compiled",), "step": (), "feed": ()}
    sweeps |= {"sequence": (64,), "sharding": ("full",)}
    asked = Request(
        **{"batches": (2, 4), "threads": (1,), "ranks": (2,), "scaling": "weak", "sweeps": sweeps},
        **{"label": "-a b", "repeats": 4, "sustain_s": 9, "target_percent": 3, "budget_minutes": 2},
        **{"quick": True, "tuned": True, "largest_batch": False, "cpu_baseline": False},
        checks_memory=False,
    )

    def stop(request, *_, **__):
        raise SystemExit(request)

    monkeypatch.delenv("DLMARKS_BASE")
    monkeypatch.setattr(run_command, "plan_here", stop)
    with pytest.raises(SystemExit) as stopped:
        commands.main(["run", *options_of(asked)], standalone_mode=False, obj=[])
    assert stopped.value.code == asked


@pytest.mark.parametrize("label", ["unloaded", "loaded", "fully loaded"])
def test_a_label_does_not_make_a_run_a_loaded_round(cli, tmp_path, label):
    write_plan(tmp_path / "run", lambda case: 10, label=label, networks=("alexnet",))
    text = cli("report", "run", "--expect", "run").out
    assert "1 PASS" in text
    assert "Alone against loaded" not in text
