"""How to ask a cluster for one card, and never silently for another."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from dlmarks.catalog.gpu_names import NamedGpu, capability_named, gpu_named
from dlmarks.cluster.gpu_labels import card_of_feature, card_of_type, is_slice, narrowed_by_feature
from dlmarks.cluster.slurm import Node
from dlmarks.errors import DlmarksError


@dataclass(frozen=True)
class Offer:
    """A node's GPUs of one type."""

    node: Node
    # Empty if they have no type, and None if the site does not count GPUs at all.
    kind: str | None
    count: int | None
    # None where neither the type nor a feature says.
    card: NamedGpu | None
    # The node's features that say which card it is.
    telling: tuple[str, ...]

    @property
    def is_unnamed(self) -> bool:
        return not (self.kind or self.card)

    def may_be(self, name: str) -> bool:
        if not self.card:
            return False
        if capability := capability_named(name):
            return self.card.entry.capability == capability
        wanted = gpu_named(name)
        return bool(wanted and wanted.variants & self.card.variants)

    def __str__(self) -> str:
        if self.kind and is_slice(self.kind):
            return f"{self.kind} (a MIG slice)"
        features = f" (feature {', '.join(self.telling)})" if self.telling else ""
        return f"{self.kind or 'no type'}{features}"


@dataclass(frozen=True)
class GpuChoice:
    # As an offer's.
    kind: str | None
    # Where the job may land.
    nodes: tuple[Node, ...] = ()
    constraint: str | None = None
    notice: str | None = None


def offers_of(nodes: Sequence[Node], *, counts_gpus: bool) -> list[Offer]:
    uncounted: list[tuple[str | None, int | None]] = [] if counts_gpus else [(None, None)]
    return [
        Offer(node, kind, count, *_card(kind, node.features, len(node.gpus) < 2))
        for node in nodes
        for kind, count in (*node.gpus.items(), *uncounted)
    ]


@cache
def _card(
    kind: str | None, features: tuple[str, ...], is_alone: bool
) -> tuple[NamedGpu | None, tuple[str, ...]]:
    """Features are the node's, so they say nothing of one type among several."""
    card, telling = card_of_type(kind or ""), []
    if is_slice(kind or "") or not is_alone:
        return card, ()
    if not card:
        named = {feature: found for feature in features if (found := card_of_feature(feature))}
        if len({found.entry.name for found in named.values()}) != 1:
            return None, ()
        card, telling = NamedGpu.whole(next(iter(named.values())).entry), list(named)
    base = card
    for feature in features:
        if narrowed_by_feature(base, feature) != base:
            card = narrowed_by_feature(card, feature)
            telling.append(feature)
    return card, tuple(dict.fromkeys(telling))


def choose(name: str, offers: Sequence[Offer]) -> GpuChoice:
    fitting = _closest(name, [offer for offer in offers if offer.may_be(name)])
    if not fitting:
        return _unnamed(name, offers)
    if not (capability_named(name) or _are_one_card(name, fitting)):
        raise refusal(f"several of the GPUs here may be the {name}", fitting)
    kind = Counter(offer.kind for offer in fitting).most_common(1)[0][0]
    chosen = [offer for offer in fitting if offer.kind == kind]
    # A request with no type may get any GPU, one with a type included.
    rivals = [offer for offer in offers if not kind or offer.kind == kind]
    features = _separating_features(chosen, rivals)
    reached = [offer for offer in rivals if set(features) <= set(offer.node.features)]
    return GpuChoice(
        kind,
        tuple(offer.node for offer in reached),
        "&".join(features) or None,
        _doubt(name, reached),
    )


def _closest(name: str, fitting: list[Offer]) -> list[Offer]:
    """Those that are known to be the model, or to have its size; else those of that very name."""
    wanted = gpu_named(name)
    if not wanted:
        return fitting
    if wanted.is_whole:
        return [offer for offer in fitting if _is_called(offer, wanted)] or fitting
    return (
        [offer for offer in fitting if offer.card and offer.card.variants <= wanted.variants]
        or [offer for offer in fitting if offer.card and offer.card.sizes <= wanted.sizes]
        or fitting
    )


def _is_called(offer: Offer, wanted: NamedGpu) -> bool:
    return any(map(wanted.entry.is_called, [offer.kind] if offer.kind else offer.telling))


def _are_one_card(name: str, offers: Sequence[Offer]) -> bool:
    """Under one label, or under several that leave no doubt of being the same."""
    wanted = gpu_named(name)
    if wanted and wanted.is_whole and all(_is_called(offer, wanted) for offer in offers):
        return True
    cards = {offer.card.variants for offer in offers if offer.card}
    is_one_size = len({size for card in cards for _, size in card}) == 1
    return len(cards) == 1 and (is_one_size or len({offer.kind for offer in offers}) == 1)


def _separating_features(chosen: Sequence[Offer], rivals: Sequence[Offer]) -> tuple[str, ...]:
    """The fewest that keep the job off the other nodes, and then leave it the most nodes."""
    own = {offer.node.name for offer in chosen}
    telling = dict.fromkeys(offer.telling for offer in chosen if offer.telling)
    candidates: list[tuple[str, ...]] = [()] if chosen[0].kind else []
    candidates += [(feature,) for features in telling for feature in features] + list(telling)

    def cost(features: tuple[str, ...]) -> tuple[int, int]:
        reached = {o.node.name for o in rivals if set(features) <= set(o.node.features)}
        return len(reached - own), -len(reached)

    return min(candidates, key=cost)


def _doubt(name: str, reached: Sequence[Offer]) -> str | None:
    wanted = gpu_named(name)
    cards = {offer.card.variants for offer in reached if offer.card}
    if not all(offer.may_be(name) for offer in reached):
        return _unknown_until_started(name)
    if wanted and not all(card <= wanted.variants for card in cards):
        return (
            f"Slurm lists {_listed(reached)}, which may be the {name} or another model of that "
            "card. The job checks it, and stops if it is another."
        )
    if wanted and len(cards) > 1:
        return (
            f"The nodes have several models of the {name}, and a job may get any: "
            f"{_listed(reached)}. To keep to one, give its size, as in --gpu "
            f"{wanted.entry.name}-{max(size for card in cards for _, size in card):g}gb."
        )
    return None


def _unnamed(name: str, offers: Sequence[Offer]) -> GpuChoice:
    unnamed = [offer for offer in offers if offer.is_unnamed]
    if not unnamed:
        raise refusal(f"no node of the partition is known to have the {name}", offers)
    nodes = tuple(offer.node for offer in unnamed)
    return GpuChoice(unnamed[0].kind, nodes, notice=_unknown_until_started(name))


def _unknown_until_started(name: str) -> str:
    return (
        f"Slurm does not say which nodes have the {name}, so the card is unknown until a job "
        "starts. The job checks it, and stops if it is another. If you know the nodes, choose "
        "them with --partition, --constraint or --gres."
    )


def refusal(seen: str, offers: Sequence[Offer]) -> DlmarksError:
    return DlmarksError(
        seen,
        cause=f"Slurm lists these: {_listed(offers)}" if offers else "Slurm lists no GPU there",
        fix="name the model with --gpu, the site's type with --gres gpu:TYPE:1, or another "
        '--partition; `sinfo -o "%P %G %f"` shows what each has',
    )


def _listed(offers: Sequence[Offer]) -> str:
    return ", ".join(sorted(set(map(str, offers))))
