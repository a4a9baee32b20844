"""Language models in a report: tokens a second, shares of a peak, and tokens a joule."""

import pytest

from dlmarks import api
from dlmarks.report.formats.text import report_text
from dlmarks.report.views.contents import report_figures
from stored_runs import write_plan
from support import H100, P100, cells_of

MS = {"forward-backward-update": 160, "prefill": 20, "decode": 8}


def result_of(case):
    if (case.stack.framework, case.batch) == ("tensorflow", 32):
        return {"status": "out-of-memory", "step": None}
    return {
        "step": {"warmup_steps": 1, "steps_per_block": 1, "samples_ms": [MS[case.step]]},
        "telemetry": {"readings": 9, "energy_j": 4},
        "options": {"attention": "cudnn"},
        "ceilings": {"tflops": 15, "side": 4096, "gb_per_s": 500},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_plan(tmp_path_factory.mktemp("run"), result_of, H100, study="language")


def cell_in(source, network, step, batch):
    wanted = {"network": network, "step": step, "batch": batch, "framework": "jax"}
    return next(cell for cell in cells_of(source) if wanted.items() <= cell.items())


def test_training_uses_palms_formula_and_the_data_sheets_peak(run):
    cell = cell_in(run, "llama-3.2-1b", "forward-backward-update", 8)
    assert (cell["sequence"], cell["tokens_per_second"]) == (1024, 8 * 1024 / 0.16)
    operations = 6 * 1_235_746_816 + 12 * 16 * 32 * 64 * 1024
    assert cell["mfu"] == pytest.approx(cell["tokens_per_second"] * operations / 989e12)
    assert (cell["peak_source"], cell["bandwidth_utilisation"]) == ("data sheet", None)
    assert (cell["tokens_per_joule"], cell["attention"]) == (2048, "cudnn")


def test_decoding_counts_one_token_a_sequence_and_the_bytes_that_it_reads(run):
    cell = cell_in(run, "llama-3.1-8b", "decode", 1)
    assert (cell["sequence"], cell["tokens_per_second"], cell["mfu"]) == (512, 125, None)
    read = 2 * 7_504_658_432 + 512 * 131_072
    assert cell["bandwidth_utilisation"] == pytest.approx(read * 125 / 3350e9, rel=1e-4)
    assert cell_in(run, "llama-3.2-1b", "decode", 32)["tokens_per_second"] == 4000


def test_a_prefill_counts_its_prompt(run):
    assert cell_in(run, "llama-3.1-8b", "prefill", 1)["tokens_per_second"] == 512 / 0.02


def test_a_peak_that_no_data_sheet_gives_is_the_measured_one(tmp_path):
    write_plan(tmp_path, result_of, P100, study="language")
    cell = cell_in(tmp_path, "llama-3.2-1b", "prefill", 1)
    assert (cell["peak_source"], cell["mfu"]) == ("measured", cell["tflops"] / 15)


def test_an_export_gives_the_same_numbers(run, tmp_path):
    (tmp_path / "cells.csv").write_text(api.render(api.load_report(run), "csv"))
    keys = ("sequence", "tokens_per_second", "tokens_per_joule", "mfu", "bandwidth_utilisation")
    ours, again = (
        [cell[key] for cell in cells_of(source) for key in keys]
        for source in (run, tmp_path / "cells.csv")
    )
    assert again == pytest.approx(ours)


def test_someone_elses_rates_are_read_at_their_step_and_length(tmp_path):
    (tmp_path / "theirs.csv").write_text(
        "device,framework,network,step,sequence,batch,tokens/s\n"
        "h100,jax,llama-3.1-8b,decode,128,4,400\nh100,jax,llama-3.1-8b,prefill,128,1,6400\n"
    )
    cells = cells_of(tmp_path / "theirs.csv")
    assert [(cell["ms"], cell["tokens_per_second"]) for cell in cells] == [(10, 400), (20, 6400)]


def test_each_step_has_a_table_in_its_own_units_that_shows_failures(run):
    text = " ".join(report_text(api.load_report(run)).split())
    assert "tokens/s ms a token bandwidth tokens/J attention" in text
    assert "Llama 3.1 8B 1 x 512 pytorch 2.10.0 125 8.00 56% 0.250 cudnn" in text
    assert "tensorflow 2.16.2 out-of-memory" in text
    assert "Over pytorch, jax only." in text
    assert "first token, ms" in text


def test_tokens_are_drawn_by_batch_and_by_length(run):
    by_batch, by_length, *_ = report_figures(api.load_report(run))
    for figure, expected in (
        (by_batch, [(1, 125), (32, 4000)]),
        (by_length, [(512, 25_600), (2048, 102_400)]),
    ):
        ((_, lines),) = figure.panels
        assert [(x, round(y.value)) for x, y in lines[0].points] == expected
