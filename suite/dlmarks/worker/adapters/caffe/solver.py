"""Caffe's own solver, whose learning rate Python cannot change."""

from typing import Dict

import caffe
import numpy as np
from caffe.proto import caffe_pb2

from ...adapter import Unsupported
from ...messages import Json
from ...seeded import Array
from .layers import Description
from .nets import Runner, read_as_file

# The solver always runs at a rate that is fit for timing: one that leaves the weights in place.
_SHARE_OF_RATE = 1e-9


class Solver:
    """At any `rate` but its own, a step is one that verification watches.

    It then keeps the gradients, which the solver overwrites with its update, and stretches that
    update to the rate. So the steps that are timed are the solver's and no more.
    """

    def __init__(self, description: Description, training: Json) -> None:
        self.own_rate: float = training["optimiser"]["rate"] * _SHARE_OF_RATE
        self.rate = self.own_rate
        message = caffe_pb2.SolverParameter(
            net_param=description.net,
            solver_mode="CPU",
            lr_policy="fixed",
            base_lr=self.own_rate,
            clip_gradients=training["clip_norm"],
            **_rule(training["optimiser"]),
        )
        self._solver = read_as_file(message, caffe.get_solver)
        self._solver.add_callback(lambda: None, self._keep_gradients)
        self.runner = Runner(description, self._solver.net)
        self._weights = self.runner.weights()
        self.gradients: Dict[str, Array] = {}

    def step(self) -> None:
        self.gradients = {}
        self._solver.step(1)
        if self.rate != self.own_rate:
            for blob in self._weights.values():
                blob.data[...] -= np.float32(self.rate / self.own_rate - 1) * blob.diff

    def _keep_gradients(self) -> None:
        if self.rate != self.own_rate:
            self.gradients = {name: blob.diff.copy() for name, blob in self._weights.items()}


def _rule(settings: Json) -> Json:
    if settings["type"] in ("sgd", "momentum"):
        return {"type": "SGD", "momentum": settings.get("momentum", 0)}
    if settings["type"] == "adadelta":
        return {"type": "AdaDelta", "momentum": settings["rho"], "delta": settings["epsilon"]}
    raise Unsupported("Caffe's Adam is another rule: it adds epsilon before correcting the bias")
