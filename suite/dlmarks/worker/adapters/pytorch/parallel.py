"""PyTorch on several ranks: DistributedDataParallel, in a process for each."""

import inspect
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any, List, NamedTuple, Optional, Tuple

import numpy as np
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from ...adapter import CaseError, Named, Outputs
from ...messages import FrameworkJob, NetworkJob
from ...seeded import Array, Batch
from .adapter import PyTorchAdapter

# The driver's own limit ends a case that hangs. A slow step must not look like a dead rank.
_PATIENCE = timedelta(days=1)
# Newer versions have renamed it.
_BUFFER_SWITCH = (
    "forward_sync_buffers"
    if "forward_sync_buffers" in inspect.signature(DistributedDataParallel.__init__).parameters
    else "broadcast_buffers"
)


class Share(NamedTuple):
    """This rank's part of the logits or of the loss. It is gathered only to be checked."""

    tensor: Any


class ParallelPyTorchAdapter(PyTorchAdapter):
    def __init__(self, job: NetworkJob) -> None:
        self._rank, self._ranks = job["rank"], job["ranks"]
        if job["device"] == "gpu" and torch.cuda.is_available():
            # Before anything is put on "cuda", which then means this one.
            torch.cuda.set_device(job["local_rank"])
        super().__init__(job)
        self._spread(job)

    def _join(self, job: NetworkJob) -> None:
        join_ranks(job, "nccl" if self._on_gpu else "gloo")
        # Checks and agreements go through the hosts, and stay out of the way of the gradients.
        self._hosts = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        torch.manual_seed(self._seed + self._rank)  # each rank draws its own dropout masks

    def _spread(self, job: NetworkJob) -> None:
        self._join(job)
        self._model = DistributedDataParallel(
            self._model,
            device_ids=[job["local_rank"]] if self._on_gpu else None,
            # Each rank keeps its own batch-norm statistics, as in the other frameworks.
            **{_BUFFER_SWITCH: False},
        )

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        own = (np.split(array, self._ranks)[self._rank].copy() for array in batch)
        return super()._stage(Batch(*own))

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        return _as_shares(super()._train(inputs, labels))

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        return _as_shares(super()._infer(inputs, labels))

    def local_step(self) -> Outputs:
        with self._model.no_sync():
            return self.step()

    def to_host(self, tensor: Any) -> Array:
        if not isinstance(tensor, Share):
            return super().to_host(tensor)
        parts = self._gathered(super().to_host(tensor.tensor))
        return np.concatenate(parts) if tensor.tensor.dim() else np.mean(parts)

    def statistics(self) -> Named:
        return ((name, self._gathered(values)[0]) for name, values in super().statistics())

    def device_of(self, outputs: Outputs) -> str:
        return super().device_of(Outputs(outputs.loss.tensor, outputs.logits.tensor))

    def slowest(self, seconds: float) -> float:
        return float(np.max(self._gathered(np.array(seconds, np.float64))))

    def first_complaint(self, own: Optional[str]) -> Optional[str]:
        text = (own or "").encode("utf-8")
        width = int(np.max(self._gathered(np.array(len(text))))) + 1
        texts = self._gathered(np.array(list(text.ljust(width)), np.uint8))
        complaints = (found.tobytes().decode("utf-8").strip() for found in texts)
        return next((f"rank {n}: {found}" for n, found in enumerate(complaints) if found), None)

    def _gathered(self, values: Array) -> List[Array]:
        own = torch.from_numpy(np.ascontiguousarray(values))
        parts = [torch.empty_like(own) for _ in range(self._ranks)]
        distributed.all_gather(parts, own, group=self._hosts)
        return [part.numpy() for part in parts]


def _as_shares(outputs: Outputs) -> Outputs:
    return Outputs(Share(outputs.loss), Share(outputs.logits))


def join_ranks(job: FrameworkJob, backend: str) -> None:
    if not distributed.is_available():
        raise CaseError("this PyTorch was built without torch.distributed")
    rank, ranks = job["rank"], job["ranks"]
    if job["nodes"] > 1:
        host, port = job["rendezvous"]
        store = distributed.TCPStore(host, port, ranks, rank == 0)
    else:
        # The temporary folder is this launch's own.
        store = distributed.FileStore(str(Path(tempfile.gettempdir(), "ranks")), ranks)
    distributed.init_process_group(
        backend, store=store, rank=rank, world_size=ranks, timeout=_PATIENCE
    )


ADAPTER = ParallelPyTorchAdapter
