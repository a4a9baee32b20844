"""Finding NVIDIA's libraries, and loading them as a case will, which needs no driver."""

import ctypes
import importlib
import os
import platform
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List

from ..channel import Channel
from ..messages import Job

# The first library is only a front. Each of these calls makes it load one of its parts.
_CUDNN_PARTS = {
    8: [part + use for part in ("Ops", "Cnn", "Adv") for use in ("Infer", "Train")],
    9: ["Graph", "Ops", "Cnn", "Adv"],
}


class LoadingJob(Job):
    # The framework's, which is imported first.
    module: str
    # The patterns of each library's files.
    libraries: Dict[str, List[str]]
    needs_all_libraries: bool


class LibraryError(Exception):
    """The message explains it in full."""


def find_libraries(globs: List[str]) -> List[Path]:
    return list(files_on_path(globs)) or _on_system(globs)


def files_on_path(globs: List[str]) -> Iterator[Path]:
    found = (path for folder in sys.path for glob in globs for path in Path(folder).glob(glob))
    return iter(sorted({path.resolve() for path in found if path.is_file()}))


def _on_system(globs: List[str]) -> List[Path]:
    """A site's module or a vendor's image keeps NVIDIA's libraries where the loader looks."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    folders += ["/usr/local/cuda/lib64", f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64"]
    names = {Path(glob).name for glob in globs}
    for folder in filter(None, folders):
        found = {path.resolve() for name in names for path in Path(folder).glob(name)}
        if found:
            return sorted(found)
    return []


def load_libraries(job: LoadingJob, channel: Channel) -> List[str]:
    """Returns the files' names. cuDNN aborts where a part fails, so the phase names each."""
    channel.send(phase="importing " + job["module"])
    # First, since a framework opens some of them itself, and its copies must be the ones used.
    importlib.import_module(job["module"])
    loaded = []
    for name, patterns in job["libraries"].items():
        channel.send(phase="looking for lib" + name)
        paths = find_libraries(patterns)
        if not paths and job["needs_all_libraries"]:
            raise LibraryError(f"lib{name} is missing")
        for path in paths:
            channel.send(phase="loading " + path.name)
            try:
                library = ctypes.CDLL(str(path))
            except OSError as error:
                if str(error).startswith("libcuda.so.1:"):
                    continue  # some of cuDNN's parts are linked to the driver itself
                raise LibraryError(f"{path.name} cannot be loaded: {error}") from error
            if name == "cudnn":
                _load_parts(library)
            loaded.append(path.name)
    return loaded


def _load_parts(cudnn: Any) -> None:
    version = cudnn.cudnnGetVersion()
    major = version // (10000 if version >= 90000 else 1000)
    calls = [(f"cudnn{part}VersionCheck", ()) for part in _CUDNN_PARTS.get(major, ())]
    calls.append(("cudnnCreateConvolutionDescriptor", (ctypes.byref(ctypes.c_void_p()),)))  # type: ignore[arg-type]
    for name, arguments in calls:
        status = getattr(cudnn, name)(*arguments)
        if status:
            raise LibraryError(f"cuDNN's {name} gave status {status}")
