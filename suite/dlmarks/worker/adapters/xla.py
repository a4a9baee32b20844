"""Settings of XLA, the compiler that TensorFlow and JAX share."""

import os

from .. import seeded
from ..adapter import Adapter
from ..messages import FrameworkJob, NetworkJob

# XLA aborts on a flag that it does not know, so only versions seen to need this one get it.
_MISFUSING_VERSIONS = {"jax": "0.12.", "tensorflow": "2.22."}
_ONE_AT_A_TIME = "--xla_cpu_experimental_ynn_fusion_type=individual_dot,individual_convolution"
_CHANNELS_FIRST = {"layout": "NCHW"}


def set_xla_flags(job: FrameworkJob, framework: str, version: str) -> None:
    """XLA reads them once, when it is first used."""
    flags = ["--xla_gpu_force_conv_nchw=true"] if _forces_channels_first(job) else []
    # On a CPU, a chain of 16-bit layers that is fused for YNNPACK can give wrong values.
    is_exposed = job["device"] != "gpu" and job["precision"] in ("bf16", "fp16")
    if is_exposed and version.startswith(_MISFUSING_VERSIONS[framework]):
        flags.append(_ONE_AT_A_TIME)
    if flags:
        os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])


def offer_layouts(adapter: Adapter, job: NetworkJob) -> None:
    if _forces_channels_first(job):
        adapter.layout = adapter.options["layout"] = _CHANNELS_FIRST["layout"]
    elif seeded.nodes_of(job["network"], "conv") and _keeps_channels_last(job):
        adapter.other_options.append(_CHANNELS_FIRST)


def _keeps_channels_last(job: NetworkJob) -> bool:
    """For 16-bit tensor cores, and from Hopper on even in fp32, whose kernels want them first."""
    first = 7 if job["precision"] in ("bf16", "fp16") else 9
    return bool(job["device"] == "gpu" and job["capability"][0] >= first)


def _forces_channels_first(job: FrameworkJob) -> bool:
    layout = job["options"].get("layout")
    return bool(job["device"] == "gpu" and layout == _CHANNELS_FIRST["layout"])
