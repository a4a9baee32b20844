"""A model's reference: the model itself in float64 on the CPU, by none of the adapter's code."""

from ..adapter import adapter_module
from ..channel import Channel
from ..messages import ModelJob
from ..models.loading import load_program
from ..models.reference import ReferenceMaker


def run(job: ModelJob, channel: Channel) -> None:
    adapter_module(job, "model", "runs no models").open_device(job)
    program = load_program(job)
    channel.send(phase="computing in float64")
    channel.send(status="verified", reference=ReferenceMaker(program, job).make())
