"""A shared file names no machine, gives its run's tables, and joins a folder of others."""

import getpass
import json
import re

import pytest

from dlmarks import api
from dlmarks.report.sources.shared import SharedRun
from dlmarks.report.views.contents import whole_tables
from dlmarks.results.run_folder import read_stored
from gpu_runs import write_gpu_run
from small_data import write_photos
from support import DATA, H100, P100

STORED = DATA / "releases/b2fb825/stored/runs"
SECRET = "zebra"
TELLING = {
    "rerun": f"dlmarks run --out /home/{SECRET}/run",
    "reason": f"it warned in /home/{SECRET}/model.py",
    "provenance": {
        "cpu": "Xeon",
        "gpu": P100.model,
        "gpu_uuid": P100.uuid,
        "gpu_serial": "0323218012345",
        "hosts": [f"{SECRET}-7", f"{SECRET}-8"],
        "engine": "Docker 20",
        "image": f"/home/{SECRET}/my.sif",
        "base": f"registry.{SECRET}.example/ubuntu",
        "added_packages": {f"{SECRET}lib": "1"},
        "libraries": {"blas": f"OpenBLAS 0.3 at /home/{SECRET} smith/libblas.so", "cudnn": "9.5"},
        "collective_settings": {"NCCL_SOCKET_IFNAME": SECRET},
        "worker_hash": "w",
        "seed": 1,
    },
    "telemetry": {
        "readings": 9,
        "other_processes": 1,
        "other_process_names": [f"({SECRET}); x"],
        "display_processes": [SECRET],
    },
}


def figures_of(source):
    """Every table's entries, but for the names of hosts and cards."""
    report = api.load_report(source)
    return [
        [row.entries[table.labels :] for row in table.rows] + table.legend + table.footnotes
        for table in whole_tables(report, with_results=False)
    ]


def test_a_shared_file_holds_no_name_of_the_machine_or_its_user(cli, folder):
    label = f"{getpass.getuser()} on {SECRET}-7.lab, new fan"
    run = write_gpu_run(folder / SECRET, host=f"{SECRET}-7.lab", fields=TELLING, label=label)
    done = cli("share", run, "--out", "mine")
    text = (folder.parent / "mine").read_text()
    run_id = json.loads((run / "manifest.json").read_text())["id"]
    for name in (SECRET, "smith", "aaaaaaaa", "0323218012345", getpass.getuser(), run_id, "/home"):
        assert name not in text
    assert "hidden on hidden, new fan. In them, 'hidden' stands" in " ".join(done.err.split())
    cell = api.load_report("mine").cells[0]
    assert (cell.flags, cell.environment["loaded cudnn"]) == (("shared",), "9.5")
    assert len(text) < 10_000


def test_it_gives_the_same_text_as_its_run_and_compares_as_unchanged(cli, folder):
    run = write_gpu_run(folder, frameworks=("pytorch", "jax"), cpu_baseline=True)
    cli("share", run, "--out", "mine.zip")
    again = re.sub(r"host-[0-9a-f]{6}", "node1", cli("report", "mine.zip", "--format=table").out)
    assert again == cli("report", run, "--format=table").out
    changes = api.compare(run, "mine.zip").changes
    assert [change.ratio.value for change in changes] == pytest.approx([1] * 16)


@pytest.mark.parametrize(
    "run", [DATA / "run-format-1", STORED / "study", STORED / "submitted", STORED / "keys"]
)
def test_every_kind_of_stored_run_gives_the_same_figures(cli, run):
    cli("share", run, "--out", "mine.json")
    assert figures_of("mine.json") == figures_of(run) != []


def test_it_survives_an_editor(cli, folder):
    run, path = write_gpu_run(folder / "run"), folder / "mine.txt"
    cli("share", run, "--out", path)
    tidied = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(tidied, encoding="utf-8-sig", newline="\r\n")
    assert figures_of(path) == figures_of(run)


def test_a_users_folder_and_its_files_are_not_named(cli, folder):
    request = {"networks": ("alexnet",), "image_folder": str(write_photos(folder / SECRET))}
    files = {"count": 9, "tried": 9, "unreadable": {f"{SECRET}.jpg": "cut short"}, "passes": 1}
    synthetic = {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [10]}
    feeding = {"workers": 2, "steps": 9, "seconds": 2, "waited_s": 0, "reading_s": 0}
    feeding |= {"runs_ahead": False, "shares_cores": False, "synthetic": synthetic}
    run = write_gpu_run(
        folder / "run", fields={"feeding": feeding, "image_files": files}, **request
    )
    assert f"{SECRET}.jpg" in cli("report", run).out
    cli("share", run, "--out", folder / "mine.json")
    assert SECRET not in (folder / "mine.json").read_text()
    assert figures_of(folder / "mine.json") == figures_of(run)


def test_a_file_of_the_first_format_still_opens():
    path = DATA / "shared-format-1.json"
    again = read_stored(path, SharedRun).model_dump_json(exclude_defaults=True)
    assert json.loads(again) == json.loads(path.read_text()), "no key is dropped"
    assert figures_of(path) == figures_of(STORED / "study")


def test_only_a_run_is_shared_and_never_over_its_own_files(cli, folder):
    run = write_gpu_run(folder)
    assert "not a run" in cli("share", "published:microway", "--out", "x", status=2).err
    assert "overwrite" in cli("share", run, "--out", run / "manifest.json", status=2).err


@pytest.fixture
def collection(cli, folder):
    runs = {"b": (P100, 1), "c": (H100, 12), "a": (P100, 0.95), "<script>": (P100, 0.5)}
    for name, (gpu, speed) in runs.items():
        run = write_gpu_run(folder / "runs" / name, speed, gpu=gpu)
        cli("share", run, "--out", folder / "site" / f"{name}.json")
    cli("share", write_gpu_run(folder / "quick", quick=True), "--out", folder / "site/quick.json")
    (folder / "site/README.md").write_text("Send us yours.")
    return folder / "site"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"batch":128', '"batch":0'),
        ('"ms":{"value":', '"ms":{"value":-'),
        ('"variance":', '"variance":-'),
        ('"status":"verified"', '"status":7'),
        ('"device":"p100"', '"device":"p100","task":"none"'),
        ('"status":"verified"', '"status":"verified","flags":["odd"]'),
        ('"convolutions":', '"bytes":1' + "0" * 400 + ',"convolutions":'),
        ('"format_version":1', '"format_version":2'),
        ("]}\n", ""),
    ],
)
def test_a_damaged_file_is_refused_alone_and_left_out_of_a_folder(cli, folder, old, new):
    cli("share", write_gpu_run(folder / "run"), "--out", folder / "site/good.json")
    text = (folder / "site/good.json").read_text()
    assert old in text
    (folder / "site/bad.json").write_text(text.replace(old, new))
    assert "bad.json" in cli("report", folder / "site/bad.json", status=2).err
    shown = cli("report", folder / "site").out
    assert shown.startswith("1 shared file")
    assert "Left out: bad.json" in shown


def test_a_folder_is_one_table_with_the_highest_score_first(cli, collection):
    text = cli("report", collection).out
    assert re.findall(r"(\S+)\.json", text) == ["c", "b", "a", "<script>", "quick"]
    assert "ms per batch" not in text
    assert re.search(r"<script>\.json +50\.0 \S+ +slow", text)
    assert len(json.loads(cli("report", collection, "--format", "json").out)["scores"]) == 4
    assert "overwrite" in cli("report", collection, "--out", collection / "a.json", status=2).err
    assert "name one of them" in cli("compare", collection, collection, status=2).err


@pytest.mark.parametrize("kept", [0, 9, 200])
def test_a_file_that_was_cut_short_is_named(cli, collection, kept):
    (collection / "cut.json").write_bytes((collection / "a.json").read_bytes()[:kept])
    assert "Left out: cut.json" in cli("report", collection).out


def test_files_in_an_inner_folder_are_named_or_told_apart(cli, folder, collection):
    cli("share", write_gpu_run(folder / "run", 3), "--out", collection / "old/a.json")
    assert "Left out: the shared files in old/" in cli("report", collection).out
    both = cli("report", collection, collection / "old").out
    assert re.findall(r"(\S+)\.json", both) == ["c", "old/a", "b", "site/a", "<script>", "quick"]
    assert "Left out" not in both


def test_a_file_is_priced_and_shown_by_its_name(cli, collection):
    text = cli("report", collection, "--price=a.json=500", "--price=p100@b.json=1000").out
    assert "p100@a.json gives" in text
    assert "1.90x what p100@b.json gives" in " ".join(text.split())


def test_a_strangers_device_is_not_set_against_the_users_own(cli, folder):
    def pairs(*sources, **options):
        matchups = api.load_report(sources, **options).matchups
        return [(each.grid.name, each.baseline.name) for each in matchups]

    mine = write_gpu_run(folder / "mine", cpu_baseline=True)
    cli("share", write_gpu_run(folder / "a", gpu=H100), "--out", "gpu.json")
    cli("share", write_gpu_run(folder / "b", gpu=H100, cpu_baseline=True), "--out", "both.json")
    assert pairs(mine, "gpu.json") == [("p100", "cpu")]
    assert pairs(write_gpu_run(folder / "alone"), "both.json") == [("h100", "cpu")]
    assert pairs(mine, "gpu.json", baseline="cpu") == [("p100", "cpu"), ("h100", "cpu")]


def test_two_aliases_of_one_host_are_no_change(cli, folder):
    for name in ("old", "new"):
        cli("share", write_gpu_run(folder / name), "--out", f"{name}.json")
    assert "host-" not in cli("compare", "old.json", "new.json").out


@pytest.mark.browser
def test_the_folders_page_sorts_by_any_column(cli, browser, collection):
    cli("report", collection, "--out", collection / "index.html")
    assert str(collection.parent) not in (collection / "index.html").read_text()
    page = browser.new_page()
    page.goto((collection / "index.html").as_uri())

    def after_click_on(heading):
        page.get_by_role("button", name=heading).click()
        names = page.locator("#results tbody td:nth-child(2)").all_inner_texts()
        return [name.removesuffix(".json") for name in names]

    assert after_click_on("result") == ["<script>", "a", "b", "c", "quick"]
    assert after_click_on("score") == ["c", "b", "a", "<script>", "quick"]
    assert after_click_on("score") == ["<script>", "a", "b", "c", "quick"]
    page.close()
