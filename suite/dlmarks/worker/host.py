"""The worker's own process. This is used before NumPy loads, so it must not import it."""

import ctypes
import fcntl
import gc
import os
import re
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Dict, Iterator

from .messages import Job

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NPROC")
# From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def prepare_process(job: Job) -> None:
    # A Docker container does not inherit the caller's affinity, so it is set here for all.
    os.sched_setaffinity(0, job["cpus"])
    for name in THREAD_VARIABLES:
        os.environ[name] = str(job["threads"])
    if job.get("device") == "cpu":
        # Otherwise glibc hands each large tensor back, and every step pays for fresh pages.
        _set_malloc_option(_M_MMAP_MAX, 0)
        _set_malloc_option(_M_TRIM_THRESHOLD, -1)
    # When memory runs out, the kernel should pick this process and not the driver.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


@contextmanager
def collector_paused() -> Iterator[None]:
    """For importing a framework, whose lasting objects would be searched many times."""
    gc.disable()
    try:
        yield
    finally:
        if hasattr(gc, "freeze"):  # from Python 3.7
            gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """Only the main heap keeps large blocks, so this serves threads that allocate them."""
    _set_malloc_option(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """A process on a CPU otherwise keeps all that it has ever used."""
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).malloc_trim(0)


def _set_malloc_option(option: int, value: int) -> None:
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).mallopt(option, value)


def exit_with_driver(lifeline: Path) -> None:
    """Ends this process when the driver's lock on `lifeline` goes, as it does on `kill -9`.

    An orphan would otherwise slow down the run that resumes.
    """
    try:
        descriptor = os.open(str(lifeline), os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        threading.Thread(target=_exit_when_free, args=(descriptor,), daemon=True).start()
    except OSError:
        pass  # no driver, or a file system without locks


def _exit_when_free(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    os._exit(1)


def loaded_libraries() -> Dict[str, str]:
    """NumPy's version, and those of NVIDIA's libraries that this process has really mapped."""
    found = {"numpy": sys.modules["numpy"].__version__}
    mapped = set(re.findall(r"/.*", Path("/proc/self/maps").read_text(errors="replace")))
    for path in mapped:
        with suppress(OSError, AttributeError):
            if re.search(r"/libcudnn\.so[.\d]*$", path):
                found["cudnn"] = _cudnn_version(ctypes.CDLL(path).cudnnGetVersion())
            elif re.search(r"/libcudart\.so[.\d]*$", path):
                number = ctypes.c_int()
                if ctypes.CDLL(path).cudaRuntimeGetVersion(ctypes.byref(number)) == 0:
                    found["cuda"] = f"{number.value // 1000}.{number.value % 1000 // 10}"
    return found


def _cudnn_version(number: int) -> str:
    # cuDNN 9 gave the minor version a second digit.
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
