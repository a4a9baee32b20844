"""Which card a site means by a GRES type or a node's feature, such as a100l or gpu_v100-32g."""

import re
from collections.abc import Iterator, Sequence

from dlmarks.catalog.gpu_names import NamedGpu, gpus_by_spelling, words_of

# A MIG profile begins with its count of compute slices, as in 3g.20gb.
_SLICE = re.compile(r"(?<![0-9])([1-7])g(?!b)(\W?_?\d)?|(?<![a-z])mig(?![a-z])")
_SIZE = re.compile(r"(\d+)(gb?)?")
_SIZE_FEATURE = re.compile(r"(?:gpu[\W_]?(?:mem(?:ory)?)?|vram|gmem)?[\W_]?(\d+)(?:gb?)?")
# To a shorter name, one more letter makes something else: p4d is a machine with A100s.
_SHORTEST_WITH_SUFFIX = 4


def is_slice(label: str) -> bool:
    """6g is no profile in gtx1060_6g, where it is the card's memory."""
    found = _SLICE.search(label.lower())
    if found and found[1] and not found[2]:
        card = next((card for card, _ in _readings(label)), None)
        return not (card and int(found[1]) in card.entry.sizes)
    return bool(found)


def card_of_type(label: str) -> NamedGpu | None:
    """Words of the site's own do not count. A size that the card never had makes it another."""
    for card, rest in _readings(label):
        sizes = [size for word in rest if (size := _SIZE.fullmatch(word))]
        stated = [f"{s[1]}gb" for s in sizes if s[2] or int(s[1]) in card.entry.sizes]
        found = _narrowed_where_possible(card.narrowed(stated), rest)
        return found if found.variants and not is_slice(label) else None
    return None


def card_of_feature(feature: str) -> NamedGpu | None:
    """Most features are not about GPUs, so all that follows the name must fit the card."""
    card, rest = next(_readings(feature), (None, []))
    if not card or not all(
        _SIZE.fullmatch(word) or word == "gpu" or card.narrowed([word]).variants for word in rest
    ):
        return None
    return card_of_type(feature)


def narrowed_by_feature(card: NamedGpu, feature: str) -> NamedGpu:
    """By a size such as 80gb or vram80, a form such as sxm4, or a fuller name."""
    if named := card_of_feature(feature):
        return NamedGpu(card.entry, card.variants & named.variants or card.variants)
    size = _SIZE_FEATURE.fullmatch(feature.lower())
    return _narrowed_where_possible(card, [f"{size[1]}gb" if size else feature.lower()])


def _narrowed_where_possible(card: NamedGpu, words: Sequence[str]) -> NamedGpu:
    for word in words:
        card = narrower if (narrower := card.narrowed([word])).variants else card
    return card


def _readings(label: str) -> Iterator[tuple[NamedGpu, list[str]]]:
    """The longest name of a card that starts at each word, and the words that follow it."""
    words, known = words_of(label), gpus_by_spelling()
    for start in range(len(words)):
        for end in range(len(words), start, -1):
            name, rest = "".join(words[start:end]), words[end:]
            # A bare number is a card only where it leads: 3090, but not xeon_3060.
            if name in known and not (start and name.isdigit()):
                # h100_pcie_nvl is no h100.
                card, short = known[name], "".join(words_of(known[name].entry.name))
                longer = (known[short + word] for word in rest if short + word in known)
                yield next((other for other in longer if other.entry != card.entry), card), rest
                break
        else:
            yield from _with_suffix(words[start], words[start + 1 :])


def _with_suffix(word: str, rest: list[str]) -> Iterator[tuple[NamedGpu, list[str]]]:
    """a100l and a10080gb are A100s, but rtx2080s may be short for another card."""
    known = gpus_by_spelling()
    begun = {card.entry.name for name, card in known.items() if name.startswith(word)}
    for end in range(len(word) - 1, _SHORTEST_WITH_SUFFIX - 1, -1):
        if (card := known.get(word[:end])) and begun <= {card.entry.name} and word[0].isalpha():
            size = _SIZE.fullmatch(suffix := word[end:])
            if suffix[0].isalpha() or (size and int(size[1]) in card.entry.sizes):
                yield card, [suffix, *rest]
                return
