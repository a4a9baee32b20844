"""Fixtures for a P100 that is real JAX on the CPU behind stand-ins for NVIDIA's libraries."""

from types import SimpleNamespace

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.home import Home
from dlmarks.launching.worker_process import Worker
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.native import Native
from support import TESTS


@pytest.fixture(scope="session")
def built():
    """The Python of JAX's stack."""
    home = Home.from_environment()
    (image,) = (
        ImageStore(Native(home, Progress()), "", ()).ensure([find_stack("jax-0.12-cpu")]).values()
    )
    return f"{image.reference}/bin/python"


@pytest.fixture
def pretence(built, nvml, cli, monkeypatch, tmp_path):
    found = SimpleNamespace(fault=None, card=nvml.cards[0], signal=tmp_path / "hanging")
    found.card.is_busy = lambda: any(tmp_path.glob("home/tmp/*/out/answer.json"))
    found.select = ("--gpu", "p100", "--python", built, "--framework", "jax")
    del nvml.cards[1]

    def write_zip(worker, path, real=Worker.write_zip):
        planted = {
            "__main__.py": (TESTS / "in_image/pretend_gpu.py").read_text(),
            "pretence.py": f"FAULT = {found.fault!r}\nSIGNAL = {str(found.signal)!r}\n",
        }
        real(Worker({**worker.files, **planted}), path)

    monkeypatch.setattr(Worker, "write_zip", write_zip)
    return found
