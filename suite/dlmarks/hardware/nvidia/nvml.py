"""NVML, from which any answer may be missing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import pynvml

Answer = TypeVar("Answer")

_GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


@contextmanager
def session() -> Iterator[None]:
    """Raises NVMLError where there is no working driver."""
    pynvml.nvmlInit()
    try:
        yield
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def optional(query: Callable[..., Answer], *arguments: object) -> Answer | None:
    try:
        return query(*arguments)
    # Under WSL2, driver 555 gives bytes that are no text.
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def means_gone(error: Any) -> bool:
    """Whether the GPU has fallen off the bus, or is unusable until it is reset."""
    return error.value in _GONE


def slices_of(card: object) -> list[Any]:
    slots = range(optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0)
    return [
        h for n in slots if (h := optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, n))
    ]


def card_of(handle: object) -> Any:
    """The whole card that holds a MIG slice, or else the handle itself."""
    if optional(pynvml.nvmlDeviceIsMigDeviceHandle, handle):
        return pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)
    return handle
