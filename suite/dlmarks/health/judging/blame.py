"""Naming the end that is at fault, when only pairs can be measured."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from dlmarks.health.judging.measures import Measure
from dlmarks.health.judging.observations import NONE_ALLOWED, Limit, Observation, Subject

Ends = tuple[str, str]
Pair = TypeVar("Pair")


def blamed(pairs: Iterable[tuple[Ends, bool]]) -> set[str]:
    """Each pair comes with whether it is bad. Ends that nothing tells apart are both named."""
    results: dict[str, list[tuple[str, bool]]] = {}
    for (first, second), is_bad in pairs:
        results.setdefault(first, []).append((second, is_bad))
        results.setdefault(second, []).append((first, is_bad))
    share = {end: sum(bad for _, bad in own) / len(own) for end, own in results.items()}
    # Bad with everyone, and among them with one that does well elsewhere.
    sure = {e for e, own in results.items() if share[e] == 1 and any(share[p] < 1 for p, _ in own)}
    return sure | {
        end
        for end, own in results.items()
        if any(bad and other not in sure and share[end] >= share[other] for other, bad in own)
    }


class Rate(NamedTuple):
    ends: Ends
    gb_per_s: float
    floor: Limit | None
    # What sets its peers apart, beside the model.
    kind: str = ""
    note: str = ""
    is_disturbed: bool = False


def rates_by_end(
    measure: Measure, rates: Sequence[Rate], subjects: Mapping[str, Subject]
) -> Iterator[Observation]:
    """Each end gets its best pair, since a slow one may be its partner's doing.

    One that is to blame for a pair below the floor gets its worst.
    """

    def is_slow(rate: Rate) -> bool:
        floor = subjects[rate.ends[0]].limit_of(measure, rate.floor)
        return bool(floor and rate.gb_per_s < floor.value)

    guilty = blamed((rate.ends, is_slow(rate)) for rate in rates)
    for name, own in by_end(rates, lambda rate: rate.ends).items():
        if name in guilty:
            rate = min(filter(is_slow, own), key=lambda rate: rate.gb_per_s)
        else:
            rate = max(own, key=lambda rate: rate.gb_per_s)
        others = dict.fromkeys(end for each in own for end in each.ends if end != name)
        which = "slowest" if name in guilty else "fastest"
        partner = f"with {rate.ends[rate.ends[0] == name]}"
        partner += f", the {which} of {len(others)} partners" if len(others) > 1 else ""
        yield subjects[name].has(
            measure,
            rate.gb_per_s,
            rate.floor,
            note="; ".join(filter(None, [partner, rate.note])),
            kind=f"{subjects[name].model} {rate.kind}".strip(),
            is_disturbed=rate.is_disturbed,
            partners=() if name in guilty else tuple(subjects[end].place for end in others),
        )


def wrong_by_end(
    measure: Measure, counts: Sequence[tuple[Ends, int]], subjects: Mapping[str, Subject]
) -> Iterator[Observation]:
    guilty = blamed((ends, wrong > 0) for ends, wrong in counts)
    for name, own in by_end(counts, lambda count: count[0]).items():
        spoilt = dict.fromkeys(end for ends, wrong in own if wrong for end in ends if end != name)
        if name in guilty:
            total, note = sum(wrong for _, wrong in own), f"with {', '.join(spoilt)}"
            yield subjects[name].has(measure, total, NONE_ALLOWED, note=note)
        elif all(wrong for _, wrong in own):
            yield subjects[name].gets(measure, "NOT RUN", f"spoilt by {', '.join(spoilt)}")
        else:
            yield subjects[name].has(measure, 0, NONE_ALLOWED)


def by_end(pairs: Iterable[Pair], ends_of: Callable[[Pair], Ends]) -> dict[str, list[Pair]]:
    found: dict[str, list[Pair]] = {}
    for pair in pairs:
        for end in dict.fromkeys(ends_of(pair)):
            found.setdefault(end, []).append(pair)
    return found
