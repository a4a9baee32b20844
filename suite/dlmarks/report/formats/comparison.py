"""A comparison as text, Markdown, JSON and JUnit XML."""

from collections import Counter
from collections.abc import Callable
from xml.etree import ElementTree

from dlmarks import json_keys
from dlmarks.dimensions import NAMES
from dlmarks.estimates import Estimate
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.comparison import Change, Comparison, varying_fields
from dlmarks.report.analysis.model import source_warnings
from dlmarks.report.cells.cell import Cell
from dlmarks.report.formats.data import FORMAT_VERSION, interval_fields, json_text
from dlmarks.report.formats.markdown import escaped, list_markdown, table_markdown
from dlmarks.report.formats.text import table_text
from dlmarks.report.views.table import Entry, Row, Table, printable
from dlmarks.report.views.tables import flag_marks

_LISTS = {
    "newly_failing": "Newly failing",
    "newly_working": "Newly working",
    "still_failing": "Without a time on both sides",
    "only_old": "Only in the old results",
    "only_new": "Only in the new results",
}


def comparison_text(comparison: Comparison) -> str:
    parts = [_conclusion(comparison), table_text(_table(comparison)) if comparison.changes else ""]
    for title, items in _sections(comparison).items():
        parts.append("\n  ".join([f"{title}:", *map(printable, items)]))
    return "\n\n".join(filter(None, parts))


def comparison_markdown(comparison: Comparison) -> str:
    parts = [escaped(_conclusion(comparison))]
    parts += [table_markdown(_table(comparison))] if comparison.changes else []
    parts += [list_markdown(title, items) for title, items in _sections(comparison).items()]
    return "\n\n".join(parts)


def comparison_json(comparison: Comparison) -> str:
    cases = [
        {
            **json_keys.of_cell_key(change.new),
            **interval_fields("old_ms", change.old.ms),
            **interval_fields("new_ms", change.new.ms),
            **interval_fields("ratio", change.ratio),
            "verdict": change.verdict,
        }
        for change in comparison.changes
    ]
    listed = {
        name: [
            json_keys.of_cell_key(c) | {"status": c.status, "reason": c.reason}
            for c in getattr(comparison, name)
        ]
        for name in _LISTS
    }
    return json_text(
        {
            "format_version": FORMAT_VERSION,
            "old": comparison.old.name,
            "new": comparison.new.name,
            "threshold_percent": comparison.threshold_percent,
            "regression": comparison.is_regression,
            "overall": interval_fields("ratio", comparison.overall)
            | {"verdict": comparison.overall_verdict},
            "cases": cases,
            "environment": [
                {"what": c.what, "old": c.old, "new": c.new} for c in comparison.environment
            ],
            **listed,
            "warnings": _warnings(comparison),
        }
    )


def comparison_junit(comparison: Comparison) -> str:
    suite = ElementTree.Element("testsuite", name="dlmarks compare")
    name_of = _namer(comparison)

    def add(name: str, outcome: str | None, message: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="dlmarks", name=printable(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=printable(message))
        ElementTree.SubElement(case, "system-out").text = printable(message)

    outcomes = {"slower": "failure", "no interval": "skipped"}
    judged = [(name_of(change.new), change.ratio, change.verdict) for change in comparison.changes]
    if comparison.overall and comparison.overall_verdict:
        judged.append(("overall", comparison.overall, comparison.overall_verdict))
    for name, ratio, verdict in judged:
        add(
            name,
            outcomes.get(verdict),
            f"{verdict}: new/old {ratio.value:.3f}, interval {_interval(ratio)}",
        )
    for field, title in _LISTS.items():
        for cell in getattr(comparison, field):
            add(
                name_of(cell),
                "error" if field == "newly_failing" else "skipped",
                f"{title}: {_state(cell)}",
            )
    suite.set("tests", str(len(suite)))
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode()


def _conclusion(comparison: Comparison) -> str:
    verdicts = Counter(change.verdict for change in comparison.changes)
    limit, total = f"{comparison.threshold_percent:g}%", count_of(len(comparison.changes), "case")
    if verdicts["slower"]:
        sentences = [f"Regression: more than {limit} slower in {verdicts['slower']} of {total}."]
    elif comparison.is_regression:
        sentences = [f"Regression: more than {limit} slower overall."]
    elif verdicts["no interval"] == len(comparison.changes):
        sentences = ["No verdict."]
    else:
        sentences = [f"No case is shown to be more than {limit} slower."]
    if verdicts["no interval"]:
        sentences.append(
            f"No interval in {verdicts['no interval']} of {total} (one process, or an imported "
            "table), so noise cannot be told from change there."
        )
    if verdicts["unclear"]:
        sentences.append(f"Unclear in {verdicts['unclear']} of {total}; more --repeats would tell.")
    if comparison.newly_failing:
        sentences.append(f"Newly failing: {count_of(len(comparison.newly_failing), 'case')}.")
    if comparison.only_old:
        sentences.append(
            f"Missing from the new results: {count_of(len(comparison.only_old), 'case')}."
        )
    return " ".join(sentences)


def _table(comparison: Comparison) -> Table:
    headers = ["case", "old ms", "new ms", "new/old", "95% interval", "verdict"]
    table = Table(f"{comparison.old.name} (old) against {comparison.new.name} (new)", headers)
    name_of = _namer(comparison)

    def row(change: Change) -> list[str]:
        times = (significant(cell.ms.value) for cell in (change.old, change.new) if cell.ms)
        return [name_of(change.new), *times, *_ratio_texts(change.ratio), change.verdict]

    for change in comparison.changes:
        name, *rest = row(change)
        marks = flag_marks(table, [change.old, change.new])
        table.rows.append(Row([Entry(name, marks=marks), *map(Entry, rest)]))
    if comparison.overall:
        overall = [
            "geometric mean",
            "",
            "",
            *_ratio_texts(comparison.overall),
            str(comparison.overall_verdict),
        ]
        table.rows.append(Row(list(map(Entry, overall)), is_summary=True))
    return table


def _sections(comparison: Comparison) -> dict[str, list[str]]:
    name_of = _namer(comparison)
    changes = [f"{c.what}: {c.old} -> {c.new}" for c in comparison.environment]
    sections = {
        title: [f"{name_of(cell)}: {_state(cell)}" for cell in getattr(comparison, field)]
        for field, title in _LISTS.items()
    }
    sections["Changed in the environment"] = changes or ["nothing that both sides record"]
    sections["Warnings"] = _warnings(comparison)
    return {title: items for title, items in sections.items() if items}


def _warnings(comparison: Comparison) -> list[str]:
    return [
        f"{side}: {remark}"
        for side, source in {"old": comparison.old, "new": comparison.new}.items()
        for remark in (*source_warnings(source), *([] if source.credit else source.notes))
    ]


def _namer(comparison: Comparison) -> Callable[[Cell], str]:
    """Names a case, with whichever extra fields vary within one side."""
    # JUnit histories hold these names, so a later dimension follows those that they know.
    known = ("host", "card", "label", "threads", "runtime", "precision", "mode", "step", "feed")
    fields = list(dict.fromkeys([*known, "task", *NAMES]))
    extras = varying_fields((comparison.old, comparison.new), fields)

    def name_of(cell: Cell) -> str:
        software = cell.software.stack or cell.software.title
        words = [cell.setting.device, software, cell.workload.network, f"b{cell.workload.batch}"]
        return " ".join(words + [f"{name}={getattr(cell.setting, name)}" for name in extras])

    return name_of


def _ratio_texts(ratio: Estimate) -> list[str]:
    return [f"{ratio.value:.3f}", _interval(ratio)]


def _interval(ratio: Estimate) -> str:
    return f"{ratio.low:.3f} to {ratio.high:.3f}" if ratio.low and ratio.high else "none"


def _state(cell: Cell) -> str:
    return f"{cell.status} ({cell.reason})" if cell.reason else cell.status
