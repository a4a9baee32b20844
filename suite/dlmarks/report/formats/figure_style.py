"""What all figures share: colours, type, and the frame with its title and notes."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from dlmarks.report.views.table import printable

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
INK, FAINT, RULE = "#1c2430", "#566070", "#dde1e7"
NEUTRAL = "#8ea0b5"
STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "xtick.color": FAINT,
    "ytick.color": INK,
    # The same report gives the same bytes.
    "svg.hashsalt": "dlmarks",
}
# Narrow enough to be legible on a phone.
_WIDTH_IN = 5.0


def new_figure(title: str, notes: Sequence[str], height_in: float) -> Figure:
    lines = [line for note in notes for line in textwrap.wrap(printable(note), 78)]
    figure = Figure(figsize=(_WIDTH_IN, height_in + 0.16 * len(lines)), layout="constrained")
    figure.suptitle(short(title, 52), x=0.012, ha="left", fontsize=11, fontweight="bold")
    if lines:
        figure.supxlabel("\n".join(lines), x=0.012, ha="left", fontsize=8, color=FAINT)
    return figure


def short(text: str, limit: int) -> str:
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) + 1 :]}"
