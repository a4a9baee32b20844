"""Theano reads its settings as it is imported, so they are made here first."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ...adapter import Adapter, compile_cache
from ...messages import NetworkJob

# What the stack's set-up has compiled, if it has.
_PRECOMPILED = Path(sys.prefix, "share", "theano-cache")
_GPU_FLAGS = (
    "device=cuda",
    # Otherwise it would carry on with its own slow convolutions.
    "dnn.enabled=True",
    "dnn.conv.algo_fwd=time_once",
    "dnn.conv.algo_bwd_data=time_once",
    "dnn.conv.algo_bwd_filter=time_once",
)


def create(job: NetworkJob) -> Adapter:
    if "theano" not in sys.modules:
        flags = [os.environ.get("THEANO_FLAGS", ""), "floatX=float32"]
        flags += _GPU_FLAGS if job["device"] == "gpu" else ["device=cpu"]
        os.environ["THEANO_FLAGS"] = ",".join([*flags, f'compiledir="{_seeded_cache()}"'])
        # OpenMP's threads and OpenBLAS's take turns on the same cores, so they must not spin.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from .functions import TheanoAdapter

    return TheanoAdapter(job)


def _seeded_cache() -> Path:
    folder = Path(compile_cache() or tempfile.mkdtemp())
    cache = folder / "theano"
    if _PRECOMPILED.is_dir() and not cache.exists():
        # Under another name until it is whole. The copies get new dates: Theano drops old modules.
        partial = Path(tempfile.mkdtemp(dir=str(folder)), "theano")
        shutil.copytree(str(_PRECOMPILED), str(partial), copy_function=shutil.copyfile)
        with suppress(OSError):  # another process was first
            partial.rename(cache)
        shutil.rmtree(str(partial.parent))
    return cache


ADAPTER = create
