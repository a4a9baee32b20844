"""Versions in recipes and options, and as frameworks report them."""

import pytest

from dlmarks.catalog.versions import version_key, versions_in


def test_a_drivers_leading_zeros_do_not_count():
    assert version_key("535.54.03") == (535, 54, 3)


@pytest.mark.parametrize("text", ["", "v12", "2.1rc1", "1..2", "12.", "1!2", " 12"])
def test_a_recipe_or_option_takes_only_dotted_numbers(text):
    with pytest.raises(ValueError, match="not a version number"):
        version_key(text)


@pytest.mark.parametrize(
    ("text", "release"),
    [
        ("2.1.0a0+32f93b1", (2, 1, 0)),
        ("1.0.0-rc3", (1, 0, 0)),
        ("0.9.0.dev-c697eeab", (0, 9, 0)),
        ("2.5.1+", (2, 5, 1)),
    ],
)
def test_a_frameworks_own_version_gives_its_release(text, release):
    assert versions_in(text)[0].release == release
