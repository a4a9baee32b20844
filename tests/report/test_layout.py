"""Tables fit a terminal and a page, and a figure shows what it cuts off."""

import re
import shutil
import subprocess

import pytest

from dlmarks import api
from dlmarks.report.formats.figures import colours_of, draw
from dlmarks.report.views.contents import report_figures
from stored_runs import TIMES, write_run
from support import unavailable

NUMBER = re.compile(r"\d+\.\d+")


@pytest.fixture
def hosts(folder):
    names = (f"node{number:02}" for number in range(26))
    return [write_run(folder / name, TIMES, host=name) for name in names]


@pytest.mark.parametrize("width", [60, 80])
def test_tables_fit_the_terminal_and_lose_no_number(cli, monkeypatch, width):
    microway = "published:microway"
    for command in (("report", microway), ("compare", microway, microway)):
        whole = cli(*command).out
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(width))
            text = cli(*command).out
        assert max(len(line) for line in text.splitlines() if "http" not in line) <= width
        assert sorted(NUMBER.findall(text)) == sorted(NUMBER.findall(whole))


def test_latex_has_no_float_and_no_block_taller_than_a_page(hosts):
    latex = api.render(api.load_report(hosts), "latex")
    assert r"\begin{table}" not in latex
    assert max(block.count("\\\\\n") for block in latex.split(r"\end{tabular}")) <= 40


@pytest.mark.system
@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_latex_sets_every_table_within_the_page(hosts, tmp_path, size):
    if not shutil.which("pdflatex"):
        unavailable("pdflatex is not installed")
    reports = map(api.load_report, (hosts, "published:microway", "published:convnet-benchmarks"))
    body = "\n".join(api.render(report, "latex") for report in reports)
    opening = rf"\documentclass[{size}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{opening}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    assert "Overfull" not in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_whisker_that_is_cut_gets_an_arrow_and_a_note(folder):
    def figure(name, times):
        run = write_run(folder / name, {("cpu", "jax 0.12", "alexnet"): times})
        return report_figures(api.load_report(run))[-1]

    noisy, steady = figure("noisy", [50, 100, 200]), figure("steady", [99, 100, 101])
    assert (noisy.reach, "arrow" in noisy.notes[-1]) == (pytest.approx(150), True)
    assert "arrow" not in steady.notes[-1]
    # Two caps, or one cap and the arrow, which is a marker of its own shape.
    shapes = [draw(f, colours_of([f]), "svg").count(b'<path id="m') for f in (noisy, steady)]
    assert shapes[0] == shapes[1] + 1
