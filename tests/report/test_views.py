"""The tables and figures that studies' results call for, from runs with chosen times."""

import pytest

from dlmarks.report.analysis.model import load_report
from dlmarks.report.formats.data import report_document
from dlmarks.report.formats.figures import write_figures
from dlmarks.report.formats.rendering import render
from dlmarks.report.views.contents import report_figures, report_tables
from stored_runs import write_plan
from support import P100, cells_of

JAX = {"frameworks": ("jax",)}


def rows_of(report, title):
    (table,) = (table for table in report_tables(report) if table.title.startswith(title))
    return [[entry.text for entry in row.entries] for row in table.rows]


def lines_of(report, name):
    (figure,) = (figure for figure in report_figures(report) if figure.name == name)
    return [[(x, y.value) for x, y in line.points] for _, lines in figure.panels for line in lines]


@pytest.fixture
def dlbench(folder):
    def result(case):
        if case.task == "largest-batch":
            return {"found_batch": 96, "reason": "out-of-memory at 100: full"}
        if case.device.is_gpu:
            return "out-of-memory" if case.batch == 64 else case.batch
        # Four threads are slower than two.
        return {1: 40, 2: 20, 4: 25}[case.threads] * case.batch

    return load_report(
        write_plan(folder, result, P100, study="dlbench", networks=("resnet-50",), **JAX)
    )


def test_scaling_efficiency_and_the_best_cpu_setting(dlbench):
    document = report_document(dlbench)
    scaling = [(row["threads"], row["speedup"], row["efficiency"]) for row in document["scaling"]]
    assert scaling == [pytest.approx(row) for row in [(1, 1, 1), (2, 2, 1), (4, 1.6, 0.4)]]
    best = [(r["batch"], r["baseline_threads"], r["speedup"]) for r in document["over_best_cpu"]]
    assert best == [pytest.approx((16, 2, 20)), pytest.approx((32, 4, 25))]
    assert rows_of(dlbench, "Scaling")[0][-1].endswith("(40%)")
    assert lines_of(dlbench, "threads-efficiency-cpu")[0][-1] == pytest.approx((4, 0.4))


def test_batches_make_a_curve_and_a_search_enters_no_average(dlbench):
    on_gpu, _ = lines_of(dlbench, "batches")
    assert on_gpu == [pytest.approx((16, 1000)), pytest.approx((32, 1000))]
    assert rows_of(dlbench, "Largest batch")[0][3:5] == ["out-of-memory at 100", "96"]
    assert 96 not in {mean.workload.batch for mean in dlbench.geomeans}
    assert not [warning for warning in dlbench.warnings if "Unfinished" in warning]


def blocks(times_ms, steps=1):
    return {"step": {"warmup_steps": 3, "steps_per_block": steps, "samples_ms": times_ms}}


def test_a_whole_training_is_measured_only_if_so_many_steps_were_timed(folder):
    def result(case):
        # 160 steps, of which the first 150 take 9 s; or just 40.
        return blocks([100, 50, 50, 30] if case.network.name == "depth-5" else [100], steps=40)

    networks = ("depth-5", "depth-15")
    run = write_plan(
        folder, result, P100, study="depth", networks=networks, cpu_baseline=False, **JAX
    )
    found = [(cell["training_s"], cell["measured_training_s"]) for cell in cells_of(run)]
    assert found == [pytest.approx((8.9, 8.9)), (pytest.approx(15), None)]
    assert render(load_report(run)).count("[1] 15.0 s") == 1, "marked as projected"
    assert [x for x, _ in lines_of(load_report(run), "by-depth")[0]] == [5, 15]


def test_a_language_models_rate_is_in_words(folder):
    run = write_plan(folder, lambda case: 100, study="tutorials", gpus=("cpu",), repeats=1, **JAX)
    rates = [row[3] for row in rows_of(load_report(run), "Whole training")]
    assert rates == ["1280 examples/s", "640 examples/s", "4000 words/s"]
    assert [cell["words_per_s"] for cell in cells_of(run)] == [None, None, pytest.approx(4000)]


def test_a_fall_from_850_to_350_after_fifty_batches_is_caught(folder):
    times = [128e3 / 850] * 50 + [128e3 / 350] * 1600
    options = {"study": "tutorials", "gpus": ("cpu",), "networks": ("cifar10",), "sustain_s": 600}
    report = load_report(write_plan(folder, lambda case: blocks(times), **options, **JAX))
    assert rows_of(report, "Burst")[0][-3:] == ["850 examples/s", "350 examples/s", "41%"]
    assert "its rate fell to 41% of its burst" in report.warnings[0]
    (line,) = lines_of(report, "sustained")
    assert (line[0][1], line[-1][1]) == pytest.approx((850, 350))


def egpu(folder, label, lanes):
    def result(case):
        if case.task == "transfer":
            link = {"readings": 9, "pcie_generation": 3, "pcie_width": lanes}
            return blocks([0.01 + case.network.bytes / (0.8e6 * lanes)]) | {"telemetry": link}
        return 10 + 8 / lanes * (case.feed == "host")

    return write_plan(folder / label, result, P100, study="egpu", label=label, repeats=1, **JAX)


def test_copies_and_feeds_show_what_the_link_costs(folder):
    report = load_report(egpu(folder, "m2", lanes=4))
    copies = rows_of(report, "Copies")
    assert copies[0][1:5] == ["4 B to device, pinned", "jax 0.12.1", "10.0", "-"]
    assert copies[-1][4:] == ["3.20", "PCIe 3 x4, 3.9 GB/s", "81%"]
    assert {tuple(row[2:]) for row in rows_of(report, "Cost of feeding")} == {
        ("10.0", "12.0", "1.20x")
    }
    assert report.notes == []


def test_two_labels_stand_side_by_side(folder):
    report = load_report([egpu(folder, "m2", lanes=4), egpu(folder, "thunderbolt", lanes=2)])
    tables = [
        table for table in report_tables(report) if table.title.startswith("Side by side: p100")
    ]
    assert [table.headers[-1] for table in tables] == ["thunderbolt / m2"] * 3
    assert [table.rows[-1].entries[-1].text for table in tables] == ["1.00x", "1.17x", "2.00x"]
    assert len(set(write_figures(report, folder / "figures", ["svg"]))) == len(
        report_figures(report)
    )


def test_the_published_depth_table_gives_back_its_seconds():
    cells = cells_of("published:depth")
    seconds = {(c["threads"], c["ranks"], c["curve_position"]): c["training_s"] for c in cells}
    assert len(seconds) == 24
    expected = {(1, 1, 5): 1624, (16, 1, 75): 985, (None, 1, 60): 192, (None, 2, 75): 181}
    assert {key: seconds[key] for key in expected} == pytest.approx(expected, abs=0.001)


def test_an_export_keeps_what_the_views_need(cli, folder):
    run = egpu(folder, "m2", lanes=4)
    for source in (run, "published:depth"):
        cli("report", source, "--out", "export.csv")
        assert report_tables(load_report("export.csv")) == report_tables(load_report(source))


def test_a_wide_table_is_split_and_loses_no_column(folder):
    run = write_plan(folder, lambda case: 1, P100, study="dlbench", cpu_baseline=False, **JAX)
    report = load_report(run)
    pieces = [table for table in report_tables(report) if table.title.startswith("p100")]
    headers = [header for table in pieces for header in table.headers[1:]]
    assert headers == list(map(report.heading, report.grids[0].columns))
    assert [len(table.headers) for table in pieces] == [8, 8, 8]
