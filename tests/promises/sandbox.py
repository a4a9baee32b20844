"""A folder in which dlmarks is used as a user would use it, with no framework, engine or Slurm.

It names no module of dlmarks, so it works with any version.
"""

import io
import json
import os
import runpy
import shutil
import signal
import struct
import sys
import venv
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

# Stands for the sandbox in stored files, which hold absolute paths.
PLACE = "/sandbox"
_SLURM = {
    "sinfo": "echo 'node1|gpu*|idle|28|128000|fast|gpu:p100:2'",
    "squeue": "",
    "sbatch": "while IFS= read -r line; do printf '%s\\n' \"$line\"; done >batch.sh; echo 17",
}
# The header of a bundle of kernels, and of one cubin for sm_60.
_CUBIN = struct.pack("<IHHQHHIQ8xHHI8xQ24x", 0xBA55ED50, 1, 16, 72, 2, 0x101, 64, 8, 5, 8, 60, 0)
_HOLLOW_PYTORCH = {
    "torch/__init__.py": b"raise SystemExit(9)",
    "torch-2.9.0.dist-info/METADATA": b"Name: torch\nVersion: 2.9.0\n",
    "torch/lib/libtorch_cuda.so": _CUBIN,
}
HOLLOW = "--python env/bin/python --framework pytorch"


@dataclass(frozen=True)
class Sandbox:
    path: Path
    # The tree that holds the Makefile.
    project: Path

    def dlmarks(self, line, status=0):
        """Runs `python -m dlmarks` in this process, and returns what it prints."""
        out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
        handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.setattr(sys, "argv", ["dlmarks", *line.split()])
            with pytest.raises(SystemExit) as ended:
                runpy.run_module("dlmarks", run_name="__main__")
        for number, handler in handlers.items():
            signal.signal(number, handler)
        out.seek(0)
        text = out.read()
        allowed = status if isinstance(status, tuple) else (status,)
        assert ended.value.code in allowed, f"dlmarks {line}\n{text}{err.getvalue()}"
        assert "unexpected" not in err.getvalue(), f"dlmarks {line}\n{err.getvalue()}"
        return text

    def json(self, line, status=0):
        return json.loads(self.dlmarks(f"{line} --format json", status))

    def read(self, name):
        return json.loads((self.path / name).read_text())


@contextmanager
def sandbox(path, project, stored):
    """The current folder becomes `path`, with a copy of all that is in `stored`."""
    path = path.resolve()
    shutil.copytree(stored, path, dirs_exist_ok=True)
    rewrite_paths(path, PLACE, str(path))
    venv.create(path / "env", symlinks=True)
    packages = path / "env/lib/python{}.{}/site-packages".format(*sys.version_info)
    for name, content in _HOLLOW_PYTORCH.items():
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).write_bytes(content)
    for name, body in _SLURM.items():
        write_program(path / "bin" / name, body)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        patch.setattr("socket.gethostname", lambda: "node1")
        patch.setattr("platform.platform", lambda: "Linux")
        for name in [name for name in os.environ if name.startswith(("DLMARKS_", "SLURM"))]:
            patch.delenv(name)
        patch.setenv("PATH", str(path / "bin"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        patch.setenv("DLMARKS_HOME", str(path / "home"))
        patch.setenv("DLMARKS_CONFIG", str(path / "recipes/config.yaml"))
        patch.setenv("XDG_CONFIG_HOME", str(path / "config"))
        patch.setenv("MPLCONFIGDIR", os.environ.get("MPLCONFIGDIR", str(path / "matplotlib")))
        # Neither exists, so nothing reaches an engine or a mirror.
        patch.setenv("DOCKER_HOST", f"unix://{path}/no-engine")
        patch.setenv("DLMARKS_CONDA_CHANNEL", (path / "no-mirror").as_uri())
        yield Sandbox(path, project)


def rewrite_paths(folder, old, new):
    for file in folder.rglob("*.json"):
        file.write_text(file.read_text().replace(old, new))


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
