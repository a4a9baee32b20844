"""PyTorch without a GPU: the step on tensors that have shapes and types, but no values.

They stand on the CPU, because autograd aborts on a CUDA tensor where there is no driver.
"""

import copy
from typing import Any, Dict, Iterable, List, Set, Tuple

import torch
from torch._subclasses.fake_tensor import FakeCopyMode, FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from ...adapter import CaseError, serves
from ...channel import Channel
from ...messages import NetworkJob
from ...tasks.rehearse import RehearsalJob, batch_shape, one_sample
from . import settings
from .adapter import PyTorchAdapter
from .serving import PyTorchServer

_SERVE_CUDA = ("CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
# On a GPU, the same calls lead to cuDNN's LSTM and to CUDA's own fused attention.
_FOR_A_CPU = ("mkldnn_", "_for_cpu")


class Ledger(TorchDispatchMode):  # type: ignore[misc]
    """Notes every operation, and the most bytes that its tensors have held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: Set[str] = set()
        self.peak = 0
        self._live: Dict[int, Tuple[Any, int]] = {}

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        results = operation(*arguments, **(named or {}))
        if operation.namespace == "aten":
            self.operations.add(operation.name())
            self._count(tree_flatten((arguments, results))[0])
        return results

    def _count(self, values: List[Any]) -> None:
        self._live = {key: held for key, held in self._live.items() if not held[0].expired()}
        for storage in (v.untyped_storage() for v in values if isinstance(v, torch.Tensor)):
            reference = StorageWeakRef(storage)
            self._live[reference.cdata] = reference, storage.nbytes()
        self.peak = max(self.peak, sum(size for _, size in self._live.values()))


class PyTorchRehearsal(PyTorchAdapter):
    def _open_device(self, job: NetworkJob) -> Any:
        settings.configure(job)
        return torch.device("cpu")

    def _note_attention_kernel(self, batch: int) -> None:
        """Only a GPU can tell."""

    def run_steps(self, job: NetworkJob) -> None:
        """Two, since the first finds the optimiser without its state."""
        self.prepare_for_timing()
        inputs, labels = (
            part.new_empty(batch_shape(job, part)) for part in self._stage(one_sample(job))
        )
        self._batch = self._laid_out(inputs), labels
        for call in (self.step, self.step, self.forward):
            call()


class ServingRehearsal(PyTorchServer, PyTorchRehearsal):
    def _choose_options(self, job: NetworkJob) -> None:
        self._cuda_graphs = False

    def run_steps(self, job: NetworkJob) -> None:
        self._batch = (self._tokens.new_empty(job["batch"], self._length),)
        self.step()


def _without_values(job: RehearsalJob, mode: FakeTensorMode) -> PyTorchRehearsal:
    eager: RehearsalJob = {**job, "mode": "standard"}
    if job["network"].get("is_decoder"):  # whose weights may be too many for this machine
        with mode:
            return (ServingRehearsal if serves(job) else PyTorchRehearsal)(eager)
    # A module cannot be laid out anew once its tensors are fake, so a real one is built first.
    adapter = PyTorchRehearsal(eager)
    with FakeCopyMode(mode):
        return copy.deepcopy(adapter)


def rehearse(job: RehearsalJob, channel: Channel) -> None:
    compiles, ledger = job["mode"] == "compiled", Ledger()
    without_values = FakeTensorMode(allow_non_fake_inputs=True)
    adapter = _without_values(job, without_values)
    with without_values, ledger:
        adapter.run_steps(job)
    # Compiling changes which tensors exist.
    need = None if compiles else ledger.peak
    channel.send(
        reached="traced", device_bytes=need, options=adapter.options, layout=adapter.layout
    )
    if not torch.version.cuda:
        raise CaseError("this build of PyTorch has no CUDA")
    require_cuda_kernels(ledger.operations)
    channel.send(reached="kernels")
    if compiles:
        from .triton_probe import compile_for

        compile_for(job["capability"])
        channel.send(
            reached="kernels",
            notes=["Triton compiles for this GPU; torch.compile itself needs one"],
        )


def require_cuda_kernels(operations: Iterable[str]) -> None:
    lacking = sorted(filter(_lacks_cuda_kernel, operations))
    if lacking:
        raise CaseError("PyTorch has no CUDA kernel for " + ", ".join(lacking))


def _lacks_cuda_kernel(name: str) -> bool:
    if any(mark in name for mark in _FOR_A_CPU):
        return False
    return not any(torch._C._dispatch_has_kernel_for_dispatch_key(name, k) for k in _SERVE_CUDA)
