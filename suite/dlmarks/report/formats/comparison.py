"""A comparison as text, Markdown, JSON and JUnit XML."""

from collections import Counter
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from dlmarks import json_keys
from dlmarks.dimensions import NAMES
from dlmarks.estimates import Estimate
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.comparison import Change, Comparison, MetricChange, varying_fields
from dlmarks.report.analysis.differences import METHOD, differences, disturbances_of, in_brief
from dlmarks.report.analysis.model import source_warnings
from dlmarks.report.cells.cell import Cell
from dlmarks.report.formats.data import FORMAT_VERSION, interval_fields, json_text
from dlmarks.report.formats.markdown import escaped, list_markdown, table_markdown
from dlmarks.report.formats.text import lines_text, table_text
from dlmarks.report.views.numbers import metric_text
from dlmarks.report.views.table import Entry, Row, Table, printable
from dlmarks.report.views.tables import flag_marks

_LISTS = {
    "newly_failing": "Newly failing",
    "newly_working": "Newly working",
    "still_failing": "Without a time on both sides",
    "only_old": "Only in the old results",
    "only_new": "Only in the new results",
}
_JUNIT_OUTCOMES = {"slower": "failure", "no interval": "skipped", "no direction": "skipped"}


def comparison_text(comparison: Comparison, width: int | None = None) -> str:
    parts = [lines_text([_conclusion(comparison)], width)]
    parts += [table_text(table, width=width) for table in _tables(comparison)]
    for title, items in _sections(comparison).items():
        parts.append(lines_text([f"{title}:", *(f"  {item}" for item in items)], width, " " * 4))
    return "\n\n".join(filter(None, parts))


def comparison_markdown(comparison: Comparison) -> str:
    parts = [escaped(_conclusion(comparison))]
    parts += map(table_markdown, _tables(comparison))
    parts += [list_markdown(title, items) for title, items in _sections(comparison).items()]
    return "\n\n".join(parts)


def comparison_json(comparison: Comparison) -> str:
    cases = [
        {
            **json_keys.of_cell_key(change.new),
            **interval_fields("old_ms", change.old.ms),
            **interval_fields("new_ms", change.new.ms),
            **interval_fields("ratio", change.ratio),
            **_judgement_fields(change),
        }
        for change in comparison.changes
    ]
    metrics = [
        {
            **json_keys.of_cell_key(change.new),
            "name": change.after.name,
            "unit": change.after.unit,
            "better": change.after.better or change.before.better,
            "old_value": change.before.value,
            "new_value": change.after.value,
            **interval_fields("ratio", change.ratio),
            **_judgement_fields(change),
        }
        for change in comparison.metrics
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
            "metrics": metrics,
            "conclusion": _conclusion(comparison),
        }
    )


def _judgement_fields(change: Change | MetricChange) -> json_keys.Fields:
    return {
        "verdict": change.verdict,
        "old_flags": " ".join(change.old.flags),
        "new_flags": " ".join(change.new.flags),
    }


def comparison_junit(comparison: Comparison) -> str:
    suite = ElementTree.Element("testsuite", name="dlmarks compare")
    name_of = _namer(comparison)

    def add(name: str, outcome: str | None, message: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="dlmarks", name=printable(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=printable(message))
        ElementTree.SubElement(case, "system-out").text = printable(message)

    def add_judged(name: str, ratio: Estimate | None, verdict: str, *remarks: str) -> None:
        value, interval = _ratio_texts(ratio)
        message = "; ".join([f"{verdict}: new/old {value}, interval {interval}", *remarks])
        add(name, _JUNIT_OUTCOMES.get(verdict), message)

    for change in comparison.judged:
        metric = f" {change.after.name}" if isinstance(change, MetricChange) else ""
        others = map(str, differences([(change.old, change.new)], only=METHOD))
        remarks = [*_disturbed_sides([change]), *others]
        add_judged(name_of(change.new) + metric, change.ratio, change.verdict, *remarks)
    if comparison.overall and comparison.overall_verdict:
        remarks = [*_disturbed_sides(comparison.changes), *map(str, comparison.environment)]
        add_judged("overall", comparison.overall, comparison.overall_verdict, *remarks)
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
    verdicts = Counter(change.verdict for change in comparison.judged)
    counts = {"case": len(comparison.changes), "metric": len(comparison.metrics)}
    total = " and ".join(count_of(number, noun) for noun, number in counts.items() if number)
    limit = f"{comparison.threshold_percent:g}%"
    if verdicts["slower"]:
        sentences = [f"Regression: more than {limit} slower in {verdicts['slower']} of {total}."]
    elif comparison.is_regression:
        sentences = [f"Regression: more than {limit} slower overall."]
    elif verdicts["no interval"] + verdicts["no direction"] == len(comparison.judged):
        sentences = ["No verdict."]
    else:
        sentences = [f"No case is shown to be more than {limit} slower."]
    if disturbed := _disturbed_sides(comparison.judged):
        sentences.append(f"Do not rely on this: {', and '.join(disturbed)}.")
    if comparison.environment:
        sentences.append(f"The two sides also differ in {in_brief(comparison.environment)}.")
    if names := ", ".join(dict.fromkeys(comparison.new.namesakes.values())):
        sentences.append(f"Not compared, since the two sides have different networks: {names}.")
    if verdicts["no direction"]:
        sentences.append(
            f"Not judged: {count_of(verdicts['no direction'], 'metric')}. Give each "
            "`better: higher` or `better: lower` in the study."
        )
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
    if lost := comparison.lost_metrics:
        sentences.append(f"Missing from the new results: {count_of(len(lost), 'metric')}.")
    return " ".join(sentences)


def _disturbed_sides(changes: Sequence[Change | MetricChange]) -> list[str]:
    sides = {"old": [c.old for c in changes], "new": [c.new for c in changes]}
    return [
        f"the {side} side was flagged as {words}"
        for side, cells in sides.items()
        if (words := disturbances_of(cells))
    ]


def _tables(comparison: Comparison) -> list[Table]:
    return [table for table in (_table(comparison), _metric_table(comparison)) if table.rows]


def _metric_table(comparison: Comparison) -> Table:
    headers = ["metric", "old", "new", "new/old", "95% interval", "verdict"]
    title = f"Metrics of {comparison.old.name} (old) against {comparison.new.name} (new)"
    table = Table(title, headers)
    table.legend.append("Old and new are medians. A change for the worse counts as slower.")
    name_of = _namer(comparison)
    for change in comparison.metrics:
        name = f"{name_of(change.new)}: {change.after.title}"
        case = Entry(name, marks=flag_marks(table, [change.old, change.new]))
        values = (metric_text(metric.value) for metric in (change.before, change.after))
        texts = [*values, *_ratio_texts(change.ratio), change.verdict]
        table.rows.append(Row([case, *map(Entry, texts)]))
    return table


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
    sections["Metrics only in the old results"] = [
        f"{name_of(cell)}: {metric.title}" for cell, metric in comparison.lost_metrics
    ]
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


def _ratio_texts(ratio: Estimate | None) -> list[str]:
    if not ratio:
        return ["-", "none"]
    interval = f"{ratio.low:.3f} to {ratio.high:.3f}" if ratio.low and ratio.high else "none"
    return [f"{ratio.value:.3f}", interval]


def _state(cell: Cell) -> str:
    return f"{cell.status} ({cell.reason})" if cell.reason else cell.status
