from dataclasses import replace

import pytest

from dlmarks.hardware import host_health
from support import H100


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Writes files of a pretended /sys and /dev."""
    folder, free = tmp_path / "root", host_health.ROOT
    (folder / "proc").mkdir(parents=True)
    (folder / "proc/meminfo").write_text((free / "proc/meminfo").read_text())
    monkeypatch.setattr(host_health, "ROOT", folder)
    monkeypatch.setattr("socket.gethostname", lambda: "node1")
    for name in ("SLURM_JOB_ID", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)

    def write(path, **files):
        (folder / path).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / path / name).write_text(f"{text}\n")

    return write


@pytest.fixture
def cards(nvml, root):
    """Two healthy P100s, on the bus and in the driver."""
    first = replace(nvml.cards[0], serial="0001", ecc_errors=0, retired_pages=0)
    nvml.cards[:] = [first, replace(first, uuid=H100.uuid, serial="0002", xids=[], refusals={})]
    for bus in ("1a", "1b"):
        files = {"vendor": "0x10de", "class": "0x030200", "max_link_width": 16}
        root(f"sys/bus/pci/devices/0000:{bus}:00.0", **files)
    return nvml.cards
