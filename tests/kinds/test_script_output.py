"""Metrics from what a script prints, and the files that are kept with it."""

import pytest

from dlmarks.catalog.script import Metric, Script
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256
from dlmarks.kinds.script import metrics
from dlmarks.kinds.script.matching import OUTPUT_FILE
from dlmarks.kinds.script.subject import Program
from dlmarks.processes import Command, Output, run_captured

ANY, WHOLE_LINE = r"rate: (\S+)", r"^rate: (\S+)$"
FLOOD = "." * 79 + "\n"


@pytest.fixture
def read(tmp_path):
    def value_in(text, pattern=ANY, name="rate"):
        with (tmp_path / OUTPUT_FILE).open("wb") as spool:
            output = metrics.SpooledOutput(spool)
            output.write(text.encode())
        wanted = [Metric(name=name, pattern=pattern)]
        return metrics.read_metrics(wanted, tmp_path, output.size)[0]["value"]

    return value_in


@pytest.mark.parametrize(
    ("text", "pattern", "value"),
    [
        ("\x1b[31mstep: 2  \x1b[1;34mrate: \x1b[38;5;9m642.5\x1b(B\x1b[m\n", ANY, 642.5),
        ("\x1b]0;rate: 1\x07rate: 2\x1b]0;rate: 3\x1b\\\n", WHOLE_LINE, 2),
        ("rate: 7\x1b[0m", r"rate: (\d+)\x1b", 7),
        ("rate: 12,480  mfu: 31%", ANY, 12480),
        ("rate: 1,234,567.5", ANY, 1234567.5),
        ("\r 50%|#####     |\r100%|##########|\rrate: 88.5\r\n", WHOLE_LINE, 88.5),
        ("rate: 1\x1b[2K\x1b[1Grate: 2\x1b[Aother", WHOLE_LINE, 2),
        ("rate: 40.5" + "\b" * 10 + "\rrate: 47.25" + "\b" * 11 + "\r\n", ANY, 47.25),
        ("rate: 10\b\b25\b\n", WHOLE_LINE, 25),
        ("rate: 3" + "\b" * 7 + "done", WHOLE_LINE, 3),
        ("rate: nan\nrate: -inf\nrate: 212.5\n", ANY, 212.5),
        pytest.param(f"rate: 35\n{FLOOD * 6000}rate: 950\n{FLOOD * 6000}", ANY, 950, id="long"),
        ("total\n  5\n", r"total\n\s+(\d+)", 5),
    ],
)
def test_a_pattern_sees_what_a_person_would(read, text, pattern, value):
    assert read(text, pattern) == value


@pytest.mark.parametrize("last", ["nan", "0,125", "1,5", "12,34,567"])
def test_a_last_match_that_is_no_number_fails(read, last):
    with pytest.raises(ValueError, match=f"'{last}' is not a number"):
        read(f"rate: 1\nrate: {last}\n")


def test_a_pattern_that_never_ends_fails(read):
    with pytest.raises(ValueError, match="'rate' was still matching after 3 s"):
        read("a" * 60 + "!\n", r"^(a+)+ (\d+)$")


def test_a_flood_of_output_or_of_names_fails_and_gives_no_early_number(read, monkeypatch):
    with pytest.raises(ValueError, match="more than 10,000 names"):
        read(" ".join(map(str, range(10_001))), r"(?P<n>\d+)", name="step {n}")
    monkeypatch.setattr(metrics, "MOST_BYTES", 1_000_000)
    with pytest.raises(ValueError, match="more than the limit of 1 MB"):
        read(f"rate: 1\n{FLOOD * 20_000}")


def test_a_child_that_keeps_printing_does_not_hold_its_parents_end():
    output = Output()
    assert run_captured(Command(["sh", "-c", "echo first; yes &"]), output, timeout_s=60).ok
    assert output.text().startswith("first\n")


def program(folder, command, **keys):
    return Program(Script(name="s", command=command, **keys), tuple(command), folder)


def test_imported_and_listed_files_are_kept_and_others_are_not(tmp_path):
    files = {
        "src/train.py": "import numpy, near\nfrom models.vision import net",
        "src/near.py": "import train",
        "src/models/vision/__init__.py": "from . import net",
        "src/models/vision/net.py": "from ..shared import x",
        "src/models/shared.py": "print 'of another Python'",
        "config/a/b.json": "",
        "src/unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    script = program(tmp_path, ["python", "src/train.py"], files=["conf*"])
    assert set(script.files()) == {f"scripts/{name}" for name in files if "unused" not in name}
    assert set(program(tmp_path / "src", ["python", "-m", "unused"]).files()) == {
        "scripts/unused.py"
    }
    before = script.fingerprint()
    (tmp_path / "src/near.py").write_text("")
    assert script.fingerprint() != before
    with pytest.raises(DlmarksError, match="lists 'absent'"):
        program(tmp_path, ["true"], files=["absent"]).files()
    with pytest.raises(ValueError, match="within the study's folder"):
        program(tmp_path, ["true"], files=["../x"])


def test_a_direction_leaves_a_script_the_one_that_earlier_runs_stored(tmp_path):
    metric = {"name": "m", "pattern": ANY, "unit": None}
    stored = {"name": "s", "title": None, "command": ["true"], "quick_command": None}
    stored |= {"metrics": [metric], "frameworks": [], "stacks": [], "image": None, "offline": False}
    directed = program(tmp_path, ["true"], metrics=[metric | {"better": "higher"}])
    assert directed.fingerprint() == json_sha256([stored, ["true"], {}])
