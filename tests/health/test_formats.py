"""What an administrator's tools and a vendor get."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from dlmarks.health.formats import figures
from dlmarks.health.judging.verdicts import assess
from dlmarks.results.health import Standard
from dlmarks.results.health_folder import HealthFolder
from simulated_fleet import Fleet, overheat
from support import run, unavailable

HOSTILE = ['a"b\\c\nd', "n[1-9],x", "ALL", "$(touch x); <script>alert(1)</script>\x1b[2J", "../up"]


@pytest.fixture
def sick(tmp_path):
    fleet = Fleet(6)
    overheat(fleet.gpu("gpu005", 1))
    fleet.gpu("gpu002", 0)["after"]["nvlink_errors"] = 3
    return fleet.write(tmp_path / "monday")


@pytest.fixture
def hostile(tmp_path):
    fleet = Fleet(hosts=HOSTILE)
    for host in HOSTILE:
        fleet.gpu(host, 0).update(serial=host, xids=[79])
    return fleet.write(tmp_path / "hostile")


def test_json_has_the_promised_keys_and_says_why(cli, sick):
    document = json.loads(cli("accept", sick, "--format", "json", status=1).out)
    keys = {"host", "device", "check", "verdict", "value", "unit", "limit", "reason"}
    assert document["verdict"] == "FAIL"
    assert all(keys <= row.keys() for row in document["checks"])
    (row,) = (r for r in document["checks"] if (r["verdict"], r["unit"]) == ("FAIL", "%"))
    assert (row["host"], row["device"], row["check"], row["limit"]) == ("gpu005", "gpu1", "burn", 2)
    assert row["value"] == pytest.approx(58.3, abs=0.1)
    assert "software-thermal" in row["reason"]
    assert "fans" in row["advice"]


def test_a_failing_fleet_ends_with_the_line_that_would_drain_it(cli, sick):
    last = cli("accept", sick, status=1).out.splitlines()[-1]
    assert shlex.split(last) == [
        *("scontrol", "update", "NodeName=gpu005", "State=drain"),
        "Reason=dlmarks accept: gpu1 burn",
    ]
    assert cli("accept", sick, "--format=prometheus", status=1).err == f"{last}\n"


def test_hostile_names_stay_text(cli, hostile, tmp_path):
    assert len(list(hostile.glob("nodes/*.json"))) == len(HOSTILE)
    text = cli("accept", hostile, status=1).out
    assert "\x1b" not in text
    assert "scontrol" not in text
    assert text.count("\n# Drain this node by hand: ") == len(HOSTILE)
    assert "<script" not in cli("accept", hostile, "--format=html", status=1).out
    assert r'{host="a\"b\\c\nd"} 3' in cli("accept", hostile, "--format=prometheus", status=1).out


def test_a_file_is_written_in_the_format_of_its_name_and_never_over_a_result(cli, sick):
    assert cli("accept", sick, "--out", "node.prom", status=1).out == ""
    assert 'dlmarks_accept_node_status{host="gpu005"} 3\n' in Path("node.prom").read_text()
    for stored in ("acceptance.json", "nodes/gpu001.json"):
        before = (sick / stored).read_bytes()
        assert "overwrite" in cli("accept", sick, "--out", sick / stored, status=2).err
        assert (sick / stored).read_bytes() == before


def test_a_failure_is_drawn_in_red_however_many_warnings_come_before_it(tmp_path):
    fleet = Fleet(4)
    for host in ("gpu001", "gpu002", "gpu003"):
        for number in range(4):
            fleet.gpu(host, number)["burn"]["power_limit_w"] = 650
    overheat(fleet.gpu("gpu004", 3))
    assessment = assess([HealthFolder(fleet.write(tmp_path / "run")).read()], Standard())
    picture = figures.draw(next(figures.burn_plots(assessment))).decode()
    *_, sample = re.findall(r"stroke: (#\w+); stroke-width: 2.2", picture.split("gpu004 gpu3")[0])
    assert ("gpu004 gpu3" in picture, sample) == (True, "#c1121f")


@pytest.mark.system
def test_promtool_accepts_the_metrics(cli, sick, hostile):
    folder = Path(os.environ.get("DLMARKS_TEST_ENGINES", ""), "prometheus/usr/bin")
    promtool = shutil.which("promtool") or shutil.which("promtool", path=folder)
    if not promtool:
        unavailable("promtool is not installed")
    for stored in (sick, hostile):
        text = cli("accept", stored, "--format=prometheus", status=1).out
        done = run([promtool, "check", "metrics"], input=text)
        assert done.stdout + done.stderr == ""
        # node_exporter would refuse a repeated series, which promtool lets pass.
        series = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
        assert len(series) == len(set(series)) > 100


@pytest.mark.browser
@pytest.mark.parametrize("nodes", [2, 500])
def test_the_page_puts_the_failure_first(cli, browser, tmp_path, nodes):
    overheat(gpu := (fleet := Fleet(nodes, gpus=2)).gpu("gpu002", 1))
    cli("accept", fleet.write(tmp_path / "run"), "--out", "page.html", status=1)
    page = browser.new_context(offline=True, viewport={"width": 1100, "height": 900}).new_page()
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("h1") == f"FAIL: 1 of {nodes} nodes failed (gpu002)"
    first = page.locator(".problem").first
    assert first.bounding_box()["y"] < 900
    assert all(part in first.inner_text() for part in ("gpu002 gpu1", gpu["serial"], "2026-03-02"))
    rows = page.locator(".grid tbody tr")
    assert rows.count() == nodes
    assert rows.first.inner_text().split()[:5] == ["gpu002", "PASS", "PASS", "✕", "FAIL"]
    colour = "badge => getComputedStyle(badge).backgroundColor"
    failed, passed = (page.locator(f".grid .{w}").first.evaluate(colour) for w in ("FAIL", "PASS"))
    assert failed != passed
    assert "the fleet's" in page.inner_text("#criteria")
    assert page.locator("#burn img").count() == 5
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.body.scrollHeight") < 10_000
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
