"""How times and ratios are written for people."""

from dlmarks.estimates import Estimate
from dlmarks.progress import significant
from dlmarks.report.analysis.aggregates import Span


def with_margin(estimate: Estimate, unit: str = "") -> str:
    factor = estimate.factor
    margin = f" ±{significant(round(100 * (factor - 1), 6), 2)}%" if factor else ""
    return f"{significant(estimate.value)}{unit}{margin}"


def span_text(span: Span, *, margins: bool = False) -> str:
    ends = (span.lowest, span.highest)
    texts = (with_margin(end, "x") if margins else f"{significant(end.value)}x" for end in ends)
    return " to ".join(dict.fromkeys(texts))


def metric_text(value: float) -> str:
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    return str(int(value)) if value == int(value) else significant(value, 4)
