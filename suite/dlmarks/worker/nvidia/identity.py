"""Confirming that the framework is on the very GPU that was asked for."""

from typing import Optional

from .cuda_driver import CudaDriver, DriverError


def confirm_gpus(wanted: str, own: Optional[int] = None) -> str:
    """Each of those that commas separate, or only the one that is this process's own."""
    listed = enumerate(wanted.split(","))
    return ",".join(confirm_gpu(uuid, index) for index, uuid in listed if own in (None, index))


def confirm_gpu(wanted: str, index: int = 0) -> str:
    """Call it once the framework has started: an earlier cuInit would fix CUDA's settings."""
    driver = CudaDriver(index)
    found = driver.uuid()
    # Drivers before 470 name a slice MIG-GPU-<the card's UUID>/<instance>/<instance>.
    if found not in wanted.lower():
        raise DriverError(f"the worker is on the GPU with UUID {found}, not on {wanted}")
    if not driver.is_in_use():
        raise DriverError(f"the framework is not using {wanted}")
    return found


def driver_complaint() -> str:
    """Frameworks say only that they see no GPU; the driver says why."""
    try:
        CudaDriver()
    except DriverError as error:
        return str(error)
    return ""
