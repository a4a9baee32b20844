"""The nodes that a submission may use, and its GPU among them."""

import re
from dataclasses import dataclass, replace

from dlmarks.catalog.gpu_names import capability_named, gpu_named
from dlmarks.cluster import slurm
from dlmarks.cluster.gpu_choice import GpuChoice, Offer, choose, offers_of
from dlmarks.cluster.settings import LEFT_OUT, SlurmSettings
from dlmarks.cluster.slurm import Node
from dlmarks.errors import DlmarksError


@dataclass(frozen=True)
class Site:
    settings: SlurmSettings
    # Each node once for each of its partitions. Empty where Slurm cannot be asked.
    listing: tuple[Node, ...] = ()
    # Those of --nodelist.
    listed: tuple[str, ...] = ()

    @classmethod
    def ask(cls, settings: SlurmSettings) -> "Site":
        listing = tuple(slurm.nodes(settings.clusters))
        listed = slurm.host_names(settings.nodelist) if settings.nodelist else ()
        return cls(settings, listing, tuple(listed))

    @classmethod
    def as_far_as_known(cls, settings: SlurmSettings) -> "Site":
        """Where Slurm cannot be asked, sbatch will say what is wrong."""
        try:
            return cls.ask(settings)
        except DlmarksError:
            return cls(settings)

    @property
    def nodes(self) -> list[Node]:
        """Those that are listed or in the partition; if nothing is named, in the default one."""
        partitions, found = self.settings.partitions, {}
        for node in self.listing:
            if partitions and node.partition not in partitions:
                continue
            is_named = node.name in self.listed if self.listed else (partitions or node.is_default)
            if is_named and (node.is_default or node.name not in found):
                found[node.name] = node
        return list(found.values())

    @property
    def counts_gpus(self) -> bool:
        """Some sites hand out whole nodes, and have no GPU as a GRES."""
        return any(node.gpus for node in self.listing)

    def offers(self, nodes: list[Node]) -> list[Offer]:
        allowed = [node for node in nodes if self.listed or node.has(self.settings.features)]
        counts = self.counts_gpus and self.settings.gres != LEFT_OUT
        if not counts:
            allowed = [replace(node, gpus={}) for node in allowed]
        return offers_of(allowed, counts_gpus=counts)

    def gpu_choice(self, name: str) -> GpuChoice:
        offers = self.offers(self.nodes)
        if self.settings.names_gpus:
            own = [offer for offer in offers if self._is_named_type(offer)] or offers
            return GpuChoice(None, tuple(offer.node for offer in own))
        if offers:
            return choose(name, offers)
        if not self.settings.partitions and (elsewhere := self.offers(list(self.listing))):
            return _in_another_partition(choose(name, elsewhere))
        if any(node.has(self.settings.features) for node in self.nodes):
            return choose(name, [])
        # There is no Slurm here, or no such partition or feature, which sbatch says best.
        if capability_named(name):
            return GpuChoice("", notice=f"Name the site's type for {name} with --gres.")
        named = gpu_named(name)
        return GpuChoice(named.entry.name if named else name)

    def fleet_offer(self, name: str, node: Node) -> Offer | None:
        """A fleet takes the card under any type, and a GPU of which nothing is known."""
        offers = self.offers([node])
        fitting = [offer for offer in offers if self._is_named_type(offer)]
        fitting = fitting or [offer for offer in offers if offer.may_be(name) or offer.is_unnamed]
        return max(fitting, key=lambda offer: offer.count or 0, default=None)

    def _is_named_type(self, offer: Offer) -> bool:
        return offer.kind in re.findall(r"\bgpu:([^:,]+)", self.settings.gres or "")


def _in_another_partition(choice: GpuChoice) -> GpuChoice:
    """That is no refusal, since some sites move a job to the partition of its GPU."""
    partitions = dict.fromkeys(node.partition for node in choice.nodes)
    advice = (
        "The default partition has no GPUs. Unless the site moves jobs by itself, add "
        + " or ".join(f"--partition {name}" for name in partitions)
    )
    return replace(choice, notice=" ".join(filter(None, [f"{advice}.", choice.notice])))
