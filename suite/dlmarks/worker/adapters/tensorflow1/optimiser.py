"""The update, from tf.train's optimisers."""

from typing import Any, List

import tensorflow as tf

from ...messages import Json


def update(settings: Json, rate: Any, gradients: List[Any], weights: List[Any]) -> Any:
    if "weight_decay" in settings:
        kept = 1 - rate * settings["weight_decay"]
        gradients = [_after_decay(kept, *pair) for pair in zip(gradients, weights)]
    return _optimiser(settings, rate).apply_gradients(zip(gradients, weights))


def _after_decay(kept: Any, gradient: Any, weight: Any) -> Any:
    # Until its gradient exists, the backward pass may still read the weight.
    with tf.control_dependencies([gradient]):
        decayed = tf.assign(weight, kept * weight)
    with tf.control_dependencies([decayed]):
        return tf.identity(gradient)


def _optimiser(settings: Json, rate: Any) -> Any:
    if settings["type"] == "sgd":
        return tf.train.GradientDescentOptimizer(rate)
    if settings["type"] == "momentum":
        return tf.train.MomentumOptimizer(rate, settings["momentum"])
    if settings["type"] == "adadelta":
        return tf.train.AdadeltaOptimizer(rate, settings["rho"], settings["epsilon"])
    steps = tf.assign_add(tf.Variable(0.0, trainable=False), 1.0)
    # This kernel adds epsilon before the bias correction, and the paper adds it after.
    epsilon = settings["epsilon"] * tf.sqrt(1 - settings["beta2"] ** steps)
    return tf.train.AdamOptimizer(rate, settings["beta1"], settings["beta2"], epsilon)
