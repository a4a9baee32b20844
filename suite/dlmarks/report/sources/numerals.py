"""Numbers as people write them: 1187, 1,187, 1.187,5 or 1 187."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Outside these, a value is a mistake, and products of such values could overflow.
_SMALLEST, _LARGEST = 1e-9, 1e15
_LOCALES = {".": "en", ",": "de"}
# A typographic minus, and the full-width forms of East Asian keyboards.
_PLAIN = {0x2212: ord("-")} | {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u2009\u202f](?=\d{3}(?!\d))")
# Babel also takes inf, nan and 1_5.
_NUMERAL = re.compile(r"[+-]?[.,]?\d[\d.,eE+-]*", re.ASCII)


class Numerals:
    """Reads one file's numbers. Those that can be read only one way settle the others."""

    def __init__(self, numbers: Iterable[tuple[int, str]], delimiter: str) -> None:
        # For each decimal mark, the first number that proves it.
        self._proof: dict[str, tuple[int, str]] = {}
        for line, text in numbers:
            if "," in text or ("." in text and "." not in self._proof):
                readings = _readings(text)
                if len(readings) == 1:
                    self._proof.setdefault(next(iter(readings)), (line, text))
        # Semicolons come from countries with either custom, so they imply none.
        self._mark = next(iter(self._proof), None if delimiter == ";" else ".")
        if len(self._proof) > 1:
            self._mark = min(self._proof, key=self._proof.__getitem__)

    def positive(self, text: str) -> float:
        """Raises ValueError with the cause."""
        if self._mark and (value := _reading(text, self._mark)) is not None:
            return _in_range(value, text)
        readings = _readings(text)
        if not readings:
            raise ValueError(f"'{text}' is not a number")
        if self._mark:
            line, proof = self._proof[self._mark]
            raise ValueError(f"'{text}' has another decimal mark than '{proof}' on line {line}")
        if len(set(readings.values())) > 1:
            low, high = sorted(readings.values())
            raise ValueError(
                f"'{text}' could be {low:g} or {high:.0f}; write it as {low:.4f} or as {high:.0f}"
            )
        return _in_range(readings.popitem()[1], text)


@lru_cache(maxsize=1024)
def whole_number(text: str) -> int:
    """Only one reading of 1,024 is whole, so this needs no help from the rest of the file."""
    readings = _readings(text)
    whole = {value for value in readings.values() if value.is_integer()}
    if not whole:
        raise ValueError(f"'{text}' is not a whole number")
    if len(whole) > 1:
        raise ValueError(
            f"'{text}' could be {min(whole):.0f} or {max(whole):.0f}; write only digits"
        )
    return int(_in_range(whole.pop(), text))


def is_zero(text: str) -> bool:
    return text.startswith("0") and not text.strip("0.,")


def plain_number(text: str) -> float:
    """An export groups no thousands, so a comma is a spreadsheet's decimal mark."""
    value = _reading(text, "," if "," in text else ".")
    if value is None or not 0 <= value < 1e100:
        raise ValueError(f"'{text}' is not a number")
    return value


def plain_times(text: str) -> list[float]:
    return [_in_range(plain_number(word), word) for word in text.split()]


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits."""
    return {mark: value for mark in _LOCALES if (value := _reading(text, mark)) is not None}


def _reading(text: str, mark: str) -> float | None:
    from babel.numbers import parse_decimal

    text = _SPACED_THOUSANDS.sub("", text).translate(_PLAIN)
    if not _NUMERAL.fullmatch(text):
        return None
    # Babel refuses +1,187 and, as a spreadsheet may show it, 1,187. with no decimals.
    text = text.removeprefix("+") + ("0" if text.endswith(mark) else "")
    try:
        return float(parse_decimal(text, _LOCALES[mark], strict=True))
    except (ValueError, ArithmeticError):
        return None


def _in_range(value: float, text: str) -> float:
    if value <= 0:
        raise ValueError(f"'{text}' is {'negative' if value < 0 else 'zero'}")
    if not _SMALLEST <= value <= _LARGEST:
        raise ValueError(f"'{text}' is out of range")
    return value
