"""Running one tiny kernel through the driver alone, with no framework."""

from ..channel import Channel
from ..messages import Job
from ..nvidia.cuda_driver import CudaDriver
from ..nvidia.identity import confirm_gpu


def run(job: Job, channel: Channel) -> None:
    CudaDriver().run_kernel()
    channel.send(status="verified", confirmed_uuid=confirm_gpu(job["gpu_uuid"]))
