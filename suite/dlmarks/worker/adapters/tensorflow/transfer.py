"""TensorFlow copies into a new tensor each time."""

from typing import Any

import tensorflow as tf

from ...seeded import Array
from ...tasks.transfer import Copier, NoSuchCopy, TransferJob
from .adapter import HOST, copy_to, open_device


class TensorFlowCopier(Copier):
    def __init__(self, job: TransferJob, payload: Array) -> None:
        if job["memory"] == "pinned":
            raise NoSuchCopy("TensorFlow gives its users no tensors in pinned memory")
        device = open_device(job)
        with tf.device(HOST):
            self._source = tf.constant(payload)
        self._target = device
        if job["direction"] == "to-host":
            self._source, self._target = copy_to(device, self._source), HOST

    def copy(self) -> Any:
        # Between devices, eager TensorFlow returns when the copy is done.
        return copy_to(self._target, self._source)

    def read(self, copied: Any) -> Array:
        return copied.numpy()

    def version(self) -> str:
        return str(tf.__version__)


COPIER = TensorFlowCopier
