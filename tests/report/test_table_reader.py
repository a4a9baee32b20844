"""Tables as people save them."""

import csv
import io
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmarks import api
from dlmarks.report.sources import delimited
from dlmarks.spreadsheet import guarded, unguarded
from stored_runs import TIMES, write_run
from support import DATA

HEADER = "device,framework,network,batch,ms\n"
CLEAN = HEADER + "p100,caffe,googlenet,128,1187\np100,caffe,vgg-a,64,71.5\nrésumé,jax,vgg-a,64,9\n"
EXPECTED = {
    ("p100", "caffe", "googlenet", 128, 1187),
    ("p100", "caffe", "vgg-a", 64, 71.5),
    ("résumé", "jax", "vgg-a", 64, 9),
}


def load(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return api.load_report([path])


def results(report):
    return {
        (c.setting.device, c.software.framework, c.workload.network, c.workload.batch, c.ms.value)
        for c in report.cells
        if c.ms
    }


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("1187", "1.187"),
    "sep line": "sep=;\n" + EUROPEAN,
    "tabs": CLEAN.replace(",", "\t").replace("1187", "1,187"),
    "thousands": CLEAN.replace("1187", '"1,187"'),
    "thousands with semicolons": CLEAN.replace(",", ";").replace("1187", "1,187"),
    "spaced thousands and units": CLEAN.replace("1187", "1\u202f187 ms"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no BOM": CLEAN.encode("utf-16-le"),
    "title in another code page": "測定、結果\n".encode("cp932") + CLEAN.encode("cp1252"),
    "commas above semicolons": "# a, b, c\n" * 9 + EUROPEAN,
    "commas in a heading": EUROPEAN.replace("ms\n", "ms;notes, if any\n"),
    "wrapped headings": EUROPEAN.replace("batch;ms", '"Batch\nsize";"Time\n(ms)"'),
    "every heading wrapped": EUROPEAN.replace(
        "device;framework;network;batch;ms",
        '"GPU\nname";"Frame\nwork";"Network\nname";"Batch\nsize";"Time\n(ms)"',
    ),
    "seconds": CLEAN.replace("ms", "Time (s)")
    .replace("1187", "1.187")
    .replace("71.5", "71.5 ms")
    .replace(",9", ",0.009"),
    "spaces before quotation marks": EUROPEAN.replace(
        "device;framework;network;batch;ms",
        '"device"; "framework"; "network"; "batch"; "ms"; "x, y, z"',
    ),
    "signs and exponents": CLEAN.replace("1187", '"+1,187"').replace("71.5", "7.15E+01"),
    "a mark with no decimals": CLEAN.replace("1187", '"1,187."'),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Results, by device; March\n\n" + CLEAN + "Measured by us\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n,").rstrip(",").replace("device", ",device"),
    "upper case": CLEAN.upper().replace("RÉSUMÉ", "résumé"),
    "spaces": CLEAN.replace(",", " , "),
    "names": CLEAN.replace("googlenet", "GoogLeNet").replace("vgg-a", "VGG (ver.a)"),
    "typed loosely": CLEAN.replace("p100,caffe,vgg", "\uff30100,Caffe.,vgg"),
    "headings": CLEAN.replace(HEADER, "GPU,Library,Model,Batch size,Time (ms)\n"),
    "two files joined": CLEAN + CLEAN,
    "missing": CLEAN
    + "".join(f"k80,f{i},vgg-a,64,{x}\n" for i, x in enumerate(["", "-", "N/A", "OOM"])),
    "wide": "device,framework,GoogLeNet,VGG (ver.a)\np100,caffe,1187,71.5\nrésumé,jax,,9\n",
    "wide with remarks and a total": "lab,device,framework,GoogLeNet,VGG-A,Remarks\n"
    "a,p100,caffe,1187,71.5,checked\nb,résumé,jax,,9,\nTotal,,,1187,80.5,\n",
    "full-width digits": CLEAN.replace("71.5", "\uff17\uff11\uff0e\uff15"),
    "Markdown with CR": CLEAN.replace(",", "|")
    .replace("ms\n", "ms\n-|-|-|-|-\n")
    .replace("\n", "\r"),
    "wide with batches and a mean": "device;framework;GoogLeNet (128);VGG-A [64] (ms)\n"
    "p100;caffe;1187;71,5\np100;Geometric mean;1187;71,5\nrésumé;jax;n/a;9\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_reads_as_the_clean_file(folder, form):
    assert results(load(folder, SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["Tesla™ K80", "Ti®", "½ A100", "Müller\u2019s", "µµ", "É"])
@pytest.mark.parametrize("blank_lines", [0, 300_000])
def test_one_rare_letter_is_read_wherever_it_stands(folder, encoding, name, blank_lines):
    content = HEADER + "\n" * blank_lines + f"{name},jax,net,1,5\n"
    assert results(load(folder, content.encode(encoding))) == {(name, "jax", "net", 1, 5)}


@pytest.mark.parametrize("name", ["研究室のGPU", "テスト機 1"])
def test_japanese_names_are_read_as_excel_saves_them(folder, name):
    content = HEADER + f"{name},jax,net,1,5\n"
    assert results(load(folder, content.encode("cp932"))) == {(name, "jax", "net", 1, 5)}


@pytest.mark.parametrize("encoding", ["cp932", "gbk", "utf-8", "utf-16"])
def test_a_code_page_is_never_guessed_silently(folder, encoding):
    notes = load(folder, f"{HEADER}計算機,jax,net,1,5\n".encode(encoding)).notes
    assert ("save it as UTF-8" in "".join(notes)) == (not encoding.startswith("utf"))


def test_the_newest_version_counts_however_it_is_written(folder):
    for old, new in [("1.9", "1.10"), ("R2", "R4"), ("2.0.0rc1", "2.0.0"), ("nightly", "0.1")]:
        rows = f"a,b,c,1,5,{old}\na,b,c,1,7,{new}\n"
        (grid,) = load(folder, HEADER.replace("ms", "ms,version") + rows).grids
        (frameworks,) = grid.counted.values()
        assert [cell.software.version for cell in frameworks["b"]] == [new, old]


def test_reporting_a_run_needs_none_of_the_libraries_for_tables():
    """A machine with no network must have each of its packages carried to it."""
    script = (
        "import sys; sys.modules.update(babel=None, chardet=None, markdown_it=None);"
        "import dlmarks.cli.main, dlmarks.checks.gpu_test_run; from dlmarks import api;"
        "api.render(api.load_report([sys.argv[1]]), 'table')"
    )
    subprocess.run([sys.executable, "-c", script, DATA / "run-format-1"], check=True)


def test_what_is_passed_over_or_assumed_is_said(folder):
    report = load(folder, SAVED_AS["missing"].replace("\n", ",5\n").replace("ms,5", "ms,price"))
    assert report.cells[-1].status == "out-of-memory"
    assert "columns not used: price" in report.notes[0]
    assert "a result is missing on 3 lines (5, 6, 7)" in report.notes[1]
    assert "vgg-a was taken at its usual batch of 64" in "".join(
        load(folder, SAVED_AS["wide"]).notes
    )


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (CLEAN.replace("71.5", "0"), 3, "is zero"),
        (CLEAN.replace("71.5", "-3"), 3, "is negative"),
        (CLEAN.replace("71.5", "fast"), 3, "not a number"),
        (CLEAN.replace("71.5", "inf"), 3, "not a number"),
        (CLEAN.replace("71.5", "7_1"), 3, "not a number"),
        (CLEAN.replace("71.5", "++7"), 3, "not a number"),
        (CLEAN.replace("71.5", "."), 3, "not a number"),
        (CLEAN.replace("71.5", "1.2e40"), 3, "out of range"),
        ("device\np100\n", 1, "no column 'ms'"),
        (CLEAN.replace("71.5", "1e999"), 3, "out of range"),
        (CLEAN.replace("71.5", "7 min"), 3, "not a number"),
        (CLEAN.replace("1187", "1,187"), 2, "6 cells and the header has 5"),
        (CLEAN.replace(",71.5", ""), 3, "4 cells and the header has 5"),
        (CLEAN.replace("1187", '"11,87"'), 3, "another decimal mark than '11,87' on line 2"),
        ("device;framework;network;batch;ms\na;b;c;1;1,187\n", 2, "could be 1.187 or 1187"),
        (CLEAN.replace("128", "12.5"), 2, "not a whole number"),
        (CLEAN.replace("128", "0"), 2, "is zero"),
        (CLEAN.replace("128", ""), 2, "batch size of googlenet is not given"),
        (CLEAN.replace("jax", ""), 4, "framework is empty"),
        (CLEAN + "P100,Caffe,VGG-A,64,72\n", 5, "line 3 gives another result"),
        (CLEAN.replace("framework", "framwork"), 1, "is 'framwork' meant to be the framework"),
        (CLEAN.replace("ms", "minutes"), 1, "no column 'ms'"),
        (CLEAN.replace("batch", "MS"), 1, "both give the ms"),
        ("device,framework,AlexNet,Price\na,b,1,2\n", 1, "'Price' is no known network"),
        (HEADER.replace("ms", "ms,ms_low,ms_high") + "a,b,c,1,5,6,7\n", 2, "must lie between"),
        (HEADER.replace("ms", "ms,status") + "a,b,c,1,5,failed\n", 2, "but there is a time"),
        (HEADER.replace("ms", "ms,notes") + 'a,b,c,1,5,"fast\na,b,d,1,6,\n', 2, "runs on into"),
        (HEADER.replace("ms", "ms,notes") + "a,b,c,1,5\na,b,d,1,1,187\n", 3, "one number or two"),
        ("device,framework,batch,AlexNet (128)\na,b,32,5\n", 2, "the heading says 128"),
        ("device,framework,AlexNet (128) [min]\na,b,5\n", 1, "only a batch size or a known unit"),
        (HEADER, 1, "no results"),
        ("", 1, "no header"),
    ],
)
def test_a_fault_gets_file_line_and_cause(folder, content, line, cause):
    with pytest.raises(api.DlmarksError) as raised:
        load(folder, content)
    assert str(raised.value).startswith(f"{folder / 'table.csv'}:{line}: ")
    assert cause in str(raised.value)


def test_results_above_the_header_are_not_lost_silently(folder):
    assert (
        "above the header were passed over on 1 line (1)"
        in load(folder, "k80,caffe,vgg-a,64,5\n" + CLEAN).notes[0]
    )


def test_only_an_export_can_claim_a_verification(folder):
    (cell,) = load(
        folder, HEADER.replace("ms", "ms,run,status,threads") + "a,b,c,1,5,1,verified,-\n"
    ).cells
    assert (cell.status, cell.run, cell.setting.threads) == ("imported", None, None)


def test_a_lopsided_interval_is_never_narrowed(folder):
    (cell,) = load(folder, HEADER.replace("ms", "ms,ms_low,ms_high") + "a,b,c,1,100,99,140\n").cells
    assert (cell.ms.low, cell.ms.high, cell.ms.factor) == (99, 140, pytest.approx(1.4))


def test_what_is_no_table_is_refused(folder):
    with pytest.raises(api.DlmarksError, match="save the sheet as CSV"):
        load(folder, b"PK\x03\x04")
    with pytest.raises(api.DlmarksError, match="is damaged"):
        load(folder, CLEAN.replace("jax", "j\0x"))
    with (folder / "table.csv").open("wb") as file:
        file.truncate(delimited.MAX_BYTES + 1)
    with pytest.raises(api.DlmarksError, match="larger than the limit of 100 MB"):
        api.load_report([folder / "table.csv"])


@given(
    times=st.lists(st.integers(1, 10**8).map(lambda n: n / 100), min_size=1, max_size=6),
    order=st.permutations(range(5)),
    delimiter=st.sampled_from(",;\t"),
    marks=st.sampled_from([".,", ",.", ", ", ".'"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_mix_of_customs_reads_back(
    tmp_path_factory, times, order, delimiter, marks, encoding, ending, quoting
):
    custom = str.maketrans(".,", marks)
    rows = [HEADER.strip().split(",")]
    rows += [
        ["é;a", "jax", "net", n, f"{ms:,.2f}".translate(custom)] for n, ms in enumerate(times, 1)
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([row[index] for index in order] for row in rows)
    report = load(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))
    assert results(report) == {("é;a", "jax", "net", n, ms) for n, ms in enumerate(times, 1)}


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(",;.\"\n\r\t\0-e0' ", max_size=5))
def test_a_mangled_table_is_reported_or_clearly_refused(tmp_path_factory, start, cut, insert):
    folder = tmp_path_factory.getbasetemp()
    try:
        outcome = api.render(load(folder, CLEAN[:start] + insert + CLEAN[start + cut :]), "json")
    except api.DlmarksError as error:
        outcome = str(error)
    assert "table.csv" in outcome


@given(st.text("'=+-@\t a", min_size=1))
def test_guarding_a_formula_is_undone_exactly(label):
    assert guarded(label).lstrip(" ")[:1] not in set("=+-@\t")
    assert unguarded(guarded(label)) == label


@pytest.mark.parametrize("source", ["made", DATA / "run-format-1", "published:convnet-benchmarks"])
def test_an_export_read_back_gives_the_same_tables(cli, folder, source):
    if source == "made":
        source = write_run(folder / "run", TIMES, cores=4, host="=cmd")
    cli("report", source, "--out", folder / "export.csv")
    before, after = api.load_report([source]), api.load_report([folder / "export.csv"])
    assert api.study_tables(after) == api.study_tables(before)
    assert after.warnings == before.warnings
    assert after.sources[0].credit == before.sources[0].credit
    old, new = api.report_document(before), api.report_document(after)
    assert new["cells"] == old["cells"]
    for name in ("geomeans", "speedups", "ranges", "best"):
        for read, written in zip(new[name], old[name], strict=True):
            assert read.pop("frameworks", None) == written.pop("frameworks", None)
            assert read == pytest.approx(written)


def test_a_report_never_overwrites_stored_results(cli, folder):
    load(folder, CLEAN)
    run, good = (write_run(folder / name, TIMES) for name in ("run", "good"))
    submitted = shutil.copytree(DATA / "releases/b2fb825/stored/runs/submitted", folder / "jobs")
    (folder / "link").symlink_to(run / "manifest.json")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for *command, out in [
        ("report", folder / "table.csv", folder / "table.csv"),
        ("report", run, run / "manifest.json"),
        ("report", run, folder / "link"),
        ("report", run, run / "submission.json"),
        ("report", run / "manifest.json", next(run.glob("cases/*/*"))),
        ("report", run, "--expect", good, good / "manifest.json"),
        ("report", run, "--expect", folder / "table.csv", folder / "table.csv"),
        ("report", run, next(good.glob("cases/*/*"))),
        ("compare", run, good, next(good.glob("logs/*/*"))),
        *(("report", submitted, path) for path in before if path.is_relative_to(submitted)),
        ("report", submitted / "parts/0/1", submitted / "submission.json"),
    ]:
        assert "would overwrite" in cli(*command, "--format=json", "--out", out, status=2).err
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    cli("report", run, "--out", run / "report.json")
