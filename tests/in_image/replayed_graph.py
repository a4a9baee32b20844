"""A CUDA graph's stand-in on a CPU. As there, a replay runs no Python and reuses its tensors."""

from contextlib import ExitStack
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        assert "_local_scalar_dense" not in operation.name(), "a capture cannot wait for a value"
        results = operation(*arguments, **(named or {}))
        self.calls.append((operation, arguments, named or {}, results))
        return results

    def replay(self):
        for operation, arguments, named, results in self.calls:
            fresh = operation(*arguments, **named)
            for old, new in zip(tree_leaves(results), tree_leaves(fresh)):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def in_place_of_cudas(adapter):
    patches = ExitStack()
    streams = {name: mock.MagicMock() for name in ("Stream", "stream", "current_stream")}
    patches.enter_context(
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, graph=lambda graph: graph, **streams)
    )
    patches.enter_context(mock.patch.multiple(adapter, _cuda_graphs=True, settling_steps=1))
    return patches
