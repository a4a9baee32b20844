"""The names of `test-gpu`'s checks, apart from their code so that `--help` need not load it."""

import re
from collections.abc import Iterable

from dlmarks.errors import DlmarksError

VERIFICATION = "verification"
# The most telling come first, since the time may run out. A wrong number is the worst fault.
TOPICS = (
    VERIFICATION,
    "strict fp32",
    "timing",
    "copies",
    "identity",
    "training",
    "precisions",
    "compiled",
    "out of memory",
    "telemetry",
    "two GPUs",
    "ceilings",
    "layout",
    "acceptance",
)


def as_argument(topic: str) -> str:
    """Its spelling for `--check`, which needs no quotes."""
    return re.sub(r"[\s_-]+", "-", topic.strip().lower())


def topics_named(names: Iterable[str]) -> tuple[str, ...]:
    """In the order in which they run. No name means all."""
    known = {as_argument(topic): topic for topic in TOPICS}
    wanted = set()
    for name in names:
        if as_argument(name) not in known:
            raise DlmarksError(f"unknown check '{name}'", fix=f"choose from {', '.join(known)}")
        wanted.add(known[as_argument(name)])
    return tuple(topic for topic in TOPICS if topic in wanted) or TOPICS
