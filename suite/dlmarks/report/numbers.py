"""How times and ratios are written for people."""

import math


def significant(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and never an exponent."""
    rounded = float(f"{value:.{digits}g}")
    decimals = max(0, digits - 1 - math.floor(math.log10(rounded))) if rounded > 0 else 0
    return f"{value:.{decimals}f}"
