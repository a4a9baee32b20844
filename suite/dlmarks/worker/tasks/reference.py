"""Computing a network's reference."""

from ..adapter import adapter_module, open_adapter
from ..channel import Channel
from ..messages import NetworkJob
from ..observation import compute_reference


def run(job: NetworkJob, channel: Channel) -> None:
    if job["network"].get("is_decoder") and not _has_penalty(job):
        reference = adapter_module(job, "layer_by_layer", "makes no reference").reference_of(job)
    else:
        reference = compute_reference(open_adapter(job, channel), job)
    channel.send(status="verified", reference=reference)


def _has_penalty(job: NetworkJob) -> bool:
    return bool(job["network"]["training"]["l2"]) and not job["network"]["serves"]
