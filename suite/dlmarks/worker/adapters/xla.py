"""Settings of XLA, the compiler that TensorFlow and JAX share."""

import os
from typing import List, Optional, Tuple, cast

from .. import seeded
from ..adapter import Adapter
from ..messages import FrameworkJob, NetworkJob

# XLA aborts on a flag that it does not know, so only versions seen to have this one get it.
_VERSIONS_WITH_YNNPACK = {"jax": "0.12.", "tensorflow": "2.22."}
_YNNPACK_FLAG = "--xla_cpu_experimental_ynn_fusion_type="
_XLAS_OWN, _PRODUCTS = "YNNPACK fusions", "YNNPACK for products"
# What XLA hands to YNNPACK on a CPU. Eigen and XLA's own loops do the rest.
_KERNELS = {
    _XLAS_OWN: None,
    _PRODUCTS: "individual_dot",
    "YNNPACK layer by layer": "individual_dot,individual_convolution",
    "Eigen": "",
}
_CHANNELS_FIRST = {"layout": "NCHW"}


def set_xla_flags(job: FrameworkJob, framework: str, version: str) -> None:
    """XLA reads them once, when it is first used."""
    flags = ["--xla_gpu_force_conv_nchw=true"] if _forces_channels_first(job) else []
    kernels, _ = _kernels(job, framework, version)
    if kernels and _KERNELS[kernels] is not None:
        flags.append(f"{_YNNPACK_FLAG}{_KERNELS[kernels]}")
    if flags:
        os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])


def offer_kernels(adapter: Adapter, job: NetworkJob, framework: str, version: str) -> None:
    kernels, others = _kernels(job, framework, version)
    if kernels:
        adapter.options["kernels"] = kernels
        adapter.other_options += [{"kernels": other} for other in others]


def _kernels(job: FrameworkJob, framework: str, version: str) -> Tuple[Optional[str], List[str]]:
    """Those in use, and the others that there are."""
    if job["device"] == "gpu" or not version.startswith(_VERSIONS_WITH_YNNPACK[framework]):
        return None, []
    # A chain of 16-bit layers that is fused for YNNPACK can give wrong values.
    is_exposed = job["precision"] in ("bf16", "fp16")
    names = [name for name, flag in _KERNELS.items() if flag is not None or not is_exposed]
    # YNNPACK's convolutions are slow, but its fusions suit an LSTM.
    network = cast(NetworkJob, job).get("network")
    convolves = network and seeded.nodes_of(network, "conv")
    default = _PRODUCTS if is_exposed or convolves else _XLAS_OWN
    asked = job["options"].get("kernels")
    chosen = str(asked) if asked in names else default
    return chosen, [name for name in names if name != chosen]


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
