"""For buyers: what each device does for a joule, and for its price."""

from collections.abc import Iterator, Sequence

from dlmarks.dimensions import phrases_of
from dlmarks.estimates import Estimate, ratio
from dlmarks.progress import count_of, significant
from dlmarks.report.analysis.model import Report
from dlmarks.report.analysis.prices import Price
from dlmarks.report.analysis.value import MONEY, Value, samples_per_joule
from dlmarks.report.views.charts import Bar, bar_chart
from dlmarks.report.views.common import Part
from dlmarks.report.views.numbers import with_margin
from dlmarks.report.views.table import NOTHING, Entry, Row, Table
from dlmarks.report.views.tables import flag_marks


def value_views(report: Report) -> Iterator[Part]:
    """With no price, one device has nothing to be ranked against."""
    groups = [values for values in report.values if values[0].price or values[1:]]
    for number, values in enumerate(groups, start=1):
        ranked, suffix = _best_first(values), f"-{number}" if number > 1 else ""
        yield _table(ranked)
        if price := ranked[0].price:
            bars = [_bar(value, _worth(value)) for value in ranked]
            yield _chart(f"value-price{suffix}", "Speed for the money", _unit(price), bars, ranked)
        rates = [(value, rate) for value in ranked if (rate := samples_per_joule(value.cells))]
        if rates[1:]:
            bars = [_bar(v, Estimate(rate)) for v, rate in sorted(rates, key=lambda r: -r[1])]
            yield _chart(f"value-energy{suffix}", "Speed for the energy", "samples/J", bars, ranked)


def value_answer(report: Report) -> list[str]:
    sentences = []
    for values in report.values[:1]:
        best, *rest = _best_first(values)
        if best.price and (ours := _worth(best)):
            sentence = f"{best.grid.name} gives {significant(ours.value)} {_unit(best.price)}"
            if rest and (theirs := _worth(rest[0])):
                lead = ratio(ours, theirs)
                sentence += f", {significant(lead.value)}x what {rest[0].grid.name} gives"
                sentence += ", which is within noise" if (lead.low or 2) <= 1 else ""
            sentences.append(f"For the money, {sentence}.")
    return sentences


def _worth(value: Value) -> Estimate | None:
    """In the unit that is shown."""
    found = value.for_the_money
    return found.scaled(1e-6) if found and value.price and value.price.is_hourly else found


def _best_first(values: Sequence[Value]) -> list[Value]:
    def worth(value: Value) -> float:
        for_money = value.for_the_money
        return for_money.value if for_money else samples_per_joule(value.cells) or 0

    return sorted(values, key=worth, reverse=True)


def _money(amount: float, price: Price) -> str:
    number = (
        f"{amount:,.0f}"
        if amount.is_integer()
        else f"{amount:,.{2 if round(amount, 2) == amount else 4}f}"
    )
    return f"{number} {price.currency}" if price.currency[1:] else price.currency + number


def _unit(price: Price) -> str:
    if price.is_hourly:
        money = _money(1.0, price) if price.currency else "1.00"
        return f"million samples for each {money} spent"
    return f"samples/s for each {_money(float(MONEY), price)} spent"


def _basis(values: Sequence[Value]) -> list[str]:
    cases, setting = count_of(len(values[0].cells), "case"), values[0].grid.setting
    how = "".join(f", {phrase}" for phrase in phrases_of(setting, "threads", "ranks", "nodes"))
    lines = [f"Geometric means over the {cases} that all of them ran{how}."]
    if (
        len({(v.grid.setting.published, *(c.software.version for c in v.cells)) for v in values})
        > 1
    ):
        lines.append("They ran different software, so this is not hardware alone.")
    return lines


def _table(values: Sequence[Value]) -> Table:
    price = values[0].price
    rates = [samples_per_joule(value.cells) for value in values]
    headers = ["device", "samples/s", *["samples/J"] * any(rates)]
    headers += ["price an hour" if price.is_hourly else "price", _unit(price)] if price else []
    table = Table(f"Speed for the {'money' if price else 'energy'}", headers, legend=_basis(values))
    table.legend += ["The energy is the GPU's own, without its host's."] * any(rates)
    if values[0].grid.setting.quick:
        table.legend.append("Quick run: a check that all works, not a result to publish.")
    for value, rate in zip(values, rates, strict=True):
        entries = [
            Entry(value.grid.name),
            Entry(with_margin(value.samples_per_s), marks=flag_marks(table, value.cells)),
            *[Entry(significant(rate)) if rate else NOTHING] * any(rates),
        ]
        if value.price and value.cost and (for_money := _worth(value)):
            entries += [Entry(_money(value.cost, value.price)), Entry(with_margin(for_money))]
        table.rows.append(Row(entries))
    return table


def _bar(value: Value, estimate: Estimate | None) -> Bar:
    assert estimate
    return Bar(value.grid.name, estimate, significant(estimate.value), cells=value.cells)


def _chart(name: str, title: str, unit: str, bars: list[Bar], values: Sequence[Value]) -> Part:
    chart = bar_chart(name, title, f"{unit}; higher is better", [("", bars)])
    chart.notes.extend(_basis(values))
    return chart
