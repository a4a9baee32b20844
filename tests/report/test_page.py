"""The HTML page in a real browser, and hostile labels in every format."""

import csv
import io
from xml.etree import ElementTree

import pytest

from dlmarks import api
from stored_runs import TIMES, write_run

LABEL = '=1+<script>document.title="x"</script> $\\frac{$ 50% a|b_*c* [d](e) \x1b[2J'


@pytest.fixture
def hostile(folder):
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["device", "framework", "network", "batch", "ms"],
                [LABEL, LABEL, LABEL, 1, 5],
                ["cpu", LABEL, LABEL, 1, 50],
            ]
        )
    return api.load_report([folder / "labels.csv"])


def test_labels_stay_text(hostile, folder):
    assert "\x1b" not in api.render(hostile, "table")
    cells = next(csv.DictReader(io.StringIO(api.render(hostile, "csv"))))
    assert cells["device"] == cells["network_title"] == f"'{LABEL}"
    assert cells["framework"] == cells["network"] == f"'{LABEL.lower()}"
    markdown = api.render(hostile, "markdown")
    assert r"\<script\>" in markdown
    assert r"\$\\frac{\$ 50% a\|b\_\*c\* \[d\](e)" in markdown
    assert "<script" not in markdown.replace("\\<", "")
    latex = api.render(hostile, "latex")
    assert r"\$\textbackslash{}frac\{\$ 50\% a\textbar{}b\_{*}c{*}" in latex
    assert "\\frac" not in latex
    # matplotlib would fail on the label if it took it for mathematics.
    for path in api.write_figures(hostile, folder / "figures", ["svg"]):
        assert path.parent == folder / "figures"
        assert not [node for node in ElementTree.parse(path).iter() if "script" in node.tag]


@pytest.fixture
def open_page(browser, folder):
    context = browser.new_context(offline=True)

    def show(report, width=1200):
        path = folder / "report.html"
        path.write_text(api.render(report, "html"), encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
        return page

    yield show
    context.close()


@pytest.mark.browser
def test_the_page_leads_with_the_answer_and_needs_nothing_else(open_page, folder):
    page = open_page(api.load_report([write_run(folder / "run", TIMES, cores=4)]))
    assert (
        page.inner_text("h1")
        == "Tesla P100-PCIE-16GB is 10.0x to 40.0x as fast as Xeon E5-2690 v4 (4 cores)."
    )
    assert page.locator("h2").all_inner_texts() == [
        "Figures",
        "Tables",
        "What verification found",
        "Warnings and notes",
        "Provenance",
    ]
    assert (
        page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && !!i.alt)") == [True] * 6
    )
    assert page.locator("#tables table").count() == 4
    assert page.inner_text("td strong") == "10.0 ±5.1%"
    assert "<" not in page.inner_text("main")
    assert "only 4 of its node's 28 cores" in page.inner_text("#warnings")
    assert page.inner_text("pre") == "dlmarks run --gpu p100"
    assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")


OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.mark.browser
def test_on_a_phone_only_tables_scroll_and_in_print_nothing_is_cut(open_page):
    page = open_page(api.load_report(["published:microway"]), width=360)
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate("Math.min(...[...document.images].map(i => i.width))") > 300
    # A4 within its margins.
    page.set_viewport_size({"width": 672, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(OVERFLOW) == 0
    assert not page.is_visible("nav")


@pytest.mark.browser
def test_labels_stay_text_in_the_browser(open_page, hostile):
    page = open_page(hostile, width=360)
    assert page.locator("script").count() == 0
    assert page.inner_text("h1").startswith(LABEL.partition("\x1b")[0])
    assert page.evaluate(OVERFLOW) == 0
