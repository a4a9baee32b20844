"""What devices cost, as --price gives it: p100=5000, or h100=2.49/h."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from dlmarks.errors import DlmarksError
from dlmarks.report.sources.numerals import Numerals

_AMOUNT = re.compile(
    r"(?P<before>[^\d\s.,+/-]{0,3})\s*(?P<number>[-+]?[\d.,][\d.,'\s]*?)\s*"
    r"(?P<after>[a-z]{3}|[^\w\s.,/-])?\s*(?P<hourly>(/|per\s|an?\s)\s*(h|hr|hour))?",
    re.IGNORECASE,
)
_FIX = "write it as p100=5000, or for an amount an hour, h100=2.49/h"


@dataclass(frozen=True)
class Price:
    device: str
    amount: float
    is_hourly: bool = False
    currency: str = ""


def parse_prices(texts: Iterable[str]) -> list[Price]:
    prices = list(map(_parse, texts))
    currencies = sorted({price.currency for price in prices} - {""})
    if currencies[1:]:
        raise DlmarksError(
            f"the prices are in {' and '.join(currencies)}", fix="give them all in one currency"
        )
    return [replace(price, currency="".join(currencies)) for price in prices]


def _parse(text: str) -> Price:
    device, _, amount = (part.strip() for part in text.rpartition("="))
    if not (device and (found := _AMOUNT.fullmatch(amount))):
        raise DlmarksError(f"'{text}' is not a price", fix=_FIX)
    try:
        # As in a file with semicolons, neither decimal mark is taken for granted.
        value = Numerals([], ";").positive(found["number"].strip())
    except ValueError as error:
        raise DlmarksError(f"the price of {device} is unusable: {error}", fix=_FIX) from None
    currency = (found["before"] or found["after"] or "").upper()
    return Price(device, value, bool(found["hourly"]), currency)
