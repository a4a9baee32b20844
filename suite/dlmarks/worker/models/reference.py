"""What a model must give on its known batch, how closely, and whether that proves anything."""

import math
import re
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from .. import seeded
from ..adapter import Unsupported
from ..messages import Json, ModelJob
from ..observation import relative_error
from ..seeded import Array
from ..sketch import sketch
from . import limits
from .known_batch import fewest_samples, known_order, samples_of, stretched
from .limits import UNJUDGED, Digest, Digests
from .program import Program

# Many models in float64 still work in fp32 here and there.
_SAME = 1e-5
_WEIGHTS_AND_GRADIENTS_BYTES = 16
_ROUGHEST_OUTPUT = 0.3
_MOST_UNJUDGED = 1 / 3
# Below this share of the largest, a gradient is taken to be zero but for rounding.
_ZERO_GRADIENT = 1e-7


class _Seen(NamedTuple):
    # One for the first rank, and one for the others if there are any.
    outputs: List[Digests]
    gradients: Digests
    losses: List[Optional[float]]


class ReferenceMaker:
    def __init__(self, program: Program, job: ModelJob) -> None:
        self._program, self._setup, self._seed = program, job["limits_for"], job["seed"]
        self._batch = self._distinct = job["batch"]
        self._modes = [False] if job["step"] == "forward" else [True, False]
        # For training and for inference: which of the outputs grow with the batch.
        self._grows: Dict[bool, List[bool]] = {}
        self._largest_gradient = 0.0

    def make(self) -> Json:
        program = self._program
        identity = identity_of(program)
        _require_memory(program)
        program.widen()
        self._choose_samples()
        exact = [self._observe(training) for training in self._modes]
        halved = self._observe(self._modes[0], halved=True) if self._batch > 1 else None
        rounded = self._with_rounding()
        least = self._setup["least_limits"]
        outputs = [
            [limits.targets_of(*pair, least["logits"]) for pair in zip(a.outputs, b.outputs)]
            for a, b in zip(exact, rounded)
        ]
        gradients = limits.targets_of(exact[0].gradients, rounded[0].gradients, least["gradients"])
        largest = max((np.linalg.norm(t["sketch"]) for t in gradients.values()), default=0)
        for target in gradients.values():
            target["is_zero"] = bool(np.linalg.norm(target["sketch"]) <= _ZERO_GRADIENT * largest)
        return {
            "identity": identity.tolist(),
            "setup": self._setup,
            "distinct": self._distinct,
            "step": outputs[0],
            "inference": outputs[-1],
            "gradients": gradients,
            "loss": exact[0].losses[0],
            "largest_gradient": self._largest_gradient,
            "has_dropout": program.dropout.is_found,
            "doubt": self._doubt(outputs[0][0], gradients, exact[0], halved),
        }

    def _outputs(self, order: Array, training: bool) -> List[Array]:
        self._program.dropout.switch(not training)
        inputs = samples_of(self._program.inputs, self._batch, order)
        return self._program.observe(inputs, training).outputs

    def _choose_samples(self) -> None:
        """Only a few, if the model treats a batch of their repeats as it treats them."""
        few = fewest_samples(self._batch)
        if few < self._batch:
            try:
                self._grows = {mode: self._growing_outputs(few, mode) for mode in self._modes}
                self._distinct = few
                return
            except Exception as error:
                print(f"The reference takes the whole batch, since a part will not do: {error}")
        for training in self._modes:
            first, second = (self._outputs(np.arange(self._batch), training) for _ in range(2))
            if not all(map(_are_same, first, second)):
                raise Unsupported("it draws random numbers other than those of dropout")

    def _growing_outputs(self, few: int, training: bool) -> List[bool]:
        once, twice = (self._outputs(np.repeat(np.arange(few), n), training) for n in (1, 2))
        grows = [a.shape != b.shape for a, b in zip(once, twice)]
        due = [stretched(a, few, 2) if grow else a for a, grow in zip(once, grows)]
        if len(once) != len(twice) or not all(map(_are_same, due, twice)):
            raise ValueError("a sample's outputs depend on the size of the batch")
        return grows

    def _observe(self, training: bool, halved: bool = False) -> _Seen:
        """Each rank has a batch of its own, and the gradients are the mean over all the ranks."""
        program, ranks, distinct = self._program, self._setup["ranks"], self._distinct
        repeats, grows = self._batch // distinct, self._grows.get(training, [])
        program.dropout.switch(not training)
        seen = _Seen([], {}, [])
        for rank, share in enumerate([1 / ranks, 1 - 1 / ranks][:ranks]):
            order = known_order(distinct, rank)
            order = np.resize(order[: (distinct + 1) // 2], distinct) if halved else order
            inputs = samples_of(program.inputs, self._batch, order)
            found = program.observe(
                inputs, training, self._loss_of_whole_batch if training else None
            )
            _require_sound([*found.outputs, np.array(found.loss or 0), *found.gradients.values()])
            whole = [
                stretched(values, distinct, repeats) if grows and grows[n] else values
                for n, values in enumerate(found.outputs)
            ]
            seen.losses.append(found.loss)
            seen.outputs.append(limits.output_digests(whole, found.loss))
            for name, digest in limits.digests_of(found.gradients.items()).items():
                so_far = seen.gradients[name].sketch if name in seen.gradients else 0
                seen.gradients[name] = Digest(so_far + share * digest.sketch, digest.size)
                largest = float(max(found.gradients[name].max(), -found.gradients[name].min()))
                self._largest_gradient = max(self._largest_gradient, largest)
        return seen

    def _loss_of_whole_batch(self, outputs: Any) -> Any:
        """The model's loss may hold a label for each sample of the batch."""
        program, pending = self._program, list(self._grows.get(True, []))

        def stretch(tensor: Any) -> Any:
            if not (pending and pending.pop(0)):
                return tensor
            rows = program.reshaped(tensor, (self._distinct, -1))
            rows = program.repeated(rows, self._batch // self._distinct)
            return program.reshaped(rows, (-1, *tensor.shape[1:]))

        return program.loss(program.changed(stretch, outputs))

    def _with_rounding(self) -> List[_Seen]:
        """The same passes, with each weight and each layer's result as far off as if rounded."""
        program, share = self._program, limits.rounding_of(self._setup)
        for position, weight in enumerate(program.weights.values()):
            values = program.read(weight)
            noise = seeded.uniform(
                self._seed + position, "rounding", values.shape, 1 / math.sqrt(3)
            )
            program.write(weight, values + share * noise * values)

        def blur(name: str, layer: Any, inputs: Sequence[Any], outputs: Any) -> Any:
            return program.changed(
                lambda t: program.blurred(t, share) if program.is_float(t) else t, outputs
            )

        with program.watching(blur):
            return [self._observe(training) for training in self._modes]

    def _doubt(
        self, outputs: Json, gradients: Json, exact: _Seen, halved: Optional[_Seen]
    ) -> Optional[str]:
        """Why passing would prove nothing, if it would not."""
        precision = self._setup["precision"]
        own = [target for name, target in outputs.items() if name != "loss"]
        if not any(any(target["sketch"]) for target in own):
            return "its outputs are all zero, so no check of them could fail"
        if min(target["limit"] for target in own) > _ROUGHEST_OUTPUT:
            moved = min(target["moved"] for target in own)
            return f"rounding to {precision} alone moves its outputs by {moved:.0%}"
        real = [target for target in gradients.values() if not target["is_zero"]]
        rough = sum(target["limit"] >= UNJUDGED for target in real)
        if self._modes[0] and 3 * len(real) < len(self._program.weights):
            return f"only {len(real)} of its {len(self._program.weights)} weights have a gradient"
        if rough > _MOST_UNJUDGED * len(real):
            return f"rounding to {precision} alone spoils {rough} of its {len(real)} gradients"
        if halved is None:
            return (
                "one sample cannot show that its ranks share" if self._setup["ranks"] > 1 else None
            )
        misses = limits.misses_of(halved.outputs[0], outputs)
        misses += [m for m in limits.misses_of(halved.gradients, gradients) if m.limit < UNJUDGED]
        misses += filter(None, [limits.median_miss(halved.gradients, gradients, self._setup)])
        if max(miss.share for miss in misses) <= 1:
            return "its results hardly differ between samples, so skipping some would go unnoticed"
        return None


def identity_of(program: Program) -> Array:
    """Tells whether two processes have built the same model with the same inputs."""
    tensors = [*map(program.read, program.weights.values()), *program.inputs]
    return np.array([sketch(t if t.dtype.kind == "f" else t.astype(float))[0] for t in tensors])


def _are_same(first: Array, second: Array) -> bool:
    _require_sound([first])
    return relative_error(second, first) < _SAME


def _require_sound(tensors: List[Array]) -> None:
    if not all(np.isfinite(values).all() for values in tensors):
        raise Unsupported("it gives NaN or infinity in float64")


def _require_memory(program: Program) -> None:
    needed = _WEIGHTS_AND_GRADIENTS_BYTES * program.parameter_count()
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    if found and needed > 1024 * int(found.group(1)):
        raise MemoryError(
            f"its weights and gradients need {needed / 1e9:.0f} GB, "
            f"and {int(found.group(1)) / 1e6:.0f} GB are free"
        )
