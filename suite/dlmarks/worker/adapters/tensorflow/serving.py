"""TensorFlow prefilling and decoding, with the cache in variables."""

from typing import Any, Iterator, Tuple

import numpy as np
import tensorflow as tf

from ...adapter import Named
from ...seeded import Array
from ...serving.server import Server
from ..pooled import weights_on_device
from .adapter import TensorFlowAdapter, as_array

# Rows are gathered by an index for each value, so only so many at once.
_GATHERED_VALUES = 1 << 24


class TensorFlowServer(Server, TensorFlowAdapter):
    layout = ""

    def _seeded_weights(self) -> Named:
        return weights_on_device(self._seed, self._network, self._gathered)

    def _gathered(self, pool: Array, starts: Array, columns: int, transposed: bool) -> Any:
        values, steps = tf.cast(pool, self.half or tf.float32), tf.range(columns, dtype=tf.int64)
        pieces = np.array_split(
            starts.astype(np.int64), 1 + len(starts) * columns // _GATHERED_VALUES
        )
        rows = tf.concat([tf.gather(values, piece[:, None] + steps) for piece in pieces], 0)
        return tf.transpose(rows) if transposed else rows

    def _held(self, weight: Any) -> Any:
        """No variable: one that rows are looked up in is copied whenever it is read whole."""
        return tf.identity(weight)

    def _make_functions(self) -> None:
        def zeros(shape: Any, kind: Any) -> Any:
            return tf.Variable(tf.zeros(shape, kind), trainable=False)

        with tf.device(self.device):
            self._tokens, self._position = zeros([self._batch_size], tf.int64), zeros([], tf.int64)
            self._cache = {}
            for node in self._attentions:
                shape = [self._batch_size, node["kv_heads"], self._length, node["width"]]
                self._cache[node["name"]] = [zeros(shape, self.half or tf.float32) for _ in "kv"]
        work = self._decoding if self.decodes else self._prefilling
        self._step = self._forward = self._function(work)

    def _filling(self, prompts: Any, rows: Any = None) -> Any:
        run = self._pass(training=False)
        run.cache = {}
        logits = run.logits_of_last_token(self._network["layers"], prompts)
        for name, both in run.cache.items():
            for variable, new in zip(self._cache[name], both):
                variable.assign(new if rows is None else tf.gather(new, rows), read_value=False)
        return logits

    def _choosing(self, logits: Any) -> Any:
        self._tokens.assign(tf.argmax(tf.cast(logits, tf.float32), -1), read_value=False)
        return logits

    def _prefilling(self, prompts: Any) -> Any:
        with tf.device(self.device):
            return self._choosing(self._filling(prompts))

    def _decoding(self) -> Any:
        with tf.device(self.device):
            run = self._pass(training=False)
            run.cache, run.position = self._cache, self._position.read_value()
            logits = run.logits_of_last_token(self._network["layers"], self._tokens[:, None])
            following, first = run.position + 1, tf.constant(self._first_decoded, tf.int64)
            self._position.assign(tf.where(following == self._length, first, following))
            return self._choosing(logits)

    def _prefill(self, prompts: Any) -> Any:
        return self._step(prompts)

    def _decode(self) -> Any:
        return self._step()

    def fill(self, prompts: Array, rows: Array) -> None:
        with tf.device(self.device):
            self._filling(tf.constant(prompts, tf.int64), tf.constant(rows, tf.int64))

    def seek(self, position: int) -> None:
        self._position.assign(position)

    def feed(self, tokens: Array) -> None:
        self._tokens.assign(tokens.astype(np.int64))

    def chosen(self) -> Array:
        return self._tokens.numpy()

    def cached(self, row: int) -> Iterator[Tuple[Array, Array]]:
        return (
            (as_array(keys[row]), as_array(values[row])) for keys, values in self._cache.values()
        )

    def parameter_count(self) -> int:
        return sum(weight.shape.num_elements() for weight in self._weights.values())


ADAPTER = TensorFlowServer
