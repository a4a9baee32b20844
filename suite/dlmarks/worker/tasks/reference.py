"""Computing a network's reference."""

from ..adapter import open_adapter
from ..channel import Channel
from ..messages import NetworkJob
from ..observation import compute_reference


def run(job: NetworkJob, channel: Channel) -> None:
    channel.send(status="verified", reference=compute_reference(open_adapter(job, channel), job))
