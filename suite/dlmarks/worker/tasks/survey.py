"""A first look at a model, in fp32 on the CPU: whether it runs, and what it computes."""

from typing import Any, Dict, List, Sequence

import numpy as np

from ..adapter import CaseError, adapter_module
from ..channel import Channel
from ..messages import ModelJob, Survey
from ..models.loading import load_program
from ..models.program import Program

# With the very variances of the batch, inference could pass for training.
_WIDER = 1.05
# A few samples may happen to show no variance in a channel.
_LEAST_SHARE_OF_MEAN_VARIANCE = 0.05


def run(job: ModelJob, channel: Channel) -> None:
    adapter_module(job, "model", "runs no models").open_device(job)
    program, batch = load_program(job), job["batch"]
    channel.send(phase="running the model on the CPU")
    statistics = _stored_statistics(program)
    _require_finite(program)
    macs = program.count_macs()
    rows = [values for values in program.inputs if values.shape[:1] == (batch,)]
    tokens = [values.shape[1] for values in rows if values.ndim == 2 and values.dtype.kind == "i"]
    survey = Survey(
        macs=macs // batch if macs else None,
        tokens=tokens[0] if tokens else None,
        input_bytes=sum(values.nbytes for values in rows) // batch,
        layers=program.layer_kinds(),
        statistics=statistics,
    )
    channel.send(status="verified", survey=survey)


def _stored_statistics(program: Program) -> Dict[str, List[float]]:
    """With the initial ones, inference fades to nothing or overflows in a deep network."""
    found = program.batch_statistics()
    for name in (norm.variance for norm in program.fresh_norms):
        if name and name in found:
            least = _LEAST_SHARE_OF_MEAN_VARIANCE * found[name].mean() or 1.0
            found[name] = _WIDER * np.maximum(found[name], least)
    for name, values in found.items():
        program.write(program.state[name], values)
    return {name: values.tolist() for name, values in found.items()}


def _require_finite(program: Program) -> None:
    if all(np.isfinite(values).all() for values in program.observe(program.inputs, False).outputs):
        return
    culprits = []

    def note(name: str, layer: Any, inputs: Sequence[Any], outputs: Any) -> Any:
        if any(np.isnan(program.read(tensor)).any() for tensor in program.tensors(outputs)):
            culprits.append(f", first seen in what {name or 'it'} ({type(layer).__name__}) gives")
        return outputs

    with program.watching(note):
        program.observe(program.inputs, training=False)
    raise CaseError("the model gives NaN or infinity" + "".join(culprits[:1]))
