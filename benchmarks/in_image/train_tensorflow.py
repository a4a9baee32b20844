"""Fashion-MNIST in Keras's layers, with tf.data and a tape under tf.function."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def epoch_for(job: dict[str, Any]) -> Callable[[Any, Any], float]:
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input((28, 28, 1)),
            layers.Conv2D(16, 4, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dense(10),
        ]
    )
    optimiser = tf.keras.optimizers.Adam(0.002)

    @tf.function(autograph=False)
    def step(images: Any, labels: Any) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images))
            loss = tf.reduce_mean(losses)
        optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    @tf.function(autograph=False)
    def count_right(images: Any, labels: Any) -> Any:
        return tf.math.count_nonzero(tf.argmax(model(images), 1) == labels)

    def batches(split: Any, training: bool) -> Any:
        data = tf.data.Dataset.from_tensor_slices(tuple(split))
        data = (data.shuffle(len(split[1])) if training else data).batch(128, training)
        scaled = data.map(lambda x, y: ((tf.cast(x, tf.float32) - 72.9) / 90, tf.cast(y, tf.int64)))
        # With autotuning, an epoch took nearly twice as long on one core.
        options = tf.data.Options()
        options.autotune.enabled = False
        return scaled.prefetch(2).with_options(options)

    def epoch(train: Any, test: Any) -> float:
        for batch in batches(train, training=True):
            step(*batch)
        return int(sum(count_right(*b) for b in batches(test, training=False))) / len(test[1])

    return epoch
