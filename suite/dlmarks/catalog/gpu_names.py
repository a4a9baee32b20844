"""What a person, a driver or a cluster means by the name of a GPU."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from dlmarks.catalog.gpu import Gpu, model_slug
from dlmarks.catalog.lookup import gpu_of_model, shipped_gpus
from dlmarks.errors import DlmarksError

_BRANDS = re.compile(r"nvidia|geforce|tesla|quadro")
# 3090, a6000 and pro-6000 need no RTX. A Quadro's number does: the Quadro 6000 is another card.
_SERIES = re.compile(r"(geforce-)?[gr]tx-(?!titan)")
_CAPABILITY = re.compile(r"(?:sm[_-]?|(?=\d+\.))([1-9]\d?)\.?(\d)[af]?", re.ASCII)
_MOST_HINTS = 4


@dataclass(frozen=True)
class NamedGpu:
    """A catalogued GPU, and the variants of it that a name leaves open."""

    entry: Gpu
    # Each is a model and its memory in GB.
    variants: frozenset[tuple[str, float]]

    @classmethod
    def whole(cls, entry: Gpu) -> "NamedGpu":
        pairs = ((model, gb) for model, sheet in entry.models.items() for gb in sheet.sizes)
        return cls(entry, frozenset(pairs))

    @classmethod
    def model(cls, entry: Gpu, model: str) -> "NamedGpu":
        slug, variants = model_slug(model), cls.whole(entry).variants
        return cls(entry, frozenset(v for v in variants if model_slug(v[0]) == slug))

    @property
    def is_whole(self) -> bool:
        return self == self.whole(self.entry)

    @property
    def sizes(self) -> set[float]:
        return {gb for _, gb in self.variants}

    @property
    def least_memory(self) -> int | None:
        """In bytes. NVIDIA's GB are binary; ECC and the driver keep a part of them."""
        return None if self.entry.shares_host_memory else int(min(self.sizes) * 2**30)

    def includes(self, model: str, memory: int | None) -> bool:
        sheet = self.entry.datasheet(model)
        sizes = sheet.sizes if sheet else ()
        if sizes and memory:
            sizes = (min(sizes, key=lambda gb: abs(gb * 2**30 - memory)),)
        return any(model_slug(m) == model_slug(model) and gb in sizes for m, gb in self.variants)

    def narrowed(self, words: list[str]) -> "NamedGpu":
        """To the variants that have all these words, such as `sxm` and `80gb`."""

        def has_all(model: str, gb: float) -> bool:
            own = {*words_of(f"{model} {self.entry.models[model].form}"), f"{gb:g}gb"}
            return set(words) <= own | {re.sub(r"^sxm\d$", "sxm", word) for word in own}

        return replace(self, variants=frozenset(v for v in self.variants if has_all(*v)))


def gpu_named(name: str) -> NamedGpu | None:
    """Case, separators and brands do not count, and further words choose among its variants."""
    found = _card_named(name)
    return found if found and found.variants else None


def _card_named(name: str) -> NamedGpu | None:
    if (entry := gpu_of_model(name)) and not entry.is_called(name):
        return NamedGpu.model(entry, name)
    words = words_of(name)
    for end in range(len(words), 0, -1):
        if found := gpus_by_spelling().get("".join(words[:end])):
            return found.narrowed(words[end:])
    return None


def words_of(name: str) -> list[str]:
    # 80 GB and 80G are both 80gb.
    joined = re.sub(r"-(\d+)-?gb?\b", r"-\1gb", _BRANDS.sub("", model_slug(name)))
    return [word for word in joined.split("-") if word]


@cache
def gpus_by_spelling() -> dict[str, NamedGpu]:
    return {key: named for entry in shipped_gpus() for key, named in _spellings(entry)}


def _spellings(entry: Gpu) -> Iterator[tuple[str, NamedGpu]]:
    """The short name comes last, so that it wins over a model that is spelt alike."""
    named = [(model, NamedGpu.model(entry, model)) for model in entry.models]
    needs_no_series = all(_SERIES.match(model_slug(model)) for model in entry.models)
    for name, meaning in (*named, (entry.name, NamedGpu.whole(entry))):
        key = "".join(words_of(name))
        yield key, meaning
        if needs_no_series:
            yield re.sub(r"^[gr]tx", "", key), meaning


def capability_named(name: str) -> str | None:
    """8.6, for sm_86, sm86 or 8.6."""
    found = _CAPABILITY.fullmatch(name.strip().lower())
    return f"{found[1]}.{found[2]}" if found else None


def name_of_capability(capability: str) -> str:
    return f"sm_{capability.replace('.', '')}"


def unknown_gpu(name: str, present: list[str]) -> DlmarksError:
    """A name that is merely similar is as a rule another card's, so none is offered."""
    typed = "".join(words_of(name))
    longer = [
        gpu.name for gpu in shipped_gpus() if len(typed) > 2 and typed in gpu.name.replace("-", "")
    ]
    fixes = [
        "for a card that `dlmarks list gpus` lacks, give its compute capability, as in --gpu sm_86",
        "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it on a node with the card",
    ]
    if card := _card_named(name):
        fixes.append(f"the catalogue's {card.entry.name} is: {', '.join(card.entry.models)}")
    elif 0 < len(longer) <= _MOST_HINTS:
        choices = " or ".join(f"'{each}'" for each in sorted(longer, key=len))
        fixes.append(f"if the name is incomplete, did you mean {choices}?")
    if present:
        fixes.append(f"this machine has {', '.join(dict.fromkeys(present))}")
    return DlmarksError(f"unknown GPU '{name}'", fix="\n".join(fixes))
