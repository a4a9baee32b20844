"""What each release promised still holds. `pin_release.py` records a release's promises."""

import json
from pathlib import Path

import pytest

from promises.groups import GROUPS
from promises.sandbox import sandbox

TESTS = Path(__file__).parent
PINS = sorted(TESTS.glob("data/releases/*/promised/*.json"))


@pytest.mark.parametrize("pin", PINS, ids=lambda pin: f"{pin.parents[1].name}-{pin.stem}")
def test_a_release_keeps_its_promises(pin, tmp_path):
    promised = json.loads(pin.read_text())
    with sandbox(tmp_path, TESTS.parent, pin.parents[1] / "stored") as box:
        found = GROUPS[pin.stem](box)
    broken = [f"{subject} is gone" for subject in promised if subject not in found]
    broken += [
        f"{subject}: {fact}"
        for subject, facts in promised.items()
        for fact in facts
        if fact not in found.get(subject, facts)
    ]
    assert not broken, "\n".join(["These no longer hold:", *broken])
    if pin.stem == "csv_columns":
        for table, columns in promised.items():
            assert [column for column in found[table] if column in columns] == columns


def test_every_group_is_pinned():
    assert {pin.stem for pin in PINS} == set(GROUPS)
