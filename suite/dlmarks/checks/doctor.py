"""What on this machine would keep dlmarks from working, or spoil its numbers."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dlmarks.checks.doctor_gpus import gpu_findings
from dlmarks.checks.findings import Finding
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.privileges import has_subordinate_ids, may_create_user_namespaces
from dlmarks.hardware.vendor import SELECTING_VARIABLE
from dlmarks.home import Home
from dlmarks.images.base import candidate_bases
from dlmarks.locks import has_flock
from dlmarks.program import program_version
from dlmarks.progress import Progress, count_of, format_bytes
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.runtimes.registry import ENGINES, open_runtime
from dlmarks.runtimes.runtime import user_name
from dlmarks.storage import file_system_of, free_inodes, is_in_memory, is_shared

# Measured peaks of building three stacks with Apptainer, rounded up.
_SPACE_FOR_CPU_STACKS = 8e9
_SPACE_FOR_GPU_STACKS = 35e9
_SPACE_FOR_TEMPORARY_FILES = 1e9
_FILES_OF_STACKS = 100_000


def heading(machine: Machine) -> dict[str, str]:
    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = platform.system()
    facts = {
        "host": machine.host,
        "system": f"{system}, Linux {platform.release()}, {platform.machine()}",
        "dlmarks": f"{program_version()} on Python {platform.python_version()}",
        "user": f"{user_name()} (uid {os.getuid()})",
    }
    settings = ("SLURM_JOB_ID", SELECTING_VARIABLE)
    return facts | {name: os.environ[name] for name in settings if name in os.environ}


def examine(machine: Machine, home: Home, progress: Progress, base: str | None) -> list[Finding]:
    stores: list[ImageStore] = []
    try:
        with home.scratch():
            pass
    except (DlmarksError, OSError) as error:
        fix = "set DLMARKS_HOME to a folder that you can write to"
        unusable = Finding(
            "disk", "fail", f"DLMARKS_HOME cannot be used: {error}".split("\n")[0], fix
        )
        with tempfile.TemporaryDirectory() as spare:
            return [unusable, *examine(machine, Home(Path(spare)), progress, base)]
    return [
        *_engines(machine, home, progress, base, stores),
        *_rootless(),
        *gpu_findings(machine, stores, home, progress),
        *_space(machine, home, stores),
        _cpu(machine.cpu),
    ]


def _engines(
    machine: Machine, home: Home, progress: Progress, base: str | None, stores: list[ImageStore]
) -> Iterator[Finding]:
    """Adds each runtime that works to `stores`. One engine is enough, so the rest are notes."""
    obstacles = []
    for name in (*ENGINES, "native"):
        runtime = open_runtime(name, home, progress)
        try:
            engine = runtime.check(needs_gpu=False)
        except DlmarksError as error:
            obstacles.append((name, error))
            continue
        try:
            yield Finding(name, "ok", f"{engine} works{runtime.describe()}")
        except DlmarksError as error:
            yield Finding(name, "ok", f"{engine} works")
            yield Finding.of_error(name, "warn", error)
        try:
            runtime.check(needs_gpu=True)
        except DlmarksError as error:
            yield Finding.of_error(name, "warn" if machine.survey.gpus else "note", error)
            if machine.survey.gpus:
                continue
        stores.append(ImageStore(runtime, engine, candidate_bases(base)))
    yield from (Finding.of_error(name, "note", error) for name, error in obstacles)
    if not any(store.runtime.is_container for store in stores):
        seen = "no container engine can run cases here"
        seen += ", so they would run natively" if stores else ", nor can they run natively"
        yield Finding(
            "engines", "warn" if stores else "fail", seen, "follow one of the fixes above"
        )


def _rootless() -> Iterator[Finding]:
    if os.getuid() == 0:
        fix = "run dlmarks doctor as an ordinary user too"
        yield Finding("rootless", "note", "this is root, so users' rights are not tested", fix)
        return
    allowed = may_create_user_namespaces()
    if allowed is None:
        yield Finding("rootless", "note", "not tested: no `unshare`", "install util-linux")
    elif allowed:
        yield Finding("rootless", "ok", "user namespaces work, which is all that Apptainer needs")
    else:
        fix = "use a setuid Apptainer or SingularityCE, or ask for user.max_user_namespaces above 0"
        yield Finding("rootless", "warn", "you may not create user namespaces", fix)
    if not has_subordinate_ids(user_name()):
        seen = "you have no entry in /etc/subuid, which Podman needs for building"
        yield Finding(
            "rootless", "note", seen, "use Apptainer or SingularityCE, or ask for an entry"
        )


def _space(machine: Machine, home: Home, stores: list[ImageStore]) -> Iterator[Finding]:
    kind = "one GPU's" if machine.survey.gpus else "the CPU"
    needed = _SPACE_FOR_GPU_STACKS if machine.survey.gpus else _SPACE_FOR_CPU_STACKS
    purpose = f"building {kind} stacks"
    move = "set DLMARKS_HOME to a folder on a larger disk, such as your scratch space"
    yield _room("disk", "DLMARKS_HOME", home.root, needed, purpose, move)
    if is_in_memory(home.root):
        yield Finding("disk", "warn", "DLMARKS_HOME is in memory, so images would fill RAM", move)
    yield from _file_system(home.root, move)
    for runtime in (store.runtime for store in stores):
        # A daemon's folder may be hidden from us, or outside the container that we are in.
        if runtime.storage and os.access(runtime.storage, os.F_OK):
            fix = f"remove unused images, or move {runtime.name}'s storage"
            yield _room("disk", f"{runtime.name}'s storage", runtime.storage, needed, purpose, fix)
    fix = "free some, or set TMPDIR; builds and cases use DLMARKS_HOME/tmp instead"
    temporary = Path(tempfile.gettempdir())
    yield _room("temp", "TMPDIR", temporary, _SPACE_FOR_TEMPORARY_FILES, "setting up", fix)


def _file_system(folder: Path, move: str) -> Iterator[Finding]:
    files = f"building three stacks makes about {_FILES_OF_STACKS:,} files"
    if (room := free_inodes(folder)) is not None and room < _FILES_OF_STACKS:
        yield Finding("disk", "warn", f"DLMARKS_HOME has room for {room:,} files; {files}", move)
    if is_shared(folder):
        seen = f"DLMARKS_HOME is shared, so a quota may allow less than is free; {files}"
        yield Finding("disk", "note", seen, "check your quotas of bytes and files")
    if not has_flock(folder):
        seen = "DLMARKS_HOME has no `flock` from this node, so dlmarks locks with lease files"
        fix = "if other nodes do have it, build before you start jobs, as `dlmarks submit` does"
        yield Finding("disk", "note", seen, fix)


def _room(topic: str, name: str, folder: Path, needed: float, purpose: str, fix: str) -> Finding:
    free = shutil.disk_usage(folder).free
    seen = f"{format_bytes(free)} free in {name} ({folder}, {file_system_of(folder) or 'unknown'})"
    if free >= needed:
        return Finding(topic, "ok", seen)
    return Finding(topic, "warn", f"{seen}; {purpose} takes about {format_bytes(needed)}", fix)


def _cpu(cpu: Cpu) -> Finding:
    seen = f"{cpu.model}: {count_of(cpu.default_threads, 'thread')} for CPU cases"
    if cpu.default_threads == cpu.node_cores:
        return Finding("cpu", "ok", f"{seen}, one on every core")
    is_quota = cpu.default_threads < cpu.allowed_cores
    limit = f"a cgroup quota of {cpu.quota:g} CPUs" if is_quota else "the affinity mask"
    return Finding(
        "cpu",
        "warn",
        f"{seen} of the node's {cpu.node_cores} cores, because of {limit}",
        "for a baseline of the whole node, ask for all of it (Slurm: --exclusive)",
    )
