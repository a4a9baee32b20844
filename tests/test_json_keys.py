"""Keys are written out by hand, so a new field could be left without one."""

from dataclasses import fields

import pytest

from dlmarks import json_keys
from dlmarks.api import Setting
from dlmarks.planning.request import Request
from dlmarks.report.cells.conditions import Readings
from dlmarks.report.cells.extras import Extras


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        (Request, json_keys.of_request),
        (Setting, json_keys.of_setting),
        (Readings, json_keys.of_readings),
        (Extras, json_keys.of_extras),
    ],
)
def test_each_field_of_what_is_read_back_has_one_key(kind, write):
    names = [field.name for field in fields(kind)]
    written = write(kind(**{name: name for name in names}))
    assert sorted(written.values()) == sorted(names)
