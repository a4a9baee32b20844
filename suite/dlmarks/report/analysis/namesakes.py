"""Giving each network one name of its own, so that whatever matches by name matches like work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

from dlmarks.report.cells.cell import Cell, Definition, Source, Workload

# A network as one source has it: the source's position, its name there, and what is known of it.
Use = tuple[int, str, Definition]


@dataclass(eq=False)
class _Network:
    uses: list[Use] = field(default_factory=list)
    name: str = ""

    def agrees_with(self, definition: Definition) -> bool:
        return all(definition.agrees_with(known) for _, _, known in self.uses)

    @property
    def names(self) -> set[str]:
        return {name for _, name, _ in self.uses}


def with_one_name_each(sources: Sequence[Source]) -> list[Source]:
    """The first to use a name keeps it. The sources that were given stay as they are."""
    uses = dict.fromkeys(
        (position, cell.workload.network, cell.definition)
        for position, source in enumerate(sources)
        for cell in source.cells
    )
    names = {name for _, name, _ in uses}
    networks = _networks_of(list(uses))
    keepers: dict[str, _Network] = {}
    renamed: list[dict[tuple[str, Definition], str]] = [{} for _ in sources]
    sources = [replace(s, warnings=[*s.warnings], notes=[*s.notes]) for s in sources]
    for network in networks:
        first_position, network.name, _ = network.uses[0]
        keeper = keepers.setdefault(network.name, network)
        if keeper is not network:
            network.name = next(n for i in count(2) if (n := f"{keeper.name}#{i}") not in names)
            names.add(network.name)
        for position, name, definition in (use for use in network.uses if use[1] != network.name):
            source = sources[position]
            renamed[position][name, definition] = network.name
            title = sources[first_position].titles.get(network.uses[0][1], name)
            source.titles = source.titles | {network.name: title + network.name[len(keeper.name) :]}
            if keeper is network:
                remarks, text = source.notes, f"has the layers of {network.name}"
            else:
                there = sources[keeper.uses[0][0]].name
                remarks = source.warnings
                text = f"is a different network from {keeper.name} in {there}"
                source.namesakes = source.namesakes | {network.name: keeper.name}
            remark = f"{name} in {source.name} {text}, so it is shown as {network.name}."
            remarks += [] if remark in remarks else [remark]
    for source, new_names in zip(sources, renamed, strict=True):
        if new_names:
            source.cells = [_renamed(cell, new_names) for cell in source.cells]
    return sources


def _networks_of(uses: Sequence[Use]) -> list[_Network]:
    networks: list[_Network] = []
    by_name: dict[str, dict[_Network, None]] = defaultdict(dict)
    by_layers: dict[str, dict[_Network, None]] = defaultdict(dict)
    names_in: dict[int, set[str]] = defaultdict(set)
    for position, name, _ in uses:
        names_in[position].add(name)
    for position, name, definition in uses:
        alike = by_layers[definition.layers_hash] if definition.layers_hash else {}
        # Two names that one source gives to the same layers are meant to stand apart.
        beside = (own - {name} for own in names_in.values() if name in own)
        apart = set().union(*beside) if alike.keys() - by_name[name] else set()
        twins = (network for network in alike if not network.names & apart)
        network = next((n for n in chain(by_name[name], twins) if n.agrees_with(definition)), None)
        if not network:
            networks.append(network := _Network())
        network.uses.append((position, name, definition))
        by_name[name][network] = alike[network] = None
    return networks


def _renamed(cell: Cell, new_names: dict[tuple[str, Definition], str]) -> Cell:
    name = new_names.get((cell.workload.network, cell.definition))
    return replace(cell, workload=Workload(name, cell.workload.batch)) if name else cell
