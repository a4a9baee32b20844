"""What every runtime does, and the values passed to and from it."""

import csv
import io
import os
import pwd
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from dlmarks.catalog.lock import LayerLock
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256
from dlmarks.hardware.vendor import SELECTING_VARIABLE
from dlmarks.home import Home
from dlmarks.images.base import BaseUnavailableError
from dlmarks.images.layers import site_packages
from dlmarks.images.recipe import PREFIX, Recipe
from dlmarks.processes import Command, Exit, Output, run_attached, run_captured
from dlmarks.progress import Progress

IN_FOLDER = "/dlmarks/in"
HOME_FOLDER = "/dlmarks/home"
WORK_FOLDER = "/work"
# Within a mount of ours, so that no image needs a mount point for it.
CACHE_FOLDER = "/tmp/compile-cache"
DATA_FOLDER = "/tmp/data"
_PTX_CACHE_FOLDER = "/tmp/ptx-cache"
_LAYER_FOLDER = "/tmp/added-packages"
# The driver's own limit is too small for TensorFlow's kernels, and this is the most it allows.
_PTX_CACHE_BYTES = 4 << 30
# Labels by which an engine's leftover containers are recognised.
OWNER_LABEL = "org.dlmarks.owner"
SCRATCH_LABEL = "org.dlmarks.scratch"


class RuntimeUnavailableError(DlmarksError):
    """The engine is missing, or cannot do what is asked of it."""


@dataclass(frozen=True)
class Layer:
    """Packages in a folder of the host's, which every launch of an image gets on Python's path."""

    folder: Path
    lock: LayerLock


@dataclass(frozen=True)
class Image:
    stack: Stack
    # What the runtime starts: a Docker tag, a SIF, an environment prefix or a Python.
    reference: str
    id: str | None = None
    recipe: Recipe | None = None
    # Of the base that it was built on, where that is known.
    base_digest: str | None = None
    layer: Layer | None = None
    # By which its registry serves the user's own, whatever becomes of the tag.
    registry_digest: str | None = None

    @property
    def fingerprint(self) -> str | None:
        """Of the image and its layer. None for what may change unseen, as with --python."""
        return self.id and json_sha256([self.id, self.layer and self.layer.lock.digest])


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool

    def as_option(self) -> str:
        """The value of --mount, which engines read as a line of CSV."""
        fields = ["type=bind", f"source={self.source}", f"destination={self.target}"]
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(fields + ([] if self.writable else ["ro"]))
        return line.getvalue()


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    # Holds the folders in (read-only), out, home and tmp.
    scratch: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    # Several are separated by commas.
    gpu_uuid: str | None = None
    # The folder to start in, if not the throwaway home.
    work: Path | None = None
    timeout_s: float | None = None
    # Ends it at once, as a timeout would.
    stop: threading.Event | None = None
    # Only ranks that span nodes get it, and only Apptainer and the native runtime start those.
    host_network: bool = False
    # Outlives the launch, for what a framework compiles.
    cache: Path | None = None
    # Outlives the run, for what the driver compiles from PTX.
    ptx_cache: Path | None = None
    # The folder of the image's added packages.
    layer: Path | None = None
    # A data set, or the user's own images.
    data: Path | None = None

    @property
    def gpu_uuids(self) -> list[str]:
        return self.gpu_uuid.split(",") if self.gpu_uuid else []

    @property
    def shared_memory(self) -> str:
        """Only a limit. Each of a DataLoader's workers keeps two whole batches there."""
        return "64g" if self.data else "2g"

    def create_folders(self) -> None:
        for name in ("in", "out", "home", "tmp"):
            (self.scratch / name).mkdir(exist_ok=True)
        for mount in self._within_tmp():
            (self.scratch / mount.target.lstrip("/")).mkdir(exist_ok=True)

    def _within_tmp(self) -> list[Mount]:
        caches = {CACHE_FOLDER: self.cache, _PTX_CACHE_FOLDER: self.ptx_cache}
        mounts = [Mount(source, target, True) for target, source in caches.items() if source]
        inputs = {_LAYER_FOLDER: self.layer, DATA_FOLDER: self.data}
        return mounts + [Mount(path, target, False) for target, path in inputs.items() if path]

    def mounts(self) -> list[Mount]:
        return [
            Mount(self.scratch / "in", IN_FOLDER, writable=False),
            Mount(self.scratch / "out", "/dlmarks/out", writable=True),
            Mount(self.scratch / "tmp", "/tmp", writable=True),
            *self._within_tmp(),
            *([Mount(self.work, WORK_FOLDER, writable=True)] if self.work else []),
        ]

    def variables(self) -> dict[str, str]:
        """Set in every runtime. Without USER, a uid that the image lacks crashes PyTorch."""
        return {
            "USER": user_name(),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            SELECTING_VARIABLE: self.gpu_uuid or "-1",
            "PYTHONUNBUFFERED": "1",
            **self.environment,
        }


def run_launch(command: Command, launch: Launch, output: Output | None) -> Exit:
    """For a runtime whose launch is a child process."""
    if output:
        return run_captured(command, output, launch.timeout_s, launch.stop)
    return run_attached(command)


def pull_failure(engine: str, reference: str, cause: str) -> BaseUnavailableError:
    fix = "set DLMARKS_REGISTRY to your site's mirror of Docker Hub, or use --base bootstrap"
    return BaseUnavailableError(f"{engine} cannot pull {reference}", cause=cause, fix=fix)


def registry_name(reference: str, engine: str) -> str:
    if reference.startswith("/"):
        raise DlmarksError(f"{engine} cannot start {reference}", fix="use --runtime apptainer")
    return reference.removeprefix("docker://")


@contextmanager
def as_users_own_image() -> Iterator[None]:
    """No other base or runtime can stand in for it."""
    try:
        yield
    except BaseUnavailableError as error:
        fix = "check the image's name, log in to its registry, or load the image first"
        raise DlmarksError(error.seen, cause=error.cause, fix=fix) from error


def borrow_host_programs(root: Path) -> list[Path]:
    """Makes a root that needs no image, and returns the host's folders to mount in it."""
    folders = [
        path for name in ("usr", "bin", "lib", "lib64") if (path := Path("/", name)).exists()
    ]
    for folder in folders:
        (root / folder.name).mkdir(parents=True)
    return folders


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return "dlmarks"


class Runtime(ABC):
    name: ClassVar[str]
    is_container: ClassVar[bool] = True
    # Copies of the installed stack that a build holds in DLMARKS_HOME at its peak.
    copies_in_home: ClassVar[float] = 1

    def __init__(self, home: Home, progress: Progress) -> None:
        self.home = home
        self.progress = progress
        self._damaged: set[Path] = set()

    def _report_damage(self, what: Path) -> None:
        if what not in self._damaged:
            self._damaged.add(what)
            self.progress.notice(f"{what} has changed since it was made, so it is made again.")

    @property
    def _owner(self) -> str:
        return json_sha256([socket.gethostname(), os.getuid(), str(self.home.root)])[:16]

    @abstractmethod
    def check(self, *, needs_gpu: bool) -> str:
        """Returns the engine's version, or raises RuntimeUnavailableError."""

    @abstractmethod
    def find(self, recipe: Recipe) -> Image | None:
        """The finished image, if there is one and it is undamaged. Touches no network."""

    @abstractmethod
    def glance(self) -> set[str] | None:
        """The names of the recipes that seem to be built, or None if the engine seems absent.

        It is quick, since it starts no container and verifies no image.
        """

    def check_building(self) -> None:  # noqa: B027
        """Raises BaseUnavailableError if this engine can run images here but not build them."""

    def describe(self) -> str:
        """The words after "it works". Checks as `check_building` does, but installs nothing."""
        self.check_building()
        return ""

    @abstractmethod
    def build(self, recipe: Recipe, scratch: Path, output: Output) -> bool:
        """Builds from the recipe and its packages in `scratch`/in. Only a whole image is found."""

    def prepared(self, launch: Launch, image: Image | None = None) -> Launch:
        """With its folders, the image's layer, and on a GPU the driver's cache of compiled PTX."""
        if image:
            environment = {**self._search_paths(image), **launch.environment}
            layer = image.layer.folder if image.layer else None
            launch = replace(launch, environment=environment, layer=layer)
        if launch.gpu_uuid:
            folder = self.home.folder("cuda", "ptx-cache")
            variables = {
                "CUDA_CACHE_PATH": _PTX_CACHE_FOLDER if self.is_container else str(folder),
                "CUDA_CACHE_MAXSIZE": str(_PTX_CACHE_BYTES),
            }
            environment = {**variables, **launch.environment}
            launch = replace(launch, environment=environment, ptx_cache=folder)
        launch.create_folders()
        return launch

    def _search_paths(self, image: Image) -> dict[str, str]:
        """The stack's own, with any layer before the rest of Python's."""
        own = image.stack.variables(PREFIX if self.is_container else image.reference)
        paths = {name: text for name, text in own.items() if name in ("PATH", "PYTHONPATH")}
        if layer := image.layer:
            root = Path(_LAYER_FOLDER) if self.is_container else layer.folder
            folders = [str(site_packages(root, layer.lock)), paths.get("PYTHONPATH")]
            paths["PYTHONPATH"] = ":".join(filter(None, folders))
        return paths

    @abstractmethod
    def run(self, image: Image, launch: Launch, output: Output | None) -> Exit:
        """Runs to the end, into `output` or else the caller's streams. Leaves nothing running."""

    def adopt(self, stack: Stack, reference: str) -> Image:
        """An image that the user names, pulled if it is not here."""
        raise DlmarksError(f"the {self.name} runtime cannot start the image {reference}")

    def holds(self, reference: str) -> bool:
        """Whether `adopt` would find the image here."""
        return False

    def _pulling(self, reference: str) -> AbstractContextManager[object]:
        """A vendor's image has ten gigabytes or more, so a pull is announced."""
        is_here = self.holds(reference)
        return nullcontext() if is_here else self.progress.task(f"Pulling {reference}")

    def cuts_network(self, image: Image) -> bool:
        return self.is_container

    def pull(self, reference: str) -> str | None:
        """Gets a registry image, or raises BaseUnavailableError. Returns its digest if known."""
        raise NotImplementedError

    @property
    def storage(self) -> Path | None:
        """Where the engine keeps its images, if that is outside DLMARKS_HOME."""
        return None

    def require_storage(self, size: int) -> None:  # noqa: B027
        """Checks the space for images that an engine keeps outside DLMARKS_HOME."""

    def sweep(self) -> None:  # noqa: B027
        """Removes what killed dlmarks processes left in the engine."""

    def discard_unfinished(self, recipe_name: str) -> None:  # noqa: B027
        """Removes what a build left outside its scratch folder, unless that is a whole image."""

    def inside(self, scratch: Path, name: str) -> str:
        """The path under which a command sees a launch's `in` or `out` folder."""
        return f"/dlmarks/{name}"

    def python(self, image: Image) -> str:
        survey = image.stack.survey
        return survey.contents.executable if survey else "python"
