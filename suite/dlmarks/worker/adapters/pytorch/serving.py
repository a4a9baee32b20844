"""PyTorch prefilling and decoding, with a static cache."""

import math
from typing import Any, Callable, Dict, Iterator, List, Tuple

import torch
from torch.nn import functional

from ...messages import NetworkJob
from ...seeded import Array
from ...serving.server import Server
from . import settings
from .adapter import PyTorchAdapter
from .llama import RotaryAttention, Turns, kernel_for

_WARMUPS_BEFORE_CAPTURE = 3


class Place:
    """What every attention needs to know of the decoded token's position, made once a step."""

    def __init__(self, turns: Turns, position: Any, dtype: Any) -> None:
        self._turns, self.position = turns, position
        self._places = torch.arange(len(turns.cosines), device=position.device)
        self.cosines, self.sines = turns.cosines[:1].clone(), turns.sines[:1].clone()
        self.mask = turns.cosines.new_zeros((1, 1, 1, len(self._places)), dtype=dtype)

    def update(self) -> None:
        self.cosines.copy_(self._turns.cosines.index_select(0, self.position))
        self.sines.copy_(self._turns.sines.index_select(0, self.position))
        self.mask.zero_().masked_fill_(self._places > self.position, -math.inf)


class CachedAttention(RotaryAttention):
    place: Place
    decodes = False
    # Where fewer prompts fill the cache than it has rows: the prompt of each row.
    rows: Any = None

    def allocate(self, batch: int) -> None:
        shape = (batch, self.kv_heads, len(self.turns.cosines), self.width)
        self.keys, self.values = (self.kernel.new_zeros(shape) for _ in range(2))

    def forward(self, inputs: Any) -> Any:
        if self.decodes:
            query, key, value = self.heads_of(inputs, self.place)
            return self.merged(self.attend_to_cache(query, *self.remember(key, value)))
        query, key, value = self.heads_of(inputs, self.turns)
        self.keys.copy_(key if self.rows is None else key[self.rows])
        self.values.copy_(value if self.rows is None else value[self.rows])
        return self.merged(self.attend(query, key, value))

    def remember(self, key: Any, value: Any) -> Tuple[Any, Any]:
        self.keys[:, :, self.place.position] = key
        self.values[:, :, self.place.position] = value
        return self.keys, self.values

    def attend_to_cache(self, query: Any, keys: Any, values: Any) -> Any:
        """A group's heads go in as the queries of one head, so the cache is read once."""
        groups = query.reshape(len(query), self.kv_heads, -1, self.width)
        mixed = functional.scaled_dot_product_attention(groups, keys, values, self.place.mask)
        return mixed.reshape(query.shape)

    def kernel_name(self, batch: int, half: Any, trains: bool) -> str:
        if not self.decodes:
            return super().kernel_name(batch, half, trains)
        groups = self.keys.new_empty(batch, self.kv_heads, self.heads // self.kv_heads, self.width)
        return kernel_for(groups, self.keys, attn_mask=self.place.mask)


class PyTorchServer(Server, PyTorchAdapter):
    def _build(self) -> None:
        self._parts.matrix_type = self.half or self._dtype
        self._parts.rotary_attention = CachedAttention
        super()._build()
        self._model.requires_grad_(False).eval()
        self._tokens = torch.zeros(self._batch_size, 1, dtype=torch.int64, device=self.device)
        self._position = self._tokens.new_zeros(1)
        self._layers = [m for m in self._model.modules() if isinstance(m, CachedAttention)]
        self._places: Dict[Turns, Place] = {}
        for layer in self._layers:
            if layer.turns not in self._places:
                self._places[layer.turns] = Place(layer.turns, self._position, layer.kernel.dtype)
            layer.place, layer.decodes = self._places[layer.turns], self.decodes
            layer.allocate(self._batch_size)
        self._blocks: List[Callable[[Any], Any]] = list(self._model)
        self._recorded: Any = None

    def _choose_options(self, job: NetworkJob) -> None:
        self.layout = ""
        # A graph is recorded here, and needs no compiler, so a tuned case may have one on any GPU.
        self._cuda_graphs = False
        if self._on_gpu and self.decodes:
            self._cuda_graphs = bool(job["options"].get("cuda_graphs", self._compiles))
            self.options["cuda_graphs"] = self._cuda_graphs
            self.other_options.append({"cuda_graphs": not self._cuda_graphs})
        self._is_one_graph = False
        if self._compiles and self.decodes:
            # Calling each block takes a quarter of a CPU's step, and nothing of a CUDA graph's.
            self._is_one_graph = bool(job["options"].get("one_graph", not self._on_gpu))
            self.options["one_graph"] = self._is_one_graph
            self.other_options += [{"one_graph": True}] if not self._is_one_graph else []
        self.settling_steps = int(self._cuda_graphs)
        self.memory_method = "reserved" if self._cuda_graphs else "allocated"

    def _compile(self) -> None:
        """Like blocks share their code, so block by block a deep model compiles in seconds."""
        if self._is_one_graph or not settings.shares_compiled_code():
            embedding, *body, head = self._blocks
            self._blocks = [embedding, torch.nn.Sequential(*body), head]
        self._blocks = [settings.compiled(block, cuda_graphs=False) for block in self._blocks]

    def _logits(self, blocks: List[Callable[[Any], Any]], tokens: Any) -> Any:
        embedding, *body, head = blocks
        with torch.no_grad(), settings.autocast(self.device, self.half):
            # The sum that passes from block to block stays in fp32, as in training.
            values = embedding(tokens).float()
            for block in body:
                values = block(values)
            return head(values[:, -1:])[:, 0]

    def _prefill(self, prompts: Any) -> Any:
        logits = self._logits(self._blocks, prompts)
        self._tokens.copy_(logits.argmax(-1, keepdim=True))
        return logits

    def _decode(self) -> Any:
        if not self._cuda_graphs:
            return self._decode_now()
        graph, logits = self._recorded = self._recorded or self._record()
        graph.replay()
        return logits

    def _decode_now(self) -> Any:
        for place in self._places.values():
            place.update()
        logits = self._prefill(self._tokens)
        self._position.add_(1).masked_fill_(self._position == self._length, self._first_decoded)
        return logits

    def _record(self) -> Tuple[Any, Any]:
        """The warm-ups move the position on, which is why one step is spent on settling."""
        aside, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(_WARMUPS_BEFORE_CAPTURE):
                self._decode_now()
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph):
            logits = self._decode_now()
        return graph, logits

    def fill(self, prompts: Array, rows: Array) -> None:
        self._set_all(decodes=False, rows=self._on_device(rows))
        self._logits(list(self._model), self._on_device(prompts))
        self._set_all(decodes=True, rows=None)

    def _set_all(self, decodes: bool, rows: Any) -> None:
        for layer in self._layers:
            layer.decodes, layer.rows = decodes, rows

    def _on_device(self, numbers: Array) -> Any:
        return torch.tensor(numbers, dtype=torch.int64, device=self.device)

    def seek(self, position: int) -> None:
        self._position.fill_(position)

    def feed(self, tokens: Array) -> None:
        self._tokens.copy_(self._on_device(tokens[:, None]))

    def chosen(self) -> Array:
        return self.to_host(self._tokens)[:, 0]

    def cached(self, row: int) -> Iterator[Tuple[Array, Array]]:
        return ((self.to_host(m.keys[row]), self.to_host(m.values[row])) for m in self._layers)

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self._model.parameters())


ADAPTER = PyTorchServer
