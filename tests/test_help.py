import os
import re
import shlex
import sys
from itertools import dropwhile, takewhile

import click
import pytest

from dlmarks.cli.examples import EXAMPLES
from dlmarks.cli.help import JOBS
from dlmarks.cli.main import cli as group
from promises.sandbox import write_program
from support import run

LINES = [(name, line) for name, examples in EXAMPLES.items() for line in examples.values()]
# What an example reads, and a reader would have of their own.
OWN_FILES = ("pytorch.sif",)


def test_every_command_is_under_one_job_and_has_examples():
    listed = [name for commands in JOBS.values() for name in commands]
    assert sorted(listed) == sorted(n for n, c in group.commands.items() if not c.hidden)
    assert {name for name, examples in EXAMPLES.items() if examples} == {"dlmarks", *group.commands}


@pytest.mark.parametrize("name", ["dlmarks", *group.commands])
def test_help_fits_80_columns_lists_every_option_and_ends_with_examples(cli, name):
    command = group.commands.get(name, group)
    lines = cli(*([] if command is group else [name]), "--help").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[-1].strip() == list(EXAMPLES[name].values())[-1]
    below = dropwhile(lambda line: not re.fullmatch(r"\w.*:", line), lines)
    listed = [line.split()[0] for line in below if line.startswith("  --")]
    options = (p for p in command.params if isinstance(p, click.Option) and not p.hidden)
    assert sorted(listed) == sorted(option.opts[0] for option in options)


def test_the_catalogue_fits_80_columns(cli):
    out = cli("list").out
    assert max(map(len, out.splitlines())) <= 80
    assert "caffe-1.0-cpu (retired)" in out


def test_a_long_list_of_options_has_headings(cli):
    sections = cli("run", "--help").out.split("\n\n")
    assert max(section.count("\n  --") for section in sections) <= 12
    assert "--gpu" in next(s for s in sections if s.startswith("Where to run it:"))


@pytest.mark.parametrize(("name", "line"), LINES)
def test_an_example_parses_and_names_what_exists(cli, tmp_path, name, line):
    for file in OWN_FILES:
        (tmp_path / file).touch()
    program, called, *words = takewhile(lambda word: word not in (">", ">>"), shlex.split(line))
    assert program == "dlmarks"
    assert name == "dlmarks" or any(f"dlmarks {name}" in each for each in EXAMPLES[name].values())
    if "--help" in words:
        cli(called, *words)
        return
    given = group.commands[called].make_context(called, words).params
    # Click takes any text for a name, so a plan is made with those that are no file.
    selection = [
        f"{option.opts[0]}={value}"
        for option in group.commands["plan"].params
        if "study" in given and option.name in ("study", "gpus", "frameworks", "networks")
        for value in ([given[option.name]] if option.name == "study" else given[option.name])
        if "." not in value
    ]
    if len(selection) > 1:
        cli("plan", *selection)


def test_tab_completes_in_a_real_bash(tmp_path):
    completed = {
        "repr\t": "reproduce",
        "run --qu\t": "run --quick",
        "run --study mod\t": "run --study modern",
        "plan --network goo\t --framework j\t": "plan --network googlenet --framework jax",
        "run --gpu v10\t --runtime app\t": "run --gpu v100 --runtime apptainer",
        "run --study=mod\t": "run --study=modern",
        "run --precision b\t": "run --precision bf16",
        "run --study ./my\t": "run --study ./my-study.yaml",
        "report --format mark\t": "report --format markdown",
        "report res\t": "report results/",
        "compare old pub\tmic\t": "compare old published:microway",
    }
    (tmp_path / "my-study.yaml").touch()
    (tmp_path / "results").mkdir()
    write_program(tmp_path / "bin/dlmarks", f'exec {shlex.quote(sys.executable)} -m dlmarks "$@"')
    # Ctrl-A goes back to the start of the completed line, to have it printed and not run.
    keys = "".join(f"dlmarks {typed}\x01echo \n" for typed in completed)
    environment = {"PATH": f"{tmp_path}/bin:{os.defpath}", "HOME": str(tmp_path), "TERM": "dumb"}
    done = run(
        ["bash", "--norc", "-i"],
        input=f'eval "$(dlmarks completion bash)"\n{keys}',
        env=environment,
        cwd=tmp_path,
        start_new_session=True,
    )
    assert done.stdout.splitlines() == [f"dlmarks {line}" for line in completed.values()]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(cli, shell):
    assert f"_DLMARKS_COMPLETE={shell}_complete" in cli("completion", shell).out
