"""The words that published tables use for units, precisions, steps and failures."""

import re
from functools import lru_cache

_ITEMS = "samples?|examples?|images?|imgs?|ims?|sequences?|seqs?|frames?|items?"
_STEPS = "steps?|batch(?:es)?|iterations?|iters?|it"
_SECONDS = "seconds?|secs?|s"
_PER = r"(?: ?/ ?|[ _-]per[ _-])"
_UNITS = {
    "per-second": rf"(?:{_ITEMS}){_PER}(?:{_SECONDS})|fps",
    "steps per second": rf"(?:{_STEPS}){_PER}(?:{_SECONDS})",
    "tokens per second": rf"(?:tokens?|tok|words?){_PER}(?:{_SECONDS})",
    "ms": rf"(?:ms|msecs?|milliseconds?)(?:{_PER}(?:{_STEPS}))?",
    "s": rf"(?:{_SECONDS})(?:{_PER}(?:{_STEPS}))?",
}
_UNIT = "|".join(f"({pattern})" for pattern in _UNITS.values())
# Not a part of another unit, such as GB/s or ms/image.
_AS_A_WORD = re.compile(rf"(?<![^\s_(\[,])(?<!per[ _])(?:{_UNIT})(?![^\s_)\],.])(?![ _]per)", re.I)
_AFTER_A_NUMBER = re.compile(rf"(?<=[\d.,])\s?(?:{_UNIT})$", re.I)

OUT_OF_MEMORY = {"oom", "out of memory", "out-of-memory"}
PRECISIONS = {
    word: name
    for name, words in {
        "fp64": "float64 f64 double doubleprecision 64bit",
        "fp32": "float32 f32 float single singleprecision 32bit",
        "tf32": "tensorfloat32",
        "fp16": "float16 f16 half halfprecision 16bit mixedfloat16",
        "bf16": "bfloat16 mixedbfloat16",
    }.items()
    for word in (name, *words.split())
}
STEPS = {
    **dict.fromkeys(("train", "training"), "forward-backward"),
    **dict.fromkeys(("forward", "eval", "evaluation", "infer", "inference"), "forward"),
}


@lru_cache(maxsize=1024)
def squeezed(name: str) -> str:
    """Case, spaces and punctuation do not tell names apart."""
    return "".join(filter(str.isalnum, name.casefold()))


def unit_in_heading(text: str) -> tuple[str, str | None]:
    """The rest of the text, and the unit."""
    return _split(_AS_A_WORD, text)


def unit_in_cell(text: str) -> tuple[str, str | None]:
    """The number, and the unit."""
    return _split(_AFTER_A_NUMBER, " ".join(text.split())) if text[-1:].isalpha() else (text, None)


def is_rate(unit: str | None) -> bool:
    return unit not in (None, "ms", "s")


def milliseconds(value: float, unit: str, batch: int, tokens: int | None) -> float:
    """For one batch. `tokens` are those of a sample, where the network is known to have any."""
    if not is_rate(unit):
        return value if unit == "ms" else 1e3 * value
    in_a_batch = {"steps per second": 1, "tokens per second": batch * (tokens or 1)}
    return 1e3 * in_a_batch.get(unit, batch) / value


def _split(pattern: re.Pattern[str], text: str) -> tuple[str, str | None]:
    found = [*pattern.finditer(text)]
    if not found:
        return text, None
    last = found[-1]
    return text[: last.start()] + text[last.end() :], list(_UNITS)[(last.lastindex or 1) - 1]
