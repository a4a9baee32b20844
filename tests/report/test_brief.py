"""What a terminal shows by default."""

import pytest

from dlmarks import api
from dlmarks.catalog.lookup import shipped
from dlmarks.progress import Progress
from dlmarks.report.formats.brief import run_text
from gpu_runs import write_gpu_run
from simulated_fleet import Fleet, overheat
from support import FRAMEWORKS, H100

WHOLE = {"frameworks": (), "cpu_baseline": True}
READINGS = {"telemetry": {"readings": 9, "energy_j": 3, "throttle": {"software-thermal": 1}}}


def widest(text):
    return max(map(len, text.splitlines()))


@pytest.mark.parametrize("study", shipped("study"))
def test_every_shipped_study_fits_80_columns(cli, tmp_path, study):
    write_gpu_run(tmp_path / "run", study=study, fields=READINGS, repeats=2, **WHOLE)
    assert widest(cli("report", "run").out) <= 80
    assert widest(cli("report", "run", "--details").out) <= 80


def test_the_verdicts_of_a_fleet_fit_80_columns(cli, tmp_path):
    fleet = Fleet(6)
    overheat(fleet.gpu("gpu005", 1))
    text = cli("accept", fleet.write(tmp_path / "run"), status=1).out
    assert widest(text.partition("To drain")[0]) <= 80


def test_the_default_is_the_main_table_in_one_piece_and_details_has_the_rest(cli, tmp_path):
    write_gpu_run(tmp_path / "run", **WHOLE)
    brief, whole = cli("report", "run").out, cli("report", "run", "--details").out
    assert brief.count("ms per batch") == 1
    assert all(word in brief for word in (*FRAMEWORKS, "speedup over", "in samples/s"))
    for title in ("cpu: Test CPU", "Best times", "Ceilings"):
        assert (title in brief, title in whole) == (False, True)


def test_a_flag_on_every_figure_is_said_once(cli, tmp_path):
    write_gpu_run(tmp_path / "all", fields=READINGS)
    write_gpu_run(tmp_path / "one", fields=READINGS, only="vgg-a")
    assert "\nThrottled: the GPU's clock" in cli("report", "all").out
    assert "[1]" not in cli("report", "all").out
    assert "[1] 222" in cli("report", "one").out


def test_two_gpus_with_no_baseline_are_held_against_each_other(cli, tmp_path):
    runs = write_gpu_run(tmp_path / "old", 2), write_gpu_run(tmp_path / "new", 9, gpu=H100)
    assert cli("report", *runs).out.startswith(f"{H100.model} is 4.50x as fast as Tesla P100")


def test_many_cases_stand_one_below_another(cli, tmp_path):
    write_gpu_run(tmp_path / "run", study="dlbench", frameworks=())
    text = cli("report", "run").out
    assert text.count("ms per batch") == 1
    assert "\nFCN-5 (4096) " in text


def test_a_line_of_progress_keeps_its_estimate_within_80_columns(capsys):
    progress = Progress()
    with progress.task("Timing", total=4) as task:
        task.advance(1)
        progress.finished_step(
            task, "  [1/4] cpu x2 tensorflow-2.22-cpu googlenet b128: 1234 ms, verified"
        )
    text = capsys.readouterr().err
    assert (widest(text) <= 80, text.endswith(" left\n")) == (True, True)


def test_a_run_ends_with_its_result_what_needs_attention_and_its_page(tmp_path):
    def ending(name, **options):
        report = api.load_report(write_gpu_run(tmp_path / name, **options))
        return " ".join(run_text(report, 80, tmp_path / "r.html").split("\n\n")[-1].split())

    good = ending("good")
    parts = ("takes 44.0 ms", "Score: 100", "expected range", "Nothing needs", "r.html")
    assert sorted(parts, key=good.index) == list(parts)
    bad = ending("bad", fields={"status": "mismatch", "step": None}, only="vgg-a")
    assert "No verified time in 1 of 4 cases (1 mismatch)" in bad
    assert "Nothing needs" not in bad
