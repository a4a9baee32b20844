"""JAX prefilling and decoding. A decoding step is given its cache to write in place."""

from functools import partial
from typing import Any, Iterator, List, Optional, Tuple

import jax
import jax.numpy as jnp
import numpy as np

from ...adapter import Named
from ...messages import Json, NetworkJob
from ...seeded import Array
from ...serving.server import Server
from ..pooled import weights_on_device
from .adapter import JaxAdapter, bytes_needed
from .layers import JaxPass


class JaxServer(Server, JaxAdapter):
    """The state holds the `cache`, the chosen `tokens` and the `position`."""

    layout = ""

    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        if self.decodes:
            self._step = jax.jit(self._decoding, donate_argnums=1)
            self._state["cache"] = {n["name"]: self._empty_cache(n) for n in self._attentions}
        else:
            self._step = jax.jit(partial(self._prefilling, self._attention))

    def _seeded_weights(self) -> Named:
        return weights_on_device(self._seed, self._network, self._gathered)

    def _gathered(self, pool: Array, starts: Array, columns: int, transposed: bool) -> Any:
        return _rows(pool.astype(self.half or np.float32), starts, columns, transposed)

    def _empty_cache(self, node: Json) -> List[Any]:
        shape = (self._batch_size, self._length, node["kv_heads"], node["width"])
        return [self._zeros(shape, self.half or np.float32) for _ in ("keys", "values")]

    def _zeros(self, shape: Tuple[int, ...], kind: Any) -> Any:
        return jnp.zeros(shape, kind, device=self._device)

    def _chosen_by(self, run: JaxPass, tokens: Any) -> Tuple[Any, Json]:
        self._traces += 1
        logits = run.logits_of_last_token(self._network["layers"], tokens)
        return logits, {"cache": run.cache, "tokens": logits.argmax(-1).astype(jnp.int32)}

    def _prefilling(self, attention: str, weights: Json, prompts: Any) -> Tuple[Any, Json]:
        run = JaxPass(weights, {}, False, self._on_gpu, self.half, attention)
        run.cache = {}
        return self._chosen_by(run, prompts)

    def _decoding(self, weights: Json, state: Json) -> Tuple[Any, Json]:
        run = self._pass(weights, {}, training=False)
        run.cache, run.position = dict(state["cache"]), state["position"]
        logits, after = self._chosen_by(run, state["tokens"][:, None])
        following = state["position"] + 1
        position = jnp.where(following == self._length, self._first_decoded, following)
        return logits, dict(after, position=position)

    def _prefill(self, prompts: Any) -> Any:
        self._state = {}  # or there would be two caches
        logits, self._state = self._step(self._weights, prompts)
        return logits

    def _decode(self) -> Any:
        logits, self._state = self._step(self._weights, self._state)
        return logits

    def fill(self, prompts: Array, rows: Array) -> None:
        attention = self._attention_kernel(len(prompts), decodes=False)

        def caches(weights: Json, prompts: Any) -> Any:
            cache = self._prefilling(attention, weights, prompts)[1]["cache"]
            return jax.tree_util.tree_map(lambda part: part[rows], cache)

        del self._state["cache"]
        self._state["cache"] = jax.jit(caches)(self._weights, prompts)

    def seek(self, position: int) -> None:
        self._put(self._state, [("position", np.int32(position))])

    def feed(self, tokens: Array) -> None:
        self._put(self._state, [("tokens", np.array(tokens, np.int32))])

    def chosen(self) -> Array:
        return np.array(self._state["tokens"])

    def cached(self, row: int) -> Iterator[Tuple[Array, Array]]:
        for node in self._attentions:
            both = self._state["cache"][node["name"]]
            keys, values = (self.to_host(part[row]).swapaxes(0, 1) for part in both)
            yield keys, values

    def device_memory(self) -> Optional[int]:
        if not self._on_gpu:
            return None
        given = self._state if self.decodes else self._batch[0]
        return bytes_needed(self._step.lower(self._weights, given).compile())


@partial(jax.jit, static_argnums=(2, 3))
def _rows(pool: Any, starts: Any, columns: int, transposed: bool) -> Any:
    row = partial(jax.lax.dynamic_slice_in_dim, pool, slice_size=columns)
    return jax.vmap(row, out_axes=int(transposed))(starts)


ADAPTER = JaxServer
