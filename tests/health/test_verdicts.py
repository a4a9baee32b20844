"""Verdicts on simulated fleets: each fault is found on its own device, and health is left alone."""

import json

import pytest

from dlmarks.health.examining.equipment import ring_rounds
from dlmarks.health.examining.schedule import seconds_for
from dlmarks.results.health import Options
from simulated_fleet import Fleet, not_passed, overheat, scale, slow_down


@pytest.fixture
def judge(cli, tmp_path):
    """What does not pass, by verdict, host, device and measure."""
    numbers = iter(range(99))

    def call(fleet, *options, status=1):
        run = fleet.write(tmp_path / f"run{next(numbers)}")
        return not_passed(
            cli("accept", run, *options, "--format=json", status=status).out, "measure"
        )

    return call


def test_500_healthy_nodes_at_their_stock_power_limit_all_pass(cli, tmp_path):
    run = Fleet(500, gpus=8).write(tmp_path / "monday")
    document = json.loads(cli("accept", run, "--format", "json").out)
    assert document["verdict"] == "PASS"
    assert len(document["hosts"]) == 500
    assert {row["verdict"] for row in document["checks"]} == {"PASS"}
    rates = [row for row in document["checks"] if row["measure"] == "burn_tflops"]
    assert len(rates) == 4000
    assert all("at its power limit" in row["reason"] for row in rates)


def change(*path, **values):
    def plant(part):
        for key in path:
            part = part[key]
        part.update(values)

    return plant


FAULTS_OF_A_GPU = [
    (change("under_load", generation=1), "FAIL", "pcie_generation"),
    (change("under_load", width=8), "FAIL", "pcie_width"),
    (change("wiring", "nvlinks", active=17, inactive=1), "FAIL", "nvlinks"),
    (change("wiring", "nvlinks", gb_per_s=20), "FAIL", "nvlink_gb_per_s"),
    (change(memory=60 * 10**9), "FAIL", "memory_gb"),
    (change("after", uncorrected=1), "FAIL", "uncorrected_errors"),
    (change("before", uncorrected=1), "FAIL", "uncorrected_errors"),
    (change("after", corrected=20_000), "WARN", "corrected_errors"),
    (change("after", is_remapping_pending=True), "FAIL", "open_repairs"),
    (change("after", remapped_rows=512), "FAIL", "remapped_rows"),
    (change("after", retired_pages=63), "FAIL", "retired_pages"),
    (change("after", pcie_replays=400), "FAIL", "pcie_replays_per_minute"),
    (change("after", nvlink_crc_errors=10**6), "FAIL", "nvlink_crc_per_s"),
    (change("after", nvlink_errors=1), "WARN", "nvlink_errors"),
    (change("after", unreadable=["ECC errors"]), "NOT RUN", "completion"),
    (change(xids=[48]), "FAIL", "xids"),
    (change(xids=[63]), "WARN", "xids"),
    (change(logged_xids=[13, 79]), "FAIL", "logged_xids"),
    (change("burn", wrong=1), "FAIL", "wrong_products"),
    (change("burn", power_limit_w=600), "WARN", "power_limit_w"),
    (change("burn", status="failed", reason="CUDA error"), "FAIL", "completion"),
    (change("burn", status="unrun", reason="no memory"), "NOT RUN", "completion"),
    (change(burn=None), "NOT RUN", "completion"),
    (lambda gpu: scale(gpu["burn"]["tflops"], 0.75), "FAIL", "burn_tflops"),
    (change("memory_test", wrong=1), "FAIL", "wrong_words"),
    (change("memory_test", gb_per_s=2300), "FAIL", "memory_gb_per_s"),
    (change("training", status="failed", reason="off", samples_per_s=None), "FAIL", "completion"),
]


@pytest.mark.parametrize(("plant", "verdict", "measure"), FAULTS_OF_A_GPU)
def test_a_fault_is_found_on_its_gpu_alone(judge, plant, verdict, measure):
    plant((fleet := Fleet()).gpu("gpu002", 3))
    assert judge(fleet) == {(verdict, "gpu002", "gpu3", measure)}


def test_a_hot_gpu_fails_and_other_programs_xids_do_not(judge):
    overheat((fleet := Fleet()).gpu("gpu001", 0))
    fleet.gpu("gpu003", 1)["logged_xids"] = [13, 31, 43]
    assert judge(fleet) == {
        ("FAIL", "gpu001", "gpu0", m) for m in ("slowdown_percent", "burn_tflops")
    }


def test_a_small_card_that_its_stock_power_limit_slows_passes_and_an_idle_one_fails(judge):
    def lone_t4(throttle):
        gpu = (fleet := Fleet(1, gpus=1)).gpu("gpu001", 0)
        fleet.nodes["gpu001"]["collectives"] = []
        gpu.update(model="Tesla T4", memory=16 * 10**9)
        gpu["burn"].update(tflops=[(1, 24)], clock_mhz=[(1, 800)], max_clock_mhz=1590)
        gpu["burn"].update(throttle=throttle)
        return fleet

    assert judge(lone_t4({"power-cap": 1}), status=0) == set()
    assert judge(lone_t4({})) == {("FAIL", "gpu001", "gpu0", "burn_tflops")}


def test_a_slow_node_is_found_by_the_fleet_and_a_slow_fleet_by_a_known_good_run(judge, tmp_path):
    good, fleet = Fleet().write(tmp_path / "good"), Fleet()
    for number, host in enumerate(fleet.nodes):
        for gpu in fleet.nodes[host]["devices"]:
            scale(gpu["burn"]["tflops"], 0.7)
        if number == 0:
            assert {row[1] for row in judge(fleet)} == {"gpu001"}
    assert judge(fleet, status=0) == set()
    assert len(judge(fleet, "--expect", good)) == 16
    assert judge(fleet, "--expect", good, "--tolerance", 40, status=0) == set()


def test_a_known_good_run_of_other_hardware_is_not_a_pass(judge, tmp_path):
    other = Fleet(1)
    for gpu in other.nodes["gpu001"]["devices"]:
        gpu["model"] = "NVIDIA H200"
    found = judge(Fleet(1), "--expect", other.write(tmp_path / "other"))
    assert found == {("NOT RUN", "gpu001", "node", "known_good")}


def test_a_gpu_that_is_in_use_has_no_rates(judge):
    gpu = (fleet := Fleet()).gpu("gpu001", 0)
    gpu["other_processes"] = ["python"]
    scale(gpu["burn"]["tflops"], 0.5)
    assert {row[:3] for row in judge(fleet)} == {("NOT RUN", "gpu001", "gpu0")}


FAULTS_OF_A_NODE = [
    (change(visible_gpus=3), ("FAIL", "node", "gpus")),
    (change(driver="575.51.03"), ("WARN", "node", "driver")),
    (change(host_memory=15 << 37), ("FAIL", "node", "host_memory_gb")),
    (change("ports", 1, is_active=False, is_linked=False), ("FAIL", "node", "infiniband_ports")),
    (change(ports=[]), ("FAIL", "node", "infiniband_ports")),
    (change("ports", 1, gbit_per_s=200), ("FAIL", "mlx5_1:1", "infiniband_gbit_per_s")),
    (change("links", 0, "copies", 1, gb_per_s=12), ("FAIL", "gpu1", "to_device_gb_per_s")),
    (change("links", 0, "copies", 1, wrong=1), ("FAIL", "gpu1", "wrong_copied_words")),
    (change("collectives", 0, "ranks", 2, wrong=1), ("FAIL", "gpu2", "wrong_sums")),
]


@pytest.mark.parametrize(("plant", "expected"), FAULTS_OF_A_NODE)
def test_a_fault_is_found_on_its_node_alone(judge, plant, expected):
    plant((fleet := Fleet()).nodes["gpu003"])
    assert judge(fleet) == {(expected[0], "gpu003", *expected[1:])}


def test_a_node_that_slurm_lists_with_less_memory_may_have_less(judge):
    (fleet := Fleet()).nodes["gpu001"]["host_memory"] //= 2
    fleet.tasks[0]["memory_mb"] = 1_000_000
    assert judge(fleet, status=0) == set()


def test_copies_between_gpus_name_the_gpu_or_else_the_pair(judge):
    for ends, named in (({"gpu2"}, {"gpu2"}), ({"gpu0", "gpu3"}, {"gpu0", "gpu3"})):
        for copy in (fleet := Fleet()).nodes["gpu001"]["links"][0]["copies"]:
            if copy["source"] and copy["target"] and ends <= {copy["source"], copy["target"]}:
                copy.update(gb_per_s=20, wrong=3)
        measures = ("peer_gb_per_s", "wrong_copied_words")
        assert judge(fleet) == {("FAIL", "gpu001", name, m) for name in named for m in measures}


@pytest.mark.parametrize("factor", [0.4, 0.01], ids=["below its peers", "below the floor"])
def test_pairs_name_a_slow_node_and_spare_one_between_two_slow_ones(judge, factor):
    slow_down((fleet := Fleet(9)).pairs_of("gpu003"), factor)
    assert judge(fleet) == {("FAIL", "gpu003", "node", "network_gb_per_s")}
    slow_down(fleet.pairs_of("gpu005"), factor)
    assert {row[:2] for row in judge(fleet)} == {
        *(("FAIL", "gpu003"), ("NOT RUN", "gpu004"), ("FAIL", "gpu005"))
    }


def test_of_three_nodes_the_slow_one_is_named(judge):
    slow_down((fleet := Fleet(3)).pairs_of("gpu002"), 0.4)
    assert judge(fleet) == {("FAIL", "gpu002", "node", "network_gb_per_s")}


def test_a_node_whose_pairs_hang_or_sum_wrongly_is_named(judge):
    for found in (fleet := Fleet(8)).pairs_of("gpu002"):
        found.update(status="failed", reason="it hung", timings=[])
    for found in fleet.pairs_of("gpu006"):
        found["ranks"][0]["wrong"] = 1
    assert judge(fleet) == {
        ("FAIL", "gpu002", "node", "network_completion"),
        ("FAIL", "gpu006", "node", "network_wrong_sums"),
    }


def test_sockets_fail_only_where_there_is_infiniband(judge):
    fleet = Fleet(2)
    for rank in fleet.pairs_of("gpu001")[0]["ranks"]:
        rank.update(network="Socket", transport="NET/Socket (NCCL)")
    assert judge(fleet) == {("FAIL", host, "node", "transport") for host in fleet.nodes}
    for node in fleet.nodes.values():
        node["ports"] = []
    assert judge(fleet, status=0) == set()


def test_a_node_that_left_nothing_or_a_damaged_file_has_not_run(cli, tmp_path):
    fleet = Fleet()
    del fleet.nodes["gpu001"]
    (fleet.write(tmp_path / "run") / "nodes/gpu004.json").write_text('{"format_version": 1')
    output = cli("accept", "run", "--format=json", status=1).out
    assert not_passed(output) == {("NOT RUN", host, "node") for host in ("gpu001", "gpu004")}
    assert len(not_passed(output, "check")) == 14
    assert json.loads(output)["verdict"] == "NOT RUN"
    assert json.loads(output)["drain"] == []


def test_a_site_sets_its_own_limits(judge, cli, tmp_path):
    gpu = (fleet := Fleet(2)).gpu("gpu001", 1)
    gpu["wiring"]["slot"]["generation"] = gpu["under_load"]["generation"] = 4
    assert judge(fleet) == {("WARN", "gpu001", "gpu1", "slot_generation")}
    (tmp_path / "site.yaml").write_text(
        "limits:\n- {pcie_generation: 4, burn_tflops: 1}\n- {gpu: a100, gpus: 8}\n"
    )
    assert judge(fleet, "--limits", "site.yaml", status=0) == set()
    with (tmp_path / "site.yaml").open("a") as file:
        file.write("- {gpu: H100 SXM, burn_tflops: 900}\n")
    assert len(judge(fleet, "--limits", "site.yaml")) == 8
    text = cli("accept", "run0", "--limits", "site.yaml", status=1).out
    assert "at least 900 (set by site.yaml)" in text


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "burn_tflop: 1",
            "site.yaml:2: unknown key 'burn_tflop'\n  fix: did you mean 'burn_tflops'?",
        ),
        ("wrong_products: 5", "unknown key 'wrong_products'"),
        ("gpus: many", "site.yaml:2: gpus: input should be a valid number"),
        ("burn_tflops: .nan", "site.yaml:2: burn_tflops"),
        ("burn_tflops:", "site.yaml:2: burn_tflops: input should be a valid number"),
        ("gpu: h1oo", "site.yaml:2: unknown GPU 'h1oo'"),
    ],
)
def test_a_bad_limit_is_refused_with_its_line(cli, tmp_path, entry, message):
    (tmp_path / "site.yaml").write_text(f"limits:\n- {entry}\n")
    assert message in cli("accept", "--passive", "--limits", "site.yaml", status=2).err


def test_a_trend_names_the_gpu_that_is_getting_worse_wherever_it_sits(cli, tmp_path):
    runs = []
    for week, date in enumerate(("2026-03-02", "2026-03-09", "2026-03-16", "2026-03-23")):
        fleet = Fleet(8, date=date)
        scale((fading := fleet.gpu("gpu004", 2))["burn"]["tflops"], 1 - 0.025 * week)
        fleet.gpu("gpu001", 0)["after"]["remapped_rows"] = week
        if week == 3:
            other = fleet.gpu("gpu007", 2)
            fleet.nodes["gpu004"]["devices"][2], fleet.nodes["gpu007"]["devices"][2] = other, fading
        runs.append(fleet.write(tmp_path / f"week{week}"))
    cli("accept", runs[-1])
    output = cli("accept", *reversed(runs), "--format=json", status=1).out
    assert not_passed(output, "measure") == {
        ("WARN", "gpu007", "gpu2", "burn_tflops_trend"),
        ("WARN", "gpu001", "gpu0", "remapped_rows_trend"),
    }
    assert cli("report", *runs, "--format=json", status=1).out == output


@pytest.mark.parametrize("count", range(2, 10))
def test_each_node_meets_both_neighbours_and_never_two_at_once(count):
    rounds = ring_rounds(count)
    for pairs in rounds:
        assert len({end for pair in pairs for end in pair}) == 2 * len(pairs)
    met = sorted(pair for pairs in rounds for pair in pairs)
    assert met == sorted({tuple(sorted((n, (n + 1) % count))) for n in range(count)})


def test_the_burn_takes_most_of_a_long_run():
    seconds = seconds_for(Options(minutes=240))
    assert 238 * 60 < sum(seconds.values()) < 240 * 60
    assert seconds["burn"] > 180 * 60
    assert seconds_for(Options(minutes=1, checks=["memory"])) == {"memory": pytest.approx(42)}
