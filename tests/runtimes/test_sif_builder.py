import os

import pytest

from dlmarks.processes import Output
from dlmarks.runtimes.sif_builder import SifBuilder
from support import run


@pytest.mark.engines
def test_everyone_may_read_an_image_that_was_built_with_a_private_umask(apptainer, tmp_path):
    """A setuid engine mounts it with root as the owner of every file."""
    before, output = os.umask(0o077), Output()
    try:
        assert SifBuilder(apptainer.builder, tmp_path, output).try_out(), output.text()
    finally:
        os.umask(before)
    listing = run([apptainer.builder.helper("unsquashfs"), "-ll", tmp_path / "root.squashfs"])
    lines = [line for line in listing.stdout.splitlines() if "root/root" in line]
    assert any(line.endswith("labels.json") for line in lines)
    assert [line for line in lines if line[7] != "r"] == []
