"""Optimisers from TensorFlow's fused kernels. Keras's own differ from one version to the next."""

from typing import Any, List

import tensorflow as tf

from ...messages import Json

_SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2, "adadelta": 2}


class Optimiser:
    def __init__(self, training: Json, weights: Json) -> None:
        self._settings, self._clip_norm = training["optimiser"], training["clip_norm"]
        self._weights = weights
        count = _SLOTS[self._settings["type"]]
        self._slots = {
            name: [tf.Variable(tf.zeros(weight.shape), trainable=False) for _ in range(count)]
            for name, weight in weights.items()
        }
        self._steps = tf.Variable(0, dtype=tf.int64, trainable=False)

    def update(self, gradients: Json, rate: Any) -> None:
        values = list(gradients.values())
        if self._clip_norm:
            values, _ = tf.clip_by_global_norm(values, self._clip_norm)
        apply = self._adam(rate) if "beta1" in self._settings else self._other(rate)
        for name, gradient in zip(gradients, values):
            apply(self._weights[name], [slot.handle for slot in self._slots[name]], gradient)

    def reset(self) -> None:
        for variable in (self._steps, *(slot for own in self._slots.values() for slot in own)):
            variable.assign(tf.zeros_like(variable))

    def _other(self, rate: Any) -> Any:
        settings = self._settings

        def apply(weight: Any, slots: List[Any], gradient: Any) -> None:
            if settings["type"] == "sgd":
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weight.handle, alpha=rate, delta=gradient
                )
                return
            shared = {"var": weight.handle, "accum": slots[0], "lr": rate, "grad": gradient}
            if settings["type"] == "momentum":
                tf.raw_ops.ResourceApplyMomentum(momentum=settings["momentum"], **shared)
            else:
                tf.raw_ops.ResourceApplyAdadelta(
                    accum_update=slots[1],
                    rho=settings["rho"],
                    epsilon=settings["epsilon"],
                    **shared,
                )

        return apply

    def _adam(self, rate: Any) -> Any:
        settings = self._settings
        steps = tf.cast(self._steps.assign_add(1), tf.float32)
        power1, power2 = settings["beta1"] ** steps, settings["beta2"] ** steps
        # This kernel adds epsilon before the bias correction, and the paper adds it after.
        epsilon = settings["epsilon"] * tf.sqrt(1 - power2)

        def apply(weight: Any, slots: List[Any], gradient: Any) -> None:
            if "weight_decay" in settings:
                # Until its gradient exists, the backward pass may still read the weight.
                with tf.control_dependencies([gradient]):
                    weight.assign_sub(rate * settings["weight_decay"] * weight, read_value=False)
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=slots[0],
                v=slots[1],
                beta1_power=power1,
                beta2_power=power2,
                lr=rate,
                beta1=settings["beta1"],
                beta2=settings["beta2"],
                epsilon=epsilon,
                grad=gradient,
            )

        return apply
