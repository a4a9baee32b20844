"""The study's tables, against values recomputed apart from dlmarks from the article's cells."""

import csv
import json
import re
import shutil

import pytest

from dlmarks import api
from dlmarks.catalog.paths import RECIPES
from stored_runs import write_run
from support import PROJECT

MICROWAY = RECIPES / "published/microway.csv"


@pytest.fixture(params=[MICROWAY, "published:microway"])
def microway(request, cli):
    return json.loads(cli("report", request.param, "--baseline", "cpu", "--format", "json").out)


def of(entries, **wanted):
    return [entry for entry in entries if wanted.items() <= entry.items()]


@pytest.mark.parametrize(
    ("device", "means"),
    [
        ("p100", [71.45, 215.05, 322.96, 473.22]),
        ("k80", [276.18, 832.43, 1186.68, 1127.41]),
        ("m40", [119.39, 363.69, 534.42, 502.51]),
        ("cpu", [2991.16, 7189.59, 11326.95, 13819.25]),
    ],
)
def test_geometric_means(microway, device, means):
    assert [round(mean["ms"], 2) for mean in of(microway["geomeans"], device=device)] == means


@pytest.mark.parametrize(
    ("device", "averaged", "all_pairs", "best_vgg"),
    [
        ("p100", (29.2, 41.9), (15.9, 66.5), 222),
        ("k80", (8.6, 10.8), (4.1, 15.0), 743),
        ("m40", (19.5, 25.1), (9.6, 39.6), 400),
    ],
)
def test_ranges_and_best_times(microway, device, averaged, all_pairs, best_vgg):
    for kind, expected in {"averaged": averaged, "all-pairs": all_pairs}.items():
        (span,) = of(microway["ranges"], device=device, kind=kind)
        assert (round(span["min"], 1), round(span["max"], 1)) == expected
    assert of(microway["best"], device=device, network="vgg-a")[0]["ms"] == best_vgg


def test_a_speedup_uses_only_the_frameworks_that_both_have(microway):
    (speedup,) = of(microway["speedups"], device="m40", network="vgg-a")
    assert round(speedup["speedup"], 1) == 19.5
    assert speedup["frameworks"] == ["caffe", "tensorflow", "torch7"]
    assert (speedup["speedup_low"], speedup["across_versions"]) == (None, False)


def test_rates(microway):
    (best,) = of(microway["best"], device="p100", network="vgg-a")
    assert (round(best["samples_per_s"], 1), round(best["tflops"], 1)) == (288.3, 13.2)
    assert {cell["status"] for cell in microway["cells"]} == {"imported"}
    assert len(microway["cells"]) == 62


def test_any_device_can_be_the_baseline():
    report = api.load_report(["published:microway"], baseline="K80")
    assert [matchup.grid.name for matchup in report.matchups] == ["p100", "m40", "cpu"]
    assert report.speedups[0].speedup.value == pytest.approx(276.18 / 71.45, rel=1e-4)


def test_six_tables_and_five_kinds_of_figure(cli, folder):
    assert len(api.study_tables(api.load_report(["published:microway"]))) == 6
    for kind, start in {"png": b"\x89PNG", "svg": b"<?xml"}.items():
        cli("report", "published:microway", "--format", kind, "--out", folder)
        files = sorted(folder.glob(f"*.{kind}"))
        assert [file.name.split("-")[1] for file in files] == list("12345555")
        assert all(file.read_bytes().startswith(start) for file in files)


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex", "html", "json"])
def test_published_numbers_are_credited_and_marked(output_format):
    text = api.render(api.load_report(["published:convnet-benchmarks"]), output_format)
    assert "soumith/convnet-benchmarks" in text
    assert "cuDNN R4" in text


def test_variants_and_precisions_are_not_averaged_together():
    report = api.load_report(["published:convnet-benchmarks"])
    fp32, fp16 = (mean for mean in report.geomeans if mean.workload.network == "alexnet")
    assert fp32.ms.value == pytest.approx((81 * 81 * 87 * 177 * 324) ** (1 / 5))
    assert fp16.ms.value == pytest.approx((71 * 78) ** (1 / 2))


def test_with_no_shared_framework_no_speedup_is_invented(folder):
    run = write_run(folder, {("cpu", "pytorch 2.13", "alexnet"): [1000]})
    report = api.load_report([run, "published:microway"], baseline="k80")
    assert "cpu@node1" not in [matchup.grid.name for matchup in report.matchups]
    assert "No speedup of cpu@node1 over k80: they share no framework." in report.notes


def test_a_speedup_across_generations_carries_a_footnote(folder):
    run = write_run(folder, {("p100", "tensorflow 2.22", "alexnet"): [23]})
    report = api.load_report([run, "published:microway"], baseline="p100@microway")
    table = api.study_tables(report)[0]
    assert table.rows[-2].entries[1].text == "2.00x"
    (mark,) = table.rows[-2].entries[1].marks
    assert "tensorflow 2.22 against tensorflow as published" in table.footnotes[mark - 1]


def test_two_machines_stay_apart_and_the_baseline_asks_which(cli, folder):
    runs = [
        write_run(
            folder / host,
            {("p100", "jax 0.12", "alexnet"): [10], ("cpu", "jax 0.12", "alexnet"): [cpu_ms]},
            host=host,
        )
        for host, cpu_ms in {"a": 100, "b": 300}.items()
    ]
    own = {(s.grid.name, s.baseline.name): s.speedup.value for s in api.load_report(runs).speedups}
    assert own == pytest.approx({("p100@a", "cpu@a"): 10, ("p100@b", "cpu@b"): 30})
    assert "say which: cpu@a, cpu@b" in cli("report", *runs, "--baseline", "cpu", status=2).err
    assert {s.baseline.name for s in api.load_report(runs, "cpu@b").speedups} == {"cpu@b"}


def test_runs_on_one_host_fill_one_table_unless_they_overlap(folder):
    jax, torch, again = (
        write_run(folder / str(ms), {("cpu", software, "alexnet"): [ms]})
        for software, ms in [("jax 0.12", 4), ("pytorch 2.7", 9), ("jax 0.12", 5)]
    )
    assert [m.ms.value for m in api.load_report([jax, torch]).geomeans] == pytest.approx([6])
    report = api.load_report([jax, again])
    assert [(m.grid.name, m.ms.value) for m in report.geomeans] == [
        (f"cpu@{jax}", 4),
        (f"cpu@{again}", 5),
    ]


def test_different_batches_give_no_speedup(folder):
    cpu = write_run(folder / "cpu", {("cpu", "jax 0.12", "alexnet"): [100]}, batch=4)
    gpu = write_run(folder / "gpu", {("p100", "jax 0.12", "alexnet"): [10]})
    report = api.load_report([cpu, gpu])
    assert report.speedups == []
    assert "same batch size" in report.notes[0]


def test_nothing_is_counted_twice(cli, folder):
    run = write_run(folder / "run", {("p100", "jax 0.12", "alexnet"): [10, 11, 12]})
    shutil.copytree(run, folder / "copy")
    cli("report", run, "--out", folder / "export.csv")
    # A spreadsheet rounds what it saves.
    export = folder / "export.csv"
    export.write_text(re.sub(r"(\.\d{9})\d+", r"\1", export.read_text()))
    sources = [folder / "export.csv", run, run, folder / "copy", MICROWAY, "published:microway"]
    report = api.load_report(sources)
    assert len(report.cells) == 1 + 62
    assert sum("counted once" in note for note in report.notes) == 3


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        # By its one cell, the gtx has the larger speedup; on that same cell it is slower.
        (
            ["cpu,,a,100", "cpu,,b,100", "p100,,a,2", "p100,,b,50", "gtx,,a,4"],
            "p100 is 2.00x to 50.0x as fast as cpu.",
        ),
        (
            ["cpu,1,a,16000", "cpu,28,a,800", "p100,,a,80"],
            "p100 is 10.0x as fast as cpu@threads=28.",
        ),
    ],
)
def test_the_headline_does_not_flatter(folder, rows, headline):
    lines = ["device,threads,network,ms,batch,framework", *(f"{row},1,jax" for row in rows)]
    (folder / "t.csv").write_text("\n".join(lines))
    assert api.render(api.load_report(folder / "t.csv")).startswith(headline)


def test_the_headline_is_about_the_users_run_and_admits_noise(folder):
    times = {
        ("p100", "jax 0.12", "alexnet"): [95, 115, 75],
        ("cpu", "jax 0.12", "alexnet"): [100, 120, 80],
    }
    text = api.render(api.load_report(["published:microway", write_run(folder, times)]))
    assert text.startswith("Tesla P100-PCIE-16GB (p100@node1) is 1.05x as fast as")
    assert "within noise in 1 of 1 network" in text


def test_other_tables_as_csv(cli):
    text = cli("report", "published:microway", "--format", "csv", "--table", "speedups").out
    (row,) = of(csv.DictReader(text.splitlines()), device="m40", network="vgg-a")
    assert (row["speedup"][:4], row["frameworks"]) == ("19.5", "caffe tensorflow torch7")


def test_the_documented_python_example(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/reports.md").read_text(), re.S)
    exec(example, {})
    assert "m40 vgg-a 19.5" in capsys.readouterr().out
