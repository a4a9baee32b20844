"""Which cases a network of tokens can have, and which of a decoder's fit their device."""

from dataclasses import replace

from dlmarks.catalog.decoder_costs import Setup, memory_needed, width_of
from dlmarks.catalog.graph import LLAMA_LAYERS
from dlmarks.catalog.versions import at_least
from dlmarks.dimensions import SERVING_STEPS
from dlmarks.hardware.host_health import whole_memory
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.settings import TUNED, lack_of, precisions_in
from dlmarks.progress import format_bytes

# The rest is for CUDA's context and the libraries' workspaces, or for the operating system.
_USABLE_SHARE = 0.9


def obstacle_to(case: Case) -> str | None:
    """Why its network cannot have its dimensions, if it cannot."""
    name, graph = case.network.name, case.graph
    is_decoder = bool(graph and graph.is_decoder)
    if case.sequence and not (graph and graph.tokens):
        why = "has the inputs that its own code gives" if case.model else "has no tokens"
        return f"{name} {why}, so --sequence does not apply"
    if graph and graph.layer_types & LLAMA_LAYERS and case.stack.retired:
        return f"{case.stack.name} is retired, and lacks the layers of {name}"
    if case.step in SERVING_STEPS:
        if not is_decoder:
            return f"{name} is not a network of Llama's family, so it has no {case.step} step"
        if case.ranks > 1 or case.feed != "resident":
            return f"{case.step} is timed on one rank, with its tokens on the device"
    if case.sharding != "none":
        if not is_decoder:
            return f"{name} is not a network of Llama's family, so it is not sharded"
        if graph and graph.training.l2:
            return f"{name} has an `l2` penalty, which the sharded step lacks"
        if case.ranks == 1:
            return "sharding needs --ranks of 2 or more"
        if not case.stack.family.shards:
            return f"{case.stack.family.title} has no sharded step"
    return None


def estimated_memory(case: Case) -> int | None:
    """On each device, for a decoder. A search for settings needs only its thriftiest to fit."""
    if not (case.graph and case.graph.is_decoder):
        return None
    possible = (
        precision
        for precision in precisions_in(case.precision)
        if case.mode != TUNED or not lack_of(precision, "standard", case.stack, case.device)
    )
    precision = min(possible, key=width_of)
    batch, shards = -(-case.batch // case.ranks), case.ranks if case.sharding != "none" else 1
    setup = Setup(case.step, precision, batch, shards, _fuses_attention(case, precision))
    return memory_needed(case.graph, setup)


def _fuses_attention(case: Case, precision: str) -> bool:
    where, capability = case.stack.family.fuses_attention, case.device.capability
    has_cudnns = bool(capability and at_least(capability, "8.0")) and width_of(precision) == 2
    return where == "everywhere" or (where == "through-cudnn" and has_cudnns)


def shortage_of(case: Case) -> str | None:
    """Why it cannot fit, if it cannot."""
    need, memory = estimated_memory(case), _memory_of(case.device)
    if not (need and memory):
        return None
    need *= 1 if case.device.is_gpu else case.ranks_per_node
    if need <= _USABLE_SHARE * memory:
        return None
    what = {"forward": "inference", "prefill": "prefill", "decode": "decoding"}
    return (
        f"{what.get(case.step, 'training')} of {case.network.name} at batch {case.batch} and "
        f"{case.sequence} tokens needs about {format_bytes(need)}, and "
        f"{format_bytes(int(_USABLE_SHARE * memory))} can be used"
    )


def sharded_if_need_be(case: Case) -> Case:
    sharded = replace(case, sharding="full")
    return sharded if shortage_of(case) and not obstacle_to(sharded) else case


def _memory_of(device: Device) -> int | None:
    """Where a GPU's name leaves its size open, the largest. Its node plans again with its own."""
    if not device.is_gpu or (device.uuid and device.shares_host_memory):
        return whole_memory()
    return device.memory if device.uuid else device.most_memory
