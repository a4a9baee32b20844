"""--image, with images that are made here and laid out as vendors' are."""

import json
import shlex
import shutil

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.files import file_sha256
from dlmarks.images.base import BOOTSTRAP
from dlmarks.provisioning.image_store import ImageStore
from support import BRIEF, cells_of, dlmarks, run

pytestmark = pytest.mark.engines
SITE_PACKAGES = "/opt/stack/lib/python3.12/site-packages"
# Only an entry point, which dlmarks must not run, would put its Python on the PATH.
VENDORS = """
RUN mkdir /vendor && echo 'VERSION = 7' >/vendor/vendored.py
ENV PATH=/usr/bin:/bin PYTHONPATH=/vendor
ENTRYPOINT ["/bin/false"]
USER 1234
WORKDIR /workspace
"""


def jax_image(runtime):
    jax = find_stack("jax-0.12-cpu")
    return ImageStore(runtime, "", [BOOTSTRAP]).ensure([jax])[jax.name]


@pytest.fixture
def make_image(docker, mark):
    base, made = jax_image(docker).reference, []

    def make(tag, lines):
        command = ["docker", "build", "--quiet", "--network=none", f"--tag={mark}/{tag}", "-"]
        made.append(run(command, input=f"FROM {base}\n{lines}").stdout.strip())
        return f"{mark}/{tag}"

    yield make
    run(["docker", "rmi", "--force", *dict.fromkeys(made)])


def provenance_in(folder):
    return [json.loads(path.read_text())["provenance"] for path in sorted(folder.glob("cases/*/*"))]


def test_two_images_are_verified_side_by_side_and_a_moved_tag_is_noticed(make_image, folder):
    new, old = make_image("jax:25.06", VENDORS), make_image("jax:24.01", "ENV OLD=1")
    command = ("run", *BRIEF, "--image", old, "--image", new, "--out", folder / "run")
    table = dlmarks(*command).stdout
    assert table.index("\njax-24.01 ") < table.index("\njax-25.06 ")
    cells = cells_of(folder / "run")
    assert [(c["status"], c["runtime"], c["version"]) for c in cells] == [
        ("verified", "docker", "0.12.1")
    ] * 2
    ids = run(["docker", "inspect", "--format={{.Id}}", old, new]).stdout.split()
    assert [origin["image_id"] for origin in provenance_in(folder / "run")] == ids

    rerun = shlex.split(cells[1]["rerun"])
    dlmarks(*rerun[rerun.index("run") :], "--out", folder / "one")
    assert [cell["stack"] for cell in cells_of(folder / "one")] == ["jax-25.06"]
    assert "Resuming" in dlmarks(*command).stderr
    make_image("jax:24.01", "ENV OLD=2")
    assert "image of jax-24.01: was" in dlmarks(*command, status=2).stderr
    again = dlmarks("reproduce", folder / "run", "--out", folder / "again", status=2)
    assert "is no longer the image" in again.stderr


def test_packages_are_added_against_what_the_image_holds(make_image, index):
    index.publish("on-top", "1.0", "jax==0.12.1")
    index.publish("on-top", "2.0", "jax>1")
    command = ("exec", "--gpu", "cpu", "--image", make_image("jax", VENDORS))
    code = "import on_top, vendored; print(on_top.VERSION, vendored.VERSION)"
    assert dlmarks(*command, "--pip", "on-top", "python", "-c", code).stdout == "1.0 7\n"
    refusal = dlmarks(*command, "--pip", "on-top>1", "python", status=2).stderr
    assert "needs jax>1, but jax pins jax at 0.12.1" in refusal


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("/opt/stack/bin", "has no Python 3.6 or later"),
        (f"{SITE_PACKAGES}/numpy", "has no NumPy"),
        (f"{SITE_PACKAGES}/jax", "holds no framework"),
    ],
)
def test_an_image_that_lacks_something_says_what(make_image, removed, message):
    image = make_image("lacking", f"RUN rm -r {removed}")
    assert f"{image} {message}" in dlmarks("plan", "--image", image, status=2).stderr


def test_python_names_one_that_lies_in_an_unusual_place(make_image, folder):
    lines = "RUN mkdir -p /a/b && ln -s /opt/stack /a/b/env && mv /opt/stack/bin/python3 /"
    options = ("--image", make_image("hidden", f"{lines}\nENV PATH=/bin"), *BRIEF)
    assert "with --python" in dlmarks("plan", *options, status=2).stderr
    dlmarks("run", *options, "--python", "/a/b/env/bin/python", "--out", folder / "run")
    (cell,) = cells_of(folder / "run")
    assert cell["status"] == "verified"
    assert "--python /a/b/env/bin/python" in cell["rerun"]


def test_podman_is_taken_where_it_alone_has_the_image(podman, mark, folder):
    run(["podman", "tag", jax_image(podman).reference, tag := f"localhost/{mark}:1"])
    try:
        dlmarks("run", *BRIEF, "--image", tag, "--out", folder / "run")
    finally:
        run(["podman", "untag", tag, tag])
    assert [(c["status"], c["runtime"]) for c in cells_of(folder / "run")] == [
        ("verified", "podman")
    ]


def test_a_sif_is_known_by_its_checksum_and_is_reproduced_after_a_move(apptainer, folder):
    sif = shutil.copyfile(jax_image(apptainer).reference, folder / "Site JAX.sif")
    dlmarks("run", *BRIEF, "--image", sif.name, "--out", "run", cwd=folder)
    assert [origin["image_id"] for origin in provenance_in(folder / "run")] == [
        f"sha256:{file_sha256(sif)}"
    ]
    assert not dlmarks("plan", *BRIEF, "--image", sif).stderr, "it is hashed and asked only once"
    moved = sif.rename(folder / "moved.sif")
    again = ("reproduce", folder / "run", "--out", folder / "again", "--threshold", 9999)
    assert "there is no image" in dlmarks(*again, status=2).stderr
    dlmarks(*again, "--image", moved)
    (cell,) = cells_of(folder / "again")
    assert (cell["status"], cell["runtime"], cell["stack"]) == ("verified", "apptainer", "site-jax")
    moved.unlink()
