import json
import os
import re
import shlex
import sys
from itertools import takewhile

import pytest
from markdown.extensions.toc import slugify

from dlmarks.cli.main import cli as commands
from dlmarks.health.judging.measures import MEASURES
from dlmarks.health.judging.site_limits import TOLERANCES, read_limits
from ordinary_user import fresh_copy
from support import PROJECT, cells_of, run

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")])


def blocks_of(page):
    """Each block of code, as the line of prose before it, its language and its text."""
    return re.findall(r"^(.*)\n\n```(\w+)\n((?s:.*?))^```", page.read_text(), re.MULTILINE)


def typed(language, text):
    """The command lines of a block, without the output that it shows."""
    lines = text.replace("\\\n", "").splitlines()
    if language == "console":
        return [line[2:] for line in lines if line.startswith("$ ")]
    return lines if language == "sh" else []


def test_the_example_network_and_study_plan(cli, tmp_path):
    network, study = (
        re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)[0]
        for page in ("networks.md", "formats.md")
    )
    (tmp_path / "small.yaml").write_text(network)
    (tmp_path / "study.yaml").write_text(study)
    plan = json.loads(cli("plan", "--gpu", "cpu", "--study", "study.yaml", "--format", "json").out)
    found = {(case["network"], case["batch"]) for case in plan["cases"]}
    assert found == {("alexnet", 32), ("alexnet", 128), ("small", 64)}


def test_the_example_training_plans(cli, tmp_path):
    text = (PROJECT / "docs/accuracy.md").read_text()
    (tmp_path / "mine.yaml").write_text(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[0])
    assert "Trainings on real data: fashion-mnist" in cli("plan", "--study", "mine.yaml").out


def test_the_example_limits_are_read_and_every_limit_is_documented(tmp_path):
    text = (PROJECT / "docs/acceptance.md").read_text()
    (tmp_path / "site.yaml").write_text(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[0])
    assert read_limits(tmp_path / "site.yaml")[1]["burn_tflops"] == 620
    settings = {*TOLERANCES, *(measure.setting for measure in MEASURES.values() if measure.setting)}
    assert {setting for setting in settings if f"`{setting}`" not in text} == set()


def test_the_command_reference_is_current(tmp_path):
    run([sys.executable, PROJECT / "scripts/command_reference.py", tmp_path / "made.md"])
    made = (tmp_path / "made.md").read_text()
    assert made == (PROJECT / "docs/commands.md").read_text(), "run `make docs`"


def test_the_command_reference_has_every_command_and_option():
    text = (PROJECT / "docs/commands.md").read_text()
    for name, command in commands.commands.items():
        if not command.hidden:
            assert f"### dlmarks {name}\n" in text
            flags = (option.opts[0] for option in command.params if option.opts[0][0] == "-")
            assert [flag for flag in flags if not re.search(f"`{flag}[ `]", text)] == []


def test_every_command_line_has_only_real_options():
    lines = [
        line
        for page in PAGES
        for _, language, text in blocks_of(page)
        for line in typed(language, text)
        if line.startswith("dlmarks ")
    ]
    assert len(lines) > 100
    for line in lines:
        words = shlex.split(line, comments=True)
        _, name, *given = takewhile(lambda word: word not in ("--", "|", ">", ">>"), words)
        options = commands.commands.get(name, commands).params
        known = {"--help", *(flag for o in options for flag in (*o.opts, *o.secondary_opts))}
        assert name in {*commands.commands, *known}, line
        assert {word.split("=")[0] for word in given if word.startswith("--")} <= known, line


def test_the_site_builds_with_no_broken_link(tmp_path):
    run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=PROJECT)
    assert {page.stem for page in tmp_path.glob("*.html")} > {"index", "tutorial", "commands"}


def test_links_from_outside_the_site_lead_somewhere():
    for page in PROJECT.glob("*.md"):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = PROJECT / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in {slugify(heading, "-") for heading in headings}, page.name


@pytest.mark.frameworks
@pytest.mark.engines
def test_the_tutorial_works_as_written(docker, tmp_path):
    """In one shell, in a fresh clone, with the files that the reader is told to save."""
    clone = fresh_copy(tmp_path / "clone")
    script = ["set -e"]
    for before, language, text in blocks_of(PROJECT / "docs/tutorial.md"):
        if saved := re.search(r"Save this as `(.*?)`", before):
            (clone / saved[1]).write_text(text)
        # Whether a slowdown stands out depends on this machine's noise.
        script += (
            f"{line} || [ $? = 1 ]" if line.startswith("dlmarks compare") else line
            for line in typed(language, text)
        )
    # Only the tutorial's own installation can then supply the command.
    path = (p for p in os.get_exec_path() if not os.access(f"{p}/dlmarks", os.X_OK))
    environment = os.environ | {"PATH": os.pathsep.join(path)}
    done = run(["bash", "-c", "\n".join(script)], cwd=clone, env=environment)

    assert "Traceback" not in done.stderr
    runs = {run.name: cells_of(run) for run in (clone / "results").iterdir()}
    assert {name: [cell["status"] for cell in cells] for name, cells in runs.items()} == {
        "first": ["verified"] * 2,
        "one-thread": ["verified"],
        "my-model": ["verified"],
    }
    assert (clone / "results/first/report.html").exists()
    assert [c["ms"] for c in cells_of(clone / "first.json")] == [c["ms"] for c in runs["first"]]


def test_the_files_that_the_guides_name_exist():
    text = "".join(
        (PROJECT / name).read_text() for name in ("CONTRIBUTING.md", "docs/development.md")
    )
    named = set(re.findall(r"`([a-z_/]+(?:\.py|/))`", text)) - {"stored/", "promised/", "site/"}
    package = PROJECT / "suite/dlmarks"
    roots = (
        PROJECT,
        package,
        package / "worker",
        package / "worker/adapters/jax",
        PROJECT / "tests/promises",
    )
    assert len(named) > 50
    missing = {name for name in named if not any((root / name).exists() for root in roots)}
    assert {name for name in missing if "memory" not in name} == set()
