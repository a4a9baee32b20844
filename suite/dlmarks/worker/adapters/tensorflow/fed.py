"""TensorFlow fed by tf.data, with its own operations and decoders. Its workers are threads."""

import os
import re
from functools import partial
from typing import Any, Callable, Iterable, Iterator, Tuple, cast

import tensorflow as tf

from ...adapter import Outputs
from ...data.batches import Batches
from ...data.fed import FedAdapter, Loaded
from ...data.images import PIXEL_DEVIATION, PIXEL_MEAN, Form, Images
from ...messages import Json, NetworkJob
from .adapter import HOST, TensorFlowAdapter
from .model import TensorFlowModelAdapter


class FedTensorFlowAdapter(FedAdapter, TensorFlowAdapter):
    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self._averages: Json = {}
        self._carrying = self._function(self._carrying_step)
        self._averaging = self._function(self._averaging_step)

    def loader_of(self, batches: Batches) -> Callable[[], Iterator[Loaded]]:
        with tf.device(HOST):
            inputs, labels = map(tf.constant, batches.samples)

            def prepare(draws: Json) -> Loaded:
                own = tf.gather(inputs, draws["index"])
                own = _prepared(own, draws, batches.pixels) if batches.has_images else own
                return own, tf.gather(labels, draws["index"])

            dataset = self._mapped(tf.data.Dataset.from_tensor_slices(batches.draws), prepare)
            return partial(iter, self._ahead(dataset))

    def stream_of(self, images: Images) -> Iterator[Loaded]:
        with tf.device(HOST):
            paths = tf.constant([os.fsencode(images.path(n)) for n in range(images.count)])
            labels = tf.constant(images.labels)

            def load(place: Any) -> Loaded:
                own = place % images.count
                return _decoded(tf.gather(paths, own), images.form), tf.gather(labels, own), place

            loaded = self._mapped(tf.data.Dataset.range(len(images)), load).ignore_errors()
            return iter(self._ahead(loaded.batch(self._batch_size, drop_remainder=True)))

    def _mapped(self, dataset: Any, work: Callable[..., Any]) -> Any:
        plain = tf.autograph.experimental.do_not_convert(work)
        return dataset.map(plain, num_parallel_calls=self.workers or None)

    def _ahead(self, dataset: Any) -> Iterable[Loaded]:
        options = tf.data.Options()
        # Otherwise it would choose for itself how much to do at once, and how far ahead.
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
        options.experimental_optimization.map_parallelization = False
        if self.workers:
            # Its usual pool is the one that runs a step's operations, which has two threads.
            options.threading.private_threadpool_size = self.workers
            options.threading.max_intra_op_parallelism = 1
            dataset = dataset.prefetch(2)
        return cast(Iterable[Loaded], dataset.with_options(options))

    def decode(self, images: Images, place: int) -> None:
        with tf.device(HOST):
            _decoded(tf.constant(os.fsencode(images.path(place))), images.form)

    def why_unreadable(self, error: Exception) -> str:
        return re.sub(r"\{\{.*?\}\} *| *\[Op:.*", "", super().why_unreadable(error))

    def _moved(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        if self._on_gpu:
            inputs, labels = self._to_device((inputs, labels))
        return tf.transpose(inputs, [0, 3, 1, 2]) if self.takes_channels_first else inputs, labels

    def _reset_optimiser_and_dropout(self) -> None:
        """Each process draws dropout's masks from a seed of the system's."""
        assert self._optimiser
        self._optimiser.reset()

    def _infer_carrying(self, inputs: Any, labels: Any) -> Outputs:
        return Outputs(*self._carrying(inputs, labels))

    def _carrying_step(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        with tf.device(self.device):
            loss, logits, changed = self._loss_and_logits(inputs, labels, training=True)
            for name, value in changed.items():
                self._state[name].assign(value, read_value=False)
        return loss, logits

    def average_weights(self, share: float) -> None:
        if not self._averages:
            with tf.device(self.device):
                self._averages = {name: tf.Variable(w) for name, w in self._weights.items()}
        self._averaging(tf.constant(share, tf.float32))

    def _averaging_step(self, share: Any) -> None:
        with tf.device(self.device):
            for name, average in self._averages.items():
                average.assign_add(share * (self._weights[name] - average), read_value=False)

    def swap_with_average(self) -> None:
        for name, average in self._averages.items():
            held = tf.identity(self._weights[name])
            self._weights[name].assign(average)
            average.assign(held)


def _prepared(images: Any, draws: Json, pixels: Any) -> Any:
    """As `Batches` does in NumPy."""
    if "rows" in draws:
        images = tf.gather(images, draws["rows"], axis=1, batch_dims=1)
        images = tf.gather(images, draws["columns"], axis=2, batch_dims=1)
    images = tf.cast(images, tf.float32)
    if "brightness" in draws:
        images += draws["brightness"]
    if "contrast" in draws:
        means = tf.reduce_mean(images, (1, 2), keepdims=True)
        images = (images - means) * draws["contrast"] + means
    if pixels:
        return (images - pixels["mean"]) / pixels["deviation"]
    return tf.image.per_image_standardization(images)


def _decoded(path: Any, form: Form) -> Any:
    """As `Images` does with Pillow. Only colour can be asked of every format."""
    image = tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
    sides = tf.shape(image)[:2]
    side = tf.reduce_min(sides)
    corner = (sides - side) // 2
    square = image[corner[0] : corner[0] + side, corner[1] : corner[1] + side]
    pixels = tf.image.resize(square, (form.height, form.width), antialias=True)
    pixels = pixels if form.channels > 1 else tf.image.rgb_to_grayscale(pixels)
    shape = (form.height, form.width, form.channels)
    return tf.ensure_shape((pixels - PIXEL_MEAN) / PIXEL_DEVIATION, shape)


class FedTensorFlowModelAdapter(FedTensorFlowAdapter, TensorFlowModelAdapter):
    pass


ADAPTER, MODEL_ADAPTER = FedTensorFlowAdapter, FedTensorFlowModelAdapter
