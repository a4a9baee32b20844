"""Ranking a fleet, naming its outliers, and accepting its nodes."""

import csv
import json
import random
from dataclasses import replace

import pytest

from dlmarks.report.analysis.grids import grids_of
from dlmarks.report.analysis.model import Report, load_report
from dlmarks.report.cells.cell import FleetNode, Source
from dlmarks.report.formats.data import report_document
from dlmarks.report.views.contents import report_tables
from stored_runs import TIMES, write_plan, write_run
from support import COUNTS, FRAMEWORKS, P100


def write_fleet(path, slowdowns, seed=0, noise=0.02, extra=None):
    """Noise both in a whole node and in each of its cases."""
    draw = random.Random(seed).lognormvariate
    with path.open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["host", "device", "driver", "framework", "network", "batch", "ms"])
        for number, slowdown in enumerate(slowdowns):
            own, driver = slowdown * draw(0, noise), (extra or {}).get(number, "535.54.03")
            for framework in FRAMEWORKS:
                for network in COUNTS:
                    ms = 100 * own * draw(0, noise)
                    writer.writerow(
                        [f"node{number:03}", "p100", driver, framework, network, 64, ms]
                    )
    return path


def outliers(path):
    return {row["host"] for row in report_document(load_report(path))["fleet"] if row["outlier"]}


@pytest.mark.parametrize("seed", range(5))
def test_five_slow_nodes_of_500_are_all_named_with_at_most_one_false_alarm(tmp_path, seed):
    slow = set(random.Random(seed).sample(range(500), 5))
    named = outliers(
        write_fleet(tmp_path / "f.csv", [1.15 if n in slow else 1 for n in range(500)], seed)
    )
    assert {f"node{number:03}" for number in slow} <= named
    assert len(named) <= 6


def test_under_five_nodes_there_is_only_a_ranking(cli, tmp_path):
    table = write_fleet(tmp_path / "f.csv", [1, 1, 2, 1])
    assert outliers(table) == set()
    text = cli("report", table).out
    assert "none can be called an outlier" in text
    text = text.partition("Ranking of")[2]
    assert text.index("node002") < text.index("node000")


def test_equal_times_have_no_outlier_but_do_not_hide_one(tmp_path):
    assert outliers(write_fleet(tmp_path / "f.csv", [1] * 9, noise=0)) == set()
    assert outliers(write_fleet(tmp_path / "f.csv", [1] * 8 + [1.2], noise=0)) == {"node008"}


def test_the_report_says_what_differs_and_the_page_has_a_heat_map(cli, tmp_path):
    table = write_fleet(tmp_path / "f.csv", [1] * 7 + [1.3], extra={7: "470.82"})
    text = cli("report", table).out
    assert text.startswith("Of 8 p100 nodes, 1 stands out as slow: node007 (")
    assert "driver 470.82, not 535.54.03" in text
    assert "Speed of the p100 nodes in each case" in cli("report", table, "--format", "html").out


def verdicts(cli, *arguments, status):
    found = json.loads(cli("report", *arguments, "--format", "json", status=status).out)[
        "acceptance"
    ]
    return {row["host"]: (row["outcome"], row["reasons"]) for row in found}


def test_equally_bad_nodes_hide_from_the_median_but_not_from_expect(cli, tmp_path):
    good = write_fleet(tmp_path / "good.csv", [1] * 3, noise=0)
    bad = write_fleet(tmp_path / "bad.csv", [1.2] * 6, noise=0)
    assert outliers(bad) == set()
    assert set(verdicts(cli, bad, "--expect", good, status=1).values()) == {
        ("FAIL", "20.0% slower")
    }
    assert set(verdicts(cli, bad, "--expect", good, "--tolerance", 25, status=0).values()) == {
        ("PASS", "")
    }


HEALTHY = {"readings": 9, "utilisation": 0.98, "ecc_errors": 0, "uncorrected_ecc_errors": 0}
HEALTHY |= {"pcie_generation": 3, "max_pcie_generation": 3, "pcie_width": 16, "max_pcie_width": 16}


@pytest.mark.parametrize(
    ("seen", "outcome", "reason"),
    [
        ({"throttle": {"power-cap": 1}, "ecc_errors": 5}, "PASS", ""),
        ({"pcie_generation": 1, "utilisation": 0.05}, "PASS", ""),
        ({"pcie_generation": 1}, "FAIL", "PCIe generation 1, not 3"),
        ({"pcie_generation": 1, "max_pcie_generation": 1}, "FAIL", "PCIe generation 1"),
        ({"ecc_errors": 1, "uncorrected_ecc_errors": 1}, "FAIL", "1 uncorrected ECC error"),
        (
            {"throttle": {"hardware-thermal": 0.5}},
            "FAIL",
            "hardware-thermal in 50% of the readings",
        ),
        (
            {"ecc_errors": 2, "uncorrected_ecc_errors": None},
            "NOT RUN",
            "it has ECC errors, and the run does not say whether they were corrected",
        ),
    ],
)
def test_expect_fails_a_fast_gpu_whose_readings_show_a_fault(cli, folder, seen, outcome, reason):
    request = {"frameworks": ("jax",), "cpu_baseline": False}
    good, new = (
        write_plan(folder / name, lambda _, own=own: {"telemetry": HEALTHY | own}, P100, **request)
        for name, own in (("good", {}), ("new", seen))
    )
    found = verdicts(cli, new, "--expect", good, status=int(outcome != "PASS"))
    assert found == {"node1": (outcome, reason)}


def test_one_slow_or_failed_case_fails_a_node_and_a_missing_one_is_not_run(cli, folder):
    case = ("p100", "pytorch 2.7", "vgg-a")
    changes = {
        "same": {},
        "slow": {case: [112, 112.1, 112]},
        "broken": {case: ["failed"]},
        "cut": {case: []},
    }
    runs = [write_run(folder / name, TIMES | change, host=name) for name, change in changes.items()]
    good = write_run(folder / "good", TIMES)
    assert verdicts(cli, *runs, "--expect", good, status=1) == {
        "same": ("PASS", ""),
        "slow": ("FAIL", "12.0% slower in pytorch vgg-a"),
        "broken": ("FAIL", "failed in pytorch vgg-a"),
        "cut": ("NOT RUN", "1 case not run"),
    }
    no_jax = write_run(folder / "no jax", {k: v for k, v in TIMES.items() if "jax" not in k[1]})
    no_gpu = write_run(
        folder / "no gpu", {k: v for k, v in TIMES.items() if k[0] == "cpu"}, host="b"
    )
    assert verdicts(cli, no_jax, no_gpu, "--expect", good, status=1) == {
        "node1": ("NOT RUN", "2 cases not run"),
        "b": ("NOT RUN", "none of the expected cases"),
    }
    assert "no sense" in cli("report", good, "--expect", good, "--tolerance", "nan", status=2).err
    unknown = verdicts(cli, runs[0], "--expect", good, "--expect-link-width", 16, status=1)
    assert unknown == {"same": ("NOT RUN", "its PCIe width is unknown")}
    assert (
        "has none of these cases"
        in cli("report", good, "--expect", "published:depth", status=2).err
    )


def test_a_fleet_check_shows_each_units_burst_and_steady_rate(folder):
    def node(name, steady_ms):
        samples = {"warmup_steps": 1, "steps_per_block": 1}
        step = {"step": samples | {"samples_ms": [100] * 30 + [steady_ms] * 150}}
        request = {"frameworks": ("jax",), "networks": ("alexnet",), "cpu_baseline": False}
        run = write_plan(folder / name, lambda case: step, P100, sustain_s=20, **request)
        cells = load_report(run).cells
        return [replace(c, setting=replace(c.setting, host=name, source="")) for c in cells]

    nodes = [FleetNode(name, 1, None) for name in ("cool", "hot")]
    source = Source("fleet", node("cool", 100) + node("hot", 200), fleet=nodes)
    source.titles = {"alexnet": "AlexNet"}
    report = Report([source], grids_of([source]), [], [], [], [], [], source.titles)
    assert report.is_fleet_check
    (table,) = (table for table in report_tables(report) if table.title.startswith("Burst"))
    assert [[row.entries[i].text for i in (0, 4, 5)] for row in table.rows] == [
        ["p100@cool", "1280 examples/s", "1280 examples/s"],
        ["p100@hot", "1280 examples/s", "640 examples/s"],
    ]
