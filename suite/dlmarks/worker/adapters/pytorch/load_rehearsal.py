"""The loads of `dlmarks accept` without a GPU: at full size, on tensors that have no values."""

import ctypes
import inspect
from typing import Callable, Dict

import torch
from torch import distributed
from torch._subclasses.fake_tensor import FakeTensorMode

from ...adapter import CaseError
from ...channel import Channel
from ...nvidia.verbs import VERBS, load_verbs
from ...tasks.health import HealthJob
from . import burn, collectives, links, memory
from .devices import HOST
from .rehearsal import Ledger, require_cuda_kernels

_WORDS = 32 << 20
_COLLECTIVES = ("c10d::allreduce_", "c10d::_allgather_base_", "c10d::_reduce_scatter_base_")


def _burn(job: HealthJob) -> str:
    def work() -> None:
        burn.Burner(job, HOST).step()

    side, length = burn.shape_of(job)
    return _traced(work, f"a product of {side} x {length} x {side} in {job['precision']}")


def _memory(job: HealthJob) -> str:
    def work() -> None:
        chunks = [torch.empty(_WORDS, dtype=torch.int64) for _ in range(2)]
        for pattern in next(memory.patterns()):
            memory.write(chunks, pattern)
            memory.wrong_words(chunks, pattern).sum()

    inspect.signature(torch.cuda.mem_get_info).bind(torch.device("cuda", 0))
    return _traced(work, "every pattern")


def _links(job: HealthJob) -> str:
    def work() -> None:
        source, target = (torch.empty(_WORDS, dtype=torch.int64) for _ in range(2))
        links.load(source, target, 1)
        links.wrong_words(target.copy_(source, non_blocking=True), 1)

    return _traced(work, "a copy and its check")


def _collectives(job: HealthJob) -> str:
    if not distributed.is_nccl_available():
        raise CaseError("this build of PyTorch has no NCCL")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    group = distributed.group.WORLD
    group._get_sequence_number_for_group()
    require_cuda_kernels(_COLLECTIVES)

    def work() -> None:
        exchange = collectives.Exchange(collectives.sizes_of(job)[-1], group, HOST)
        for name in exchange.calls:
            exchange.fill(name)

    version = ".".join(map(str, torch.cuda.nccl.version()))
    return _traced(work, "each one's buffers") + f"; NCCL {version} is there"


def _infiniband(job: HealthJob) -> str:
    if not load_verbs():
        raise CaseError(f"{VERBS} is missing, so NCCL would use sockets between nodes")
    verbs, count = ctypes.CDLL(VERBS), ctypes.c_int()
    verbs.ibv_get_device_list(ctypes.byref(count))
    return f"{VERBS} loads by the name that NCCL asks for, and finds {count.value} devices here"


def _traced(work: Callable[[], None], what: str) -> str:
    ledger = Ledger()
    with FakeTensorMode(allow_non_fake_inputs=True), ledger:
        work()
    require_cuda_kernels(ledger.operations)
    return f"traced {what}; each of its {len(ledger.operations)} operations has a GPU kernel"


_PARTS: Dict[str, Callable[[HealthJob], str]] = {
    "burn": _burn,
    "memory": _memory,
    "links": _links,
    "collectives": _collectives,
    "InfiniBand": _infiniband,
}


def run(job: HealthJob, channel: Channel) -> None:
    """For each part, whether it went well and what was seen."""
    if not torch.version.cuda:
        raise CaseError("this build of PyTorch has no CUDA")
    found = {}
    for name, part in _PARTS.items():
        try:
            found[name] = [True, part(job)]
        except Exception as error:
            found[name] = [False, str(error).partition("\n")[0]]
    channel.send(health=found)
