"""Keys are written out by hand, so a new field could be left without one."""

import json
from dataclasses import fields
from types import SimpleNamespace

import pytest

from dlmarks import json_keys
from dlmarks.api import Setting
from dlmarks.cluster.submitting import request_of
from dlmarks.dimensions import SWEPT
from dlmarks.planning.request import Request
from dlmarks.report.cells.conditions import Readings
from dlmarks.report.cells.extras import Extras
from dlmarks.report.cells.real_data import RealData


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        (Setting, json_keys.of_setting),
        (Readings, json_keys.of_readings),
        (Extras, json_keys.of_extras),
        (RealData, json_keys.of_real_data),
    ],
)
def test_each_field_of_what_is_read_back_has_one_key(kind, write):
    names = [field.name for field in fields(kind)]
    written = write(kind(**{name: name for name in names}))
    assert sorted(written.values()) == sorted(names)


def test_a_submitted_request_comes_back_whole():
    sweeps = {each.name: (each.name,) for each in SWEPT}
    request = Request(**{field.name: field.name for field in fields(Request)} | {"sweeps": sweeps})
    stored = json.loads(json.dumps(json_keys.of_request(request)))
    assert request_of(SimpleNamespace(request=stored)) == request
