"""The layers of Llama's family for TensorFlow and JAX, from a few operations of each."""

from abc import abstractmethod
from typing import Any, List, Optional, Sequence

from .. import rotary
from ..messages import Json
from ..seeded import Array
from .functional import Pass


class LlamaPass(Pass):
    # In serving, the keys and values of each attention, and where a decoded token goes.
    cache: Optional[Json] = None
    position: Any = None

    def swiglu(self, node: Json, values: Any) -> Any:
        gate_and_up, down = self.weights_of(node)
        gate, up = self.split(self.project(values, gate_and_up), [node["units"]] * 2, -1)
        return self.project(self.activations["silu"](gate) * up, down)

    def rotary_attention(self, node: Json, values: Any) -> Any:
        qkv_kernel, kernel = self.weights_of(node)
        heads, kv_heads = node["heads"], node["kv_heads"]
        by_head = [*values.shape[:2], heads + 2 * kv_heads, node["width"]]
        projected = self.reshape(self.project(values, qkv_kernel), by_head)
        to_turn, value = self.split(projected, [heads + kv_heads, kv_heads], 2)
        query, key = self.split(self.turned(node, to_turn), [heads, kv_heads], 2)
        mixed = self.attend(query, *self.remember(node["name"], key, value))
        return self.project(self.reshape(mixed, values.shape), kernel)

    def turned(self, node: Json, heads: Any) -> Any:
        cosines, sines = (self.at_position(table[:, None]) for table in rotary.turns(node))
        wide = self.wide(heads)
        first, second = self.split(wide, [node["width"] // 2] * 2, -1)
        return self.narrow(wide * cosines + self.join([second, first]) * sines)

    def logits_of_last_token(self, layers: Sequence[Json], tokens: Any) -> Any:
        values = self.sequence(layers[1:-1], self.wide(self.layer(layers[0], tokens)))
        return self.layer(layers[-1], values[:, -1])

    @abstractmethod
    def project(self, values: Any, kernel: Any) -> Any:
        """By a kernel that has its outputs first."""

    @abstractmethod
    def reshape(self, values: Any, shape: Sequence[int]) -> Any: ...

    @abstractmethod
    def split(self, values: Any, sizes: List[int], axis: int) -> Sequence[Any]: ...

    @abstractmethod
    def join(self, parts: List[Any]) -> Any:
        """Along the last axis."""

    @abstractmethod
    def at_position(self, table: Array) -> Any:
        """In fp32: the row of the token that is being decoded, or else all rows."""

    @abstractmethod
    def remember(self, name: str, key: Any, value: Any) -> Sequence[Any]:
        """Puts them in the cache, if there is one, and returns all that `attend` may look at."""

    @abstractmethod
    def attend(self, query: Any, key: Any, value: Any) -> Any:
        """Causally, in groups. The query and the result are batch x tokens x heads x width."""
