"""The score, whether a device is normal, and speed for the energy and the money."""

import json
from dataclasses import replace

import pytest

from dlmarks import api
from dlmarks.report.analysis import scores
from dlmarks.report.analysis.prices import Price, parse_prices
from dlmarks.report.views.contents import report_figures
from gpu_runs import HEALTHY, write_gpu_run
from support import H100, P100

WEAK = {"ceilings": HEALTHY | {"tflops": 2.79}}


def document(cli, *arguments):
    return json.loads(cli("report", *arguments, "--format", "json").out)


def said(cli, *arguments):
    return " ".join(cli("report", *arguments).out.split())


def sensors(**readings):
    return {"telemetry": {"readings": 9, "utilisation": 0.99} | readings}


def test_the_reference_is_the_published_p100s_fastest():
    best = api.load_report("published:microway").best
    fastest = {b.cell.workload: b.cell.ms.value for b in best if b.grid.name == "p100"}
    assert fastest == scores.REFERENCE_MS


def test_a_score_is_the_geometric_mean_of_speeds_with_its_interval(cli, folder):
    slow = {"step": {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [44 * 8]}}
    run = write_gpu_run(folder / "a", 2, frameworks=("pytorch", "jax"))
    (score,) = document(cli, run)["scores"]
    factor = 1.005 ** (4.302653 / 3**0.5)
    found = [score[key] for key in ("score", "score_low", "score_high")]
    assert found == pytest.approx([200, 200 / factor, 200 * factor])
    assert (score["device"], score["version"]) == ("p100", 1)
    assert "Score: 200 (198 to 202), where the P100" in said(cli, run)
    # One of four networks at a sixteenth of that speed halves it.
    uneven = write_gpu_run(folder / "b", 2, fields=slow, only="alexnet")
    assert document(cli, uneven)["scores"][0]["score"] == pytest.approx(100)
    cli("report", run, "--out", "cells.csv")
    assert document(cli, "cells.csv")["scores"][0]["score"] == pytest.approx(200)


@pytest.mark.parametrize(
    ("options", "lack"),
    [
        ({"quick": True}, "full-size batches"),
        ({"networks": ("alexnet", "overfeat", "googlenet")}, "vgg-a at batch 64 (not run)"),
        ({"quick": True, "networks": ("mnist",)}, "the whole study deepmarks"),
        ({"quick": True, "sweeps": {"precision": ("fp16",)}}, "plain fp32"),
        ({"frameworks": ("jax",)}, "PyTorch's 4 cases of the study deepmarks"),
        ({"sweeps": {"precision": ("fp16",)}}, "plain fp32"),
        ({"fields": {"status": "unverified"}, "only": "vgg-a"}, "vgg-a at batch 64 (unverified)"),
        ({"fields": {"status": "out-of-memory", "step": None}}, "(out-of-memory)"),
    ],
)
def test_a_quick_or_partial_run_has_no_score_and_says_what_it_lacks(cli, folder, options, lack):
    run = write_gpu_run(folder, **options)
    found = document(cli, run)
    assert found["scores"] == []
    assert lack in found["unscored"][0]["lacks"]
    assert lack in said(cli, run).partition("No score: it needs")[2]


def test_an_unfinished_run_an_edited_network_and_a_published_table_have_no_score(cli, folder):
    cut = write_gpu_run(folder / "cut")
    next(cut.glob("cases/*vgg-a*/p3-a1.json")).unlink()
    assert "vgg-a at batch 64 (unfinished)" in said(cli, cut)
    kept = cut / "inputs/networks/alexnet.yaml"
    kept.write_text(kept.read_text().replace("relu", "tanh", 1))
    assert "alexnet at batch 128 (another network of that name)" in said(cli, cut)
    assert document(cli, "published:microway")["scores"] == []


def test_a_healthy_gpu_is_held_against_its_data_sheet(cli, folder):
    run = write_gpu_run(folder)
    expected = "in the expected range: it reaches 90% of its data sheet's TFLOP/s and 75% of its"
    assert expected in said(cli, run)


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        (
            {"throttle": {"power-cap": 1}, "power_limit_w": 125, "default_power_limit_w": 250},
            "cause is that it ran against a power limit of 125 W (stock is 250 W)",
        ),
        (
            {"throttle": {"software-thermal": 0.8, "hardware-slowdown": 0.2}, "temperature_c": 91},
            "cause is that heat held its clock down 80% of the time, at up to 91 °C",
        ),
        ({"other_processes": 1}, "cause is that another process was computing"),
        (
            {"pcie_width": 4, "max_pcie_width": 16},
            "explains it, though its link ran at PCIe width 4",
        ),
        ({}, "Nothing that was measured explains it."),
    ],
)
def test_a_slow_gpu_gets_the_cause_that_was_measured(cli, folder, readings, cause):
    run = write_gpu_run(folder, 0.3, fields=WEAK | sensors(**readings))
    text = said(cli, run)
    assert "slower than it should be: it reaches 30% of its data sheet's TFLOP/s" in text
    assert cause in text
    assert document(cli, run)["normality"][0]["outcome"] == "slow"


def test_a_card_at_its_stock_power_limit_is_not_held_to_its_boost_clock(cli, folder):
    capped = sensors(throttle={"power-cap": 1}, sm_clock_mhz=700, max_sm_clock_mhz=1400)
    assert "in the expected range" in said(cli, write_gpu_run(folder, fields=WEAK | capped))


def test_a_gpu_is_held_against_undisturbed_results_of_its_own_model(cli, folder):
    (folder / "shared").mkdir()
    others = [{"speed": s} for s in (1.9, 2, 2.1)]
    others += [{"speed": 9, "gpu": H100}, {"speed": 0.1, "fields": sensors(other_processes=1)}]
    for number, options in enumerate(others):
        run = write_gpu_run(folder / str(number), **options)
        cli("share", run, "--out", folder / f"shared/{number}.json")
    fed = {"sweeps": {"feed": ("host",)}}
    narrow = sensors(pcie_width=4, max_pcie_width=16)
    slow = said(cli, write_gpu_run(folder / "slow", 1.6), folder / "shared")
    assert "slower than it should be: it reaches 80% of the speed of 3 other devices" in slow
    assert "expected range" in said(cli, write_gpu_run(folder / "fine", 1.8), folder / "shared")
    # Its own shared copy is no peer.
    assert document(cli, folder / "1", folder / "shared/1.json")["normality"][0]["peers"] == 0
    cli("share", write_gpu_run(folder / "wide", 2, **fed), "--out", "wide.json")
    starved = write_gpu_run(folder / "narrow", 1, fields=narrow, **fed)
    assert "cause is that its link ran at PCIe width 4, not 16" in said(cli, starved, "wide.json")


def test_with_no_ground_it_says_so(cli, folder):
    run = write_gpu_run(folder, gpu=replace(P100, model="Quadro GP999"))
    assert "cannot tell whether this GPU's speed is normal: its data sheet's" in said(cli, run)
    assert document(cli, run, "published:microway")["normality"][0]["outcome"] == "unknown"


def test_a_run_of_a_model_is_not_told_of_the_score(cli, folder):
    text = said(cli, write_gpu_run(folder, networks=("torchvision:resnet18",)))
    assert ("score" in text, "in the expected range" in text) == (False, True)


def test_samples_a_joule_and_speed_for_the_money(cli, folder):
    old = write_gpu_run(folder / "old", 1, fields=sensors(energy_j=32))
    new = write_gpu_run(folder / "new", 6, gpu=H100, fields=sensors(energy_j=8))
    rate = (128e3 / 44 * 128e3 / 107 * 128e3 / 247 * 64e3 / 222) ** 0.25
    found = document(cli, old, new, "--price", "P100=500", "--price", "h100=$30000")
    assert [cell["samples_per_joule"] for cell in found["cells"][:4]] == [4, 4, 4, 2]
    assert [v["samples_per_joule"] for v in found["value"]] == pytest.approx([2**1.75, 2**3.75])
    assert [v["samples_per_s_per_1000"] for v in found["value"]] == pytest.approx(
        [2 * rate, rate / 5]
    )
    rented = ("--price", "p100=0.5/h", "--price", "h100=2/h")
    worth = [v["samples_per_unit_of_money"] for v in document(cli, old, new, *rented)["value"]]
    assert worth == pytest.approx([7200 * rate, 10800 * rate])
    assert "1.50x what p100 gives" in said(cli, old, new, *rented)
    figures = report_figures(api.load_report([old, new], prices=["p100=500", "h100=30000"]))
    orders = {f.name: [bar.label for bar in f.groups[0][1]] for f in figures[:2]}
    assert orders == {"value-price": ["p100", "h100"], "value-energy": ["h100", "p100"]}


@pytest.mark.parametrize(
    ("text", "price"),
    [
        ("rtx4090=1599", Price("rtx4090", 1599)),
        ("RTX 4090 = $1,599.00", Price("RTX 4090", 1599, False, "$")),
        ("a=1 599,50 €", Price("a", 1599.5, False, "€")),
        ("a=2,49 eur per hour", Price("a", 2.49, True, "EUR")),
        ("cpu@threads=4=0.10/H", Price("cpu@threads=4", 0.1, True)),
    ],
)
def test_a_price_as_people_type_it(text, price):
    assert parse_prices([text]) == [price]


@pytest.mark.parametrize(
    ("prices", "cause"),
    [
        (["p100"], "is not a price"),
        (["p100=5k"], "is not a price"),
        (["p100=3/day"], "is not a price"),
        (["p100=0"], "is zero"),
        (["p100=-5"], "is negative"),
        (["p100=5,000"], "could be 5 or 5000; write it as 5.0000 or as 5000"),
        (["p1000=5"], "p100"),
        (["p100=5", "P100=6"], "two prices"),
        (["p100=$5", "k80=6€"], "one currency"),
        (["p100=5", "k80=6/h"], "an amount an hour"),
    ],
)
def test_a_bad_price_is_refused(cli, prices, cause):
    flags = [f"--price={price}" for price in prices]
    assert cause in cli("report", "published:microway", *flags, status=2).err


def test_devices_with_no_case_in_common_are_not_ranked(cli, folder):
    one = write_gpu_run(folder / "a", networks=("alexnet",))
    other = write_gpu_run(folder / "b", gpu=H100, networks=("vgg-a",))
    error = cli("report", one, other, "--price=p100=1", "--price=h100=2", status=2).err
    assert "no case in common" in error
