"""What a network computes, whatever it is called and whichever version of dlmarks ran it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlmarks.catalog.graph import Network, load_network, walk
from dlmarks.catalog.lookup import find_network, shipped
from dlmarks.catalog.shapes import Node
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256
from dlmarks.report.cells.cell import Cell, Source
from dlmarks.results.records import Manifest, NetworkInfo

# The rest of a node is names, and how its weights are drawn for verification.
_COMPUTING = (
    *("type", "input", "output", "kernel", "stride", "padding", "activation", "epsilon"),
    *("momentum", "radius", "alpha", "beta", "offset", "rate", "carry_state", "heads", "causal"),
    *("index", "kv_heads", "theta", "stretch"),
)


class Identity:
    def __init__(self, network: Network) -> None:
        training = network.training
        loss = training.token_loss if network.layers[-1]["output"][:-1] else None
        # Exports hold this hash, so it must not change. Its letters keep a spreadsheet from
        # taking it for a number.
        self._hash = "net-" + json_sha256([_computed(network.layers, training.l2), loss])[:12]
        self._optimiser = training.optimiser.type + (", clipped" if training.clip_norm else "")
        self._convolutions = sum(node["type"] == "conv" for node in walk(network.layers))

    def extras(self, step: str) -> dict[str, Any]:
        """The fields of `Extras` that say what a cell with this step computed."""
        return {
            "layers_hash": self._hash,
            "optimiser": self._optimiser if step == "forward-backward-update" else None,
            "convolutions": self._convolutions,
        }


def _computed(layers: Sequence[Node], l2: dict[str, float]) -> list[Node]:
    return [
        {key: node[key] for key in _COMPUTING if key in node}
        | {
            "weights": [[w["shape"], l2.get(w["name"])] for w in node.get("weights", ())],
            "branches": [_computed(branch, l2) for branch in node.get("branches", ())],
        }
        for node in layers
    ]


def identify_networks(source: Source, manifest: Manifest, run: Path) -> None:
    """From the files that the run kept. Its `graph_hash` also changes with dlmarks' version."""
    identities = {}
    for info in (info for info in manifest.networks if info.macs):
        try:
            if network := _network_of(info, run / "inputs" / "networks" / f"{info.name}.yaml"):
                identities[info.name] = Identity(network)
        except DlmarksError as error:
            source.warnings.append(f"{info.name} is known by its name and size alone: {error.seen}")

    def identified(cell: Cell) -> Cell:
        if not (identity := identities.get(cell.workload.network)):
            return cell
        return replace(cell, extras=replace(cell.extras, **identity.extras(cell.setting.step)))

    source.cells = list(map(identified, source.cells))


def _network_of(info: NetworkInfo, kept: Path) -> Network | None:
    if kept.is_file():
        network = load_network(kept)
        if network.macs != info.macs:
            raise DlmarksError(f"{kept} is not the network that was run.")
        return network
    namesake = find_network(info.name) if info.name in shipped("network") else None
    return namesake if namesake and namesake.fingerprint() == info.graph_hash else None
