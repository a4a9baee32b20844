"""TensorFlow's plainest product and sum."""

from typing import Any, Callable

import tensorflow as tf

from ...ceilings import Kernels
from ...seeded import Array


class TensorFlowKernels(Kernels):
    def product(self, matrix: Array) -> Callable[[], Any]:
        with tf.device(self.adapter.device):
            values = tf.identity(tf.cast(matrix, self.adapter.half or tf.float32))
        # As a function, since only graphs are handed to oneDNN in every version.
        multiply = tf.function(tf.matmul, autograph=False)
        return lambda: multiply(values, values)

    def accumulation(self, vector: Array) -> Callable[[], Any]:
        with tf.device(self.adapter.device):
            values, total = tf.identity(vector), tf.Variable(vector)
        return lambda: total.assign_add(values, read_value=False)


KERNELS = TensorFlowKernels
