"""What a framework's adapter gains when it runs a model in a network's place."""

import math
from abc import abstractmethod
from typing import Dict, Iterator, List, Optional, Tuple

import numpy as np

from ..adapter import Adapter, Named, Outputs
from ..messages import Json, ModelJob
from ..seeded import Array, Batch
from .loading import load_program
from .program import Program
from .reference import identity_of

# A rank, and its loss and outputs.
Results = Iterator[Tuple[int, Array, List[Array]]]
# The scaled gradients stay below this, far from fp16's largest number.
_LARGEST_SCALED_GRADIENT = 1024
_LARGEST_LOSS_SCALE = 2.0**16


class ModelAdapter(Adapter):
    """It comes before the framework's own adapter among a class's bases.

    A batch has a list of inputs for each rank, and no labels. The logits are a list of the model's
    outputs. Inference has no loss, and gives its first output in that place.
    """

    program: Program

    def __init__(self, job: ModelJob) -> None:
        self._model_job = job
        super().__init__(job)

    def _load_program(self) -> None:
        """Once the framework is set up."""
        job = self._model_job
        self.program = program = load_program(job)
        self.identity, self._parameter_count = identity_of(program), program.parameter_count()
        self._first_state = self._read_all(program.state)
        largest: Optional[float] = job.get("expected", {}).get("largest_gradient")
        if self._precision == "fp16" and largest:
            scale = 2.0 ** math.floor(math.log2(_LARGEST_SCALED_GRADIENT / largest))
            self._loss_scale = min(scale, _LARGEST_LOSS_SCALE)

    def _read_all(self, tensors: Json) -> Dict[str, Array]:
        return {name: np.array(self.program.read(tensor)) for name, tensor in tensors.items()}

    def _seeded_state(self) -> Named:
        return iter(self._first_state.items())

    def load_for_ranks(self, inputs: List[List[Array]]) -> None:
        self.load(Batch(inputs, ()))

    def load_timed_batch(self) -> None:
        self.load_for_ranks([self.program.inputs] * self._model_job["ranks"])

    def control(self, rate: float, dropout: bool) -> None:
        super().control(rate, dropout)  # type: ignore[safe-super]
        if dropout != self.program.dropout.is_on:
            self.program.dropout.switch(dropout)
            if self.program.dropout.is_found:
                self._forget_graphs()

    def device_of(self, outputs: Outputs) -> str:
        return super().device_of(outputs._replace(logits=outputs.loss))  # type: ignore[safe-super]

    def parameter_count(self) -> int:
        return self._parameter_count

    @abstractmethod
    def _forget_graphs(self) -> None:
        """They hold the rates of dropout as constants."""

    @abstractmethod
    def results_of_ranks(self, outputs: Outputs) -> Results:
        """Of those that this process drives."""
