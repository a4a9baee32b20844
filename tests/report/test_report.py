import csv
import json

import pytest

from dlmarks.results.records import CaseKey
from dlmarks.results.run_folder import RunFolder
from stored_runs import TIMES, record, write_run
from support import DATA, assert_twelve_verified


@pytest.fixture
def report(cli, folder):
    def make(times=TIMES, **options):
        return json.loads(cli("report", write_run(folder, times, **options), "--format=json").out)

    return make


def test_a_cell_is_a_t_interval_on_the_logs_of_process_medians(report):
    (cell,) = report({("cpu", "jax 0.12", "alexnet"): [100, 200, 400]})["cells"]
    # Student's t for two degrees of freedom is 4.3027, and the logs' deviation is log 2.
    factor = 2 ** (4.302653 / 3**0.5)
    expected = (200, 200 / factor, 200 * factor)
    assert (cell["ms"], cell["ms_low"], cell["ms_high"]) == pytest.approx(expected)
    assert cell["processes"] == 3
    assert set(CaseKey.model_fields) < set(cell)


def test_one_process_gives_no_interval(report):
    document = report({("cpu", "jax 0.12", "alexnet"): [5]})
    assert "fewer than the 3 processes planned" in document["warnings"][0]
    for entry in (*document["cells"], *document["geomeans"]):
        assert (entry["ms"], entry["ms_low"], entry["ms_high"]) == (5, None, None)


def test_one_bad_process_spoils_its_cell(report):
    (cell,) = report({("cpu", "jax 0.12", "alexnet"): [5, "mismatch", 5]})["cells"]
    assert (cell["status"], cell["reason"], cell["ms"]) == ("mismatch", "it broke", None)


def test_means_and_speedups_cover_only_what_both_sides_measured(report):
    document = report()
    means = {(m["device"], m["network"]): m["ms"] for m in document["geomeans"]}
    assert list(means.values()) == pytest.approx([20, 100, 800, 3000], rel=1e-4)
    alexnet, vgg = document["speedups"]
    assert alexnet["speedup"] == pytest.approx(40, rel=1e-4)
    assert alexnet["speedup_low"] < 40 < alexnet["speedup_high"]
    assert (vgg["speedup"], vgg["frameworks"]) == (pytest.approx(10), ["pytorch"])
    assert document["warnings"] == []


def test_two_versions_of_a_framework_count_once(report):
    times = {
        ("cpu", f"{name}", "alexnet"): [ms]
        for name, ms in [("jax 0.9", 999), ("jax 0.12", 4), ("pytorch 2.7", 9)]
    }
    (mean,) = report(times)["geomeans"]
    assert (mean["ms"], mean["frameworks"]) == (pytest.approx(6), ["jax", "pytorch"])


def test_the_table(cli, folder):
    text = cli("report", write_run(folder, TIMES, cores=4), "--format", "table").out
    assert text.replace(str(folder), "RUN") == (DATA / "expected/table.txt").read_text()


def test_csv_has_a_row_for_each_cell(cli, folder):
    cli("report", write_run(folder, TIMES), "--format", "csv", "--out", "new/cells.csv")
    with (folder.parent / "new/cells.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:5] == ["device", "framework", "network", "batch", "ms"]
    assert len(rows) == len(TIMES)
    assert (rows[3]["status"], rows[3]["ms"]) == ("out-of-memory", "")


@pytest.mark.parametrize("content", ["", "{", "[]", '{"format_version": 1}'])
def test_a_damaged_case_file_is_named_and_the_rest_reported(cli, folder, content):
    damaged = next(write_run(folder, TIMES).glob("cases/cpu*/p2-a1.json"))
    damaged.write_text(content)
    done = cli("report", folder, "--format", "json")
    assert f"{damaged} is damaged" in done.err
    assert len(json.loads(done.out)["cells"]) == len(TIMES)


def test_what_is_not_a_readable_run_is_refused(cli, folder):
    manifest = write_run(folder, TIMES) / "manifest.json"
    assert str(folder) in cli("report", folder.parent, status=2).err
    assert "did you mean 'p100'" in cli("report", folder, "--baseline", "p10", status=2).err
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 99'))
    assert "upgrade dlmarks" in cli("report", folder, status=2).err


def test_a_stored_record_is_never_overwritten(folder):
    key = CaseKey(host="h", device="cpu", runtime="native", stack="s", network="n", batch=1)
    RunFolder(folder).add(record(key, 1, 5.0), "")
    with pytest.raises(FileExistsError):
        RunFolder(folder).add(record(key, 1, 6.0), "")
    assert RunFolder(folder).history(key).latest[1].step.samples_ms[1] == 5


def test_a_new_dimension_keeps_the_ids_of_stored_cases():
    class LaterKey(CaseKey):
        link: str = "any"

    fields = {
        "host": "h",
        "device": "cpu",
        "runtime": "r",
        "stack": "s",
        "network": "n",
        "batch": 1,
    }
    assert LaterKey(**fields).id == CaseKey(**fields).id
    assert LaterKey(**fields, link="m2").id != CaseKey(**fields).id


def test_a_run_in_the_first_format_opens_whole():
    assert_twelve_verified(DATA / "run-format-1", "docker")
