import json
import re

from dlmarks.cli.main import cli as commands
from dlmarks.health.judging.measures import MEASURES
from dlmarks.health.judging.site_limits import TOLERANCES, read_limits
from support import PROJECT

PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]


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


def test_every_command_and_option_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    for name, command in commands.commands.items():
        assert f"dlmarks {name}" in text
        for option in command.params:
            spellings = [s for s in (*option.opts, *option.secondary_opts) if s.startswith("--")]
            assert not spellings or any(spelling in text for spelling in spellings), spellings


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"


def test_the_files_that_the_guides_name_exist():
    text = "".join(
        (PROJECT / name).read_text() for name in ("CONTRIBUTING.md", "docs/development.md")
    )
    named = set(re.findall(r"`([a-z_/]+(?:\.py|/))`", text)) - {"stored/", "promised/"}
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
