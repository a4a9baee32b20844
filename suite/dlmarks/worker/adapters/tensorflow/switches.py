"""Which library computes on a CPU. TensorFlow reads that as it is imported, so this comes first."""

import os
import platform
from typing import Dict, List

from ...messages import FrameworkJob, Json

# TensorFlow's own choice depends on the CPU. With AVX-512, oneDNN has only its slow reference
# kernel for some weight gradients, such as that of Overfeat's first convolution.
_LIBRARIES: Dict[str, Dict[str, str]] = {
    "oneDNN": {"TF_ENABLE_ONEDNN_OPTS": "1"},
    "oneDNN up to AVX2": {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2"},
    "Eigen": {"TF_ENABLE_ONEDNN_OPTS": "0"},
}


def before_import(job: FrameworkJob) -> None:
    os.environ.update(_LIBRARIES.get(str(job.get("options", {}).get("library")), {}))


def other_libraries(in_use: str) -> List[Json]:
    names = (name for name in _LIBRARIES if platform.machine() == "x86_64" or "AVX" not in name)
    return [{"library": name} for name in names if name != in_use]
