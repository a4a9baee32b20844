"""Podman's way to a GPU. What all runtimes share is tested with the others."""

import json
import sys

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.catalog.versions import at_least
from dlmarks.hardware.vendor import CDI_KIND
from dlmarks.images.base import BOOTSTRAP
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes import cdi
from dlmarks.runtimes.runtime import RuntimeUnavailableError
from support import P100, run


def specification(library, names=("0", P100.uuid, "all")):
    """Shaped as nvidia-ctk writes it, with a variable in the place of each device node."""
    mount = {
        "hostPath": str(library),
        "containerPath": "/usr/lib/libcuda.so.1",
        "options": ["bind"],
    }
    return {
        "cdiVersion": "0.5.0",
        "kind": CDI_KIND,
        "devices": [{"name": n, "containerEdits": {"env": [f"GRANTED={n}"]}} for n in names],
        "containerEdits": {"mounts": [mount]},
    }


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "libcuda.so.535.54.03"
    path.write_text("the driver")
    return path


def test_a_missing_or_stale_specification_is_found_before_building(tmp_path, monkeypatch, library):
    def check(driver):
        cdi.require_current(cdi.read_specifications(), driver)

    monkeypatch.setattr(cdi, "FOLDERS", (tmp_path, tmp_path / "absent"))
    (tmp_path / "broken.yaml").write_text("kind: [")
    with pytest.raises(RuntimeUnavailableError, match="no CDI specification"):
        check("535.54.03")
    (tmp_path / "nvidia.json").write_text(json.dumps(specification(library, ["0", "all"])))
    check("535.54.03")
    assert cdi.device_name(P100.uuid, cdi.read_specifications()) == "nvidia.com/gpu=all"
    with pytest.raises(RuntimeUnavailableError, match=r"(?s)made for driver 535.*cdi generate"):
        check("580.65.06")
    library.unlink()
    with pytest.raises(RuntimeUnavailableError, match="which is gone"):
        check(None)


@pytest.mark.parametrize(
    ("version", "too_old", "enough"), [("0.7.0", "4.9.3", "5.1.0"), ("0.6.0", "4.3.1", "4.9.3")]
)
def test_a_specification_that_is_too_new_is_found_before_building(
    library, version, too_old, enough
):
    found = [cdi.Specification(library, ("all",), (), version)]
    cdi.require_readable(found, enough)
    with pytest.raises(RuntimeUnavailableError, match=f"(?s)Podman {too_old}.*is {version}"):
        cdi.require_readable(found, too_old)


LAUNCH = """
import sys
from dlmarks.catalog.lookup import find_stack
from dlmarks.diagnosis import diagnose
from dlmarks.home import Home
from dlmarks.images.base import BOOTSTRAP
from dlmarks.images.recipe import render
from dlmarks.processes import Output
from dlmarks.progress import Progress
from dlmarks.runtimes.podman import Podman
from dlmarks.runtimes.runtime import Launch
podman, output = Podman(Home.from_environment(), Progress()), Output()
image = podman.find(render(find_stack("jax-0.12-cpu"), BOOTSTRAP))
with podman.home.scratch() as scratch:
    script = "echo $GRANTED $CUDA_VISIBLE_DEVICES $(cat /usr/lib/libcuda.so.1)"
    launch = Launch(["sh", "-c", script], scratch, gpu_uuid=sys.argv[1])
    launch.create_folders()
    podman.run(image, launch, output)
print(getattr(diagnose(output.text()), 'name', output.text()))
"""


@pytest.mark.engines
def test_real_podman_applies_the_specification_of_the_chosen_gpu(podman, namespaces, library):
    def launch(document):
        # In an /etc of this test's own.
        script = """set -e; cp -a /etc "$1/etc"; mount --bind "$1/etc" /etc; rm -rf /etc/cdi
            mkdir /etc/cdi; echo "$2" >/etc/cdi/nvidia.json; shift 2; exec "$@" """
        with podman.home.scratch() as scratch:
            arguments = [scratch, json.dumps(document), sys.executable, "-c", LAUNCH, P100.uuid]
            return run([*namespaces, "sh", "-c", script, "-", *arguments]).stdout.strip()

    ImageStore(podman, "", [BOOTSTRAP]).ensure([find_stack("jax-0.12-cpu")])
    assert launch(specification(library)) == f"{P100.uuid} {P100.uuid} the driver"
    assert launch(specification(library, ["0"])) == "no-cdi"
    if not at_least(podman._info["version"]["Version"], "5.1"):
        assert launch(specification(library) | {"cdiVersion": "0.7.0"}) == "no-cdi"
    assert launch(specification(library.with_name("libcuda.so.470.82"))) == "stale-cdi"
