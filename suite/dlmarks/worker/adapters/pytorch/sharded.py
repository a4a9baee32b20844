"""PyTorch with the weights, gradients and optimiser's state spread over the ranks: FSDP."""

from typing import Any, Optional

import torch
from torch import distributed, nn

from ... import seeded
from ...adapter import Named, Unsupported
from ...messages import Json, NetworkJob
from ...seeded import Array
from . import settings
from .parallel import ParallelPyTorchAdapter

try:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
    from torch.distributed.tensor import DTensor, distribute_tensor
except ImportError:
    raise Unsupported(f"sharding needs PyTorch 2.6 or later, not {torch.__version__}") from None


class ShardedPyTorchAdapter(ParallelPyTorchAdapter):
    def _open_device(self, job: NetworkJob) -> Any:
        device = super()._open_device(job)
        self._join(job)
        return device

    def _build(self) -> None:
        """Each block is sharded as soon as it is built, since the whole may not fit."""
        mesh = init_device_mesh(self.device.type, (distributed.get_world_size(),))
        # Weights travel in the case's precision, and gradients are summed in fp32.
        policy = MixedPrecisionPolicy(self.half, torch.float32, cast_forward_inputs=False)
        owners, modules = {}, []
        for node in self._network["layers"]:
            module = self._parts.sequence([node])
            names = {id(weight): name for name, weight in self._parts.weights.items()}
            for path, weight in module.named_parameters():
                owners[names[id(weight)]] = module, path
            if "branches" in node and not any("tied" in inner for inner in seeded.walk([node])):
                if self._compiles:
                    module.forward = settings.compiled(module.forward, cuda_graphs=False)
                fully_shard(module, mesh=mesh, mp_policy=policy)
                self._keep_shards(owners)
            modules.append(module)
        self._model = fully_shard(nn.Sequential(*modules), mesh=mesh)
        self._keep_shards(owners)
        self._weights, self._state = self._parts.weights, {}

    def _keep_shards(self, owners: Json) -> None:
        for name, (module, path) in owners.items():
            self._parts.weights[name] = module.get_parameter(path)

    def _spread(self, job: NetworkJob) -> None:
        """It was spread as it was built."""

    def _compile(self) -> None:
        """The blocks are compiled already."""
        self._loss = settings.compiled(self._loss, cuda_graphs=False)  # type: ignore[method-assign]

    def _infer(self, inputs: Any, labels: Any) -> Any:
        outputs = super()._infer(inputs, labels)
        # With no backward pass to end the step, the outermost weights would stay gathered.
        self._model.reshard()
        return outputs

    def _fill(self, tensors: Json, values: Named) -> None:
        for name, value in values:
            shard = tensors[name].detach()
            whole = torch.from_numpy(value).to(self.device)
            shard.copy_(distribute_tensor(whole, shard.device_mesh, shard.placements))

    def to_host(self, tensor: Any) -> Array:
        return super().to_host(tensor.full_tensor() if isinstance(tensor, DTensor) else tensor)

    def clipping_norm(self) -> Optional[float]:
        if isinstance(self._norm_before_clipping, DTensor):
            self._norm_before_clipping = self._norm_before_clipping.full_tensor()
        return super().clipping_norm()


ADAPTER = ShardedPyTorchAdapter
