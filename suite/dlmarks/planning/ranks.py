"""How many ranks a device's cases have, and on how many nodes and which GPUs."""

from dataclasses import dataclass

from dlmarks.catalog.study import Study
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import VisibleGpu, is_slice
from dlmarks.planning.devices import Device
from dlmarks.planning.request import Request


@dataclass(frozen=True)
class Layout:
    ranks: int = 1
    nodes: int = 1
    # The UUIDs of this node's GPUs, where a case has several.
    gpus: tuple[str, ...] = ()

    @property
    def ranks_per_node(self) -> int:
        return self.ranks // self.nodes


ALONE = Layout()


def layouts_for(
    device: Device, request: Request, study: Study, visible: tuple[VisibleGpu, ...]
) -> list[Layout]:
    gpus = gpus_like(device, visible)
    most = max(len(gpus), 1)
    if request.ranks:
        counts = list(dict.fromkeys(request.ranks))
    elif request.nodes > 1:
        counts = [request.nodes * most]
    else:
        counts = [count for count in dict.fromkeys(study.ranks) if count <= most] or [1]
    return [_layout(count, request.nodes, device, gpus) for count in counts]


def gpus_like(device: Device, visible: tuple[VisibleGpu, ...]) -> list[str]:
    """The UUIDs of the GPUs that can share a step with this one, its own first."""
    if not device.uuid:
        return []
    if is_slice(device.uuid):  # CUDA gives a process one slice, and NCCL joins none
        return [device.uuid]
    others = (gpu.uuid for gpu in visible if gpu.model == device.model)
    return list(dict.fromkeys([device.uuid, *others]))


def _layout(ranks: int, most_nodes: int, device: Device, gpus: list[str]) -> Layout:
    nodes = min(ranks, most_nodes)
    if ranks % nodes:
        raise DlmarksError(
            f"--ranks {ranks} cannot be spread evenly over --nodes {nodes}",
            fix=f"give a multiple of {nodes}; --ranks counts those of all nodes",
        )
    needed = ranks // nodes
    if gpus and needed > len(gpus):
        raise DlmarksError(
            f"--ranks {ranks} needs {needed} of {device.name} on this node, and only "
            f"{len(gpus)} can be used",
            cause="a MIG slice cannot work with another" if is_slice(gpus[0]) else None,
            fix=f"lower --ranks, check CUDA_VISIBLE_DEVICES, or ask Slurm for --gres=gpu:{needed}",
        )
    return Layout(ranks, nodes, tuple(gpus[:needed]) if needed > 1 else ())
