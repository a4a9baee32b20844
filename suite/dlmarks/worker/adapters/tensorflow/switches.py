"""Which library computes on a CPU. TensorFlow reads that as it is imported, so this comes first."""

import os
import platform
from pathlib import Path
from typing import Dict, List, cast

from ... import seeded
from ...messages import FrameworkJob, Json, NetworkJob

# TensorFlow's own choice depends on the CPU. With AVX-512, oneDNN has only its slow reference
# kernel for some weight gradients, such as that of Overfeat's first convolution.
_LIBRARIES: Dict[str, Dict[str, str]] = {
    "oneDNN": {"TF_ENABLE_ONEDNN_OPTS": "1"},
    "oneDNN up to AVX2": {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2"},
    "Eigen": {"TF_ENABLE_ONEDNN_OPTS": "0"},
}


def before_import(job: FrameworkJob) -> None:
    default = "Eigen" if _lacks_onednn_products(job) else None
    os.environ.update(_LIBRARIES.get(str(job.get("options", {}).get("library", default)), {}))


def _lacks_onednn_products(job: FrameworkJob) -> bool:
    """With AVX-512 but no bf16, it multiplies matrices some 150 times as slowly as Eigen does.

    Batch norm stays with it, since Eigen's rounding takes ResNet-50 past its limit. So does a
    model, whose layers are unknown.
    """
    if (job.get("device"), job.get("precision")) != ("cpu", "bf16") or "model" in job:
        return False
    layers = cast(NetworkJob, job).get("network", {}).get("layers")
    flags = Path("/proc/cpuinfo").read_text(errors="replace").split()
    emulates = "avx512f" in flags and "avx512_bf16" not in flags
    return bool(
        emulates and layers and all(node["type"] != "batch-norm" for node in seeded.walk(layers))
    )


def other_libraries(job: FrameworkJob, in_use: str) -> List[Json]:
    if _lacks_onednn_products(job):
        return []
    names = (name for name in _LIBRARIES if platform.machine() == "x86_64" or "AVX" not in name)
    return [{"library": name} for name in names if name != in_use]
