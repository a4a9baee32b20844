"""AlexNet in Keras's layers, with a tape under tf.function."""

import time
from typing import Any

from comparing import CONVOLUTIONS, DENSE, Loop, compare


def loop_for(job: dict[str, Any], way: dict[str, Any]) -> Loop:
    import tensorflow as tf

    if way.get("half"):
        tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
    layers, model = tf.keras.layers, tf.keras.Sequential([tf.keras.Input((224, 224, 3))])
    for channels, kernel, stride, padding, pools in CONVOLUTIONS:
        if stride > 1:
            model.add(layers.ZeroPadding2D(padding))
        edges = "valid" if stride > 1 else "same"
        model.add(layers.Conv2D(channels, kernel, stride, edges, activation="relu"))
        if pools:
            model.add(layers.MaxPool2D(3, 2))
    model.add(layers.Flatten())
    for sizes in DENSE:
        model.add(layers.Dense(sizes[1], activation=None if sizes == DENSE[-1] else "relu"))
    images = tf.random.normal((job["batch"], 224, 224, 3))
    labels = tf.random.uniform((job["batch"],), maxval=1000, dtype=tf.int64)

    @tf.function(autograph=False, jit_compile=way.get("compiles"))
    def step(images: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = tf.cast(model(images), tf.float32)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return loss, tape.gradient(loss, model.trainable_variables)

    def loop(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            step(images, labels)
        if job["device"] == "gpu":
            tf.test.experimental.sync_devices()
        return (time.perf_counter() - started) / steps

    return loop


compare(loop_for)
