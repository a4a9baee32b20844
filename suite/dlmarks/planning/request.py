"""What the user asked for, before it meets the catalogue or the machine."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dlmarks.catalog import limits
from dlmarks.catalog.framework import Wanted
from dlmarks.catalog.own_image import image_reference
from dlmarks.catalog.requirements import read_requirements
from dlmarks.catalog.versions import version_key
from dlmarks.dimensions import SWEPT
from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.hardware.python_environment import locate_python

RUNTIMES = ("auto", "docker", "apptainer", "singularity", "podman", "native")
SCALINGS = ("strong", "weak")


@dataclass(frozen=True)
class Request:
    study: str = "deepmarks"
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    runtime: str = "auto"
    python: str | None = None
    base: str | None = None
    frameworks: tuple[str, ...] = ()
    stacks: tuple[str, ...] = ()
    # The user's own, by tag or path.
    images: tuple[str, ...] = ()
    # What each of those was found to hold, as the JSON of an OwnImage.
    surveys: tuple[Mapping[str, Any], ...] = ()
    # Requirements that are added to every stack.
    pip: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    batches: tuple[int, ...] = ()
    # The values given to the flag of each swept dimension, by its name.
    sweeps: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    threads: tuple[int, ...] = ()
    repeats: int | None = None
    quick: bool = False
    cpu_baseline: bool = True
    cuda: tuple[str, ...] = ()
    cudnn: tuple[str, ...] = ()
    common_with: tuple[str, ...] = ()
    label: str | None = None
    sustain_s: float | None = None
    # None leaves it to the study.
    largest_batch: bool | None = None
    # Over all the nodes. Left empty, the study or the nodes decide.
    ranks: tuple[int, ...] = ()
    scaling: str = "strong"
    nodes: int = 1
    tuned: bool = False
    target_percent: float | None = None
    budget_minutes: float | None = None
    trust_remote_code: bool = False
    # Whether a decoder's cases are left out where they are estimated not to fit.
    checks_memory: bool = True
    # A folder with copies of data sets, and one with the user's own images.
    data: str | None = None
    image_folder: str | None = None
    # Those that load real data. Left empty, the kind of measurement decides.
    workers: tuple[int, ...] = ()

    def checked(self) -> "Request":
        """The same request with its names in their one spelling, or the reason it is wrong."""
        self._require_limits()
        (runtime,) = _known("runtime", (self.runtime,), RUNTIMES)
        if self.python and runtime not in ("auto", "native"):
            raise DlmarksError(
                f"--python runs without a container, but --runtime is {runtime}",
                fix="drop one of the two",
            )
        if self.python and self.stacks:
            raise DlmarksError(
                "--python uses what is installed, so it takes no --stack", fix="use --framework"
            )
        if self.python and (self.cuda or self.cudnn or self.common_with):
            raise DlmarksError(
                "--python uses what is installed, so --cuda, --cudnn and --common-with have "
                "nothing to choose from"
            )
        if self.images and runtime == "native":
            raise DlmarksError(
                "--image needs a container engine, but --runtime is native",
                fix="drop --runtime, or name an environment outside any image with --python",
            )
        if self.images and (self.cuda or self.cudnn or self.common_with):
            raise DlmarksError(
                "--image uses what the image holds, so --cuda, --cudnn and --common-with have "
                "nothing to choose from"
            )
        if self.python and self.pip:
            raise DlmarksError(
                "--python uses what is installed, so --pip can add nothing to it",
                fix=f"install the packages with `{self.python} -m pip install`, or drop --python",
            )
        if self.nodes > 1 and runtime in ("docker", "podman"):
            raise DlmarksError(
                f"--nodes cannot use {runtime}, whose images stay on one node",
                fix="use --runtime apptainer or native",
            )
        if self.label is not None and not (self.label.strip() and self.label.isprintable()):
            raise DlmarksError("a label must be some text on one line", fix="give one like m2")
        if self.sustain_s is not None and math.isnan(self.sustain_s):
            raise DlmarksError("--sustain needs a number of seconds")
        if any(math.isnan(n) for n in (self.target_percent, self.budget_minutes) if n):
            raise DlmarksError("--target and --budget need numbers")
        if self.repeats == 1 and (self.target_percent or self.budget_minutes):
            raise DlmarksError(
                "one process shows no spread to choose a number of processes from",
                fix="drop --repeats 1, or --target and --budget",
            )
        if self.tuned and self.largest_batch:
            raise DlmarksError(
                "--largest-batch needs fixed settings",
                fix="give --precision and --mode, not --tuned",
            )
        if self.tuned and self.sweeps.get("mode"):
            raise DlmarksError("--tuned chooses the mode", fix="drop --mode or --tuned")
        drivers = [self.driver, *(name.partition("@")[2] for name in self.common_with)]
        _require_versions("driver", filter(None, drivers), "535.54.03")
        pinned = (name.rpartition("=")[2].strip() for name in self.frameworks if "=" in name)
        _require_versions("framework", pinned, "tensorflow=1.5")
        _require_versions("CUDA", self.cuda, "12 or 12.6")
        _require_versions("cuDNN", self.cudnn, "9 or 9.10")
        return replace(
            self,
            runtime="native" if self.python else runtime.replace("singularity", "apptainer"),
            python=locate_python(self.python) if self.python else None,
            frameworks=tuple(dict.fromkeys(str(Wanted.parse(f)) for f in self.frameworks)),
            images=tuple(dict.fromkeys(image_reference(name, Path()) for name in self.images)),
            pip=read_requirements(self.pip, Path()),
            data=_folder("--data", self.data),
            image_folder=_folder("--image-folder", self.image_folder),
            sweeps={
                each.name: _known(each.name, given, each.choices) if each.choices else given
                for each in SWEPT
                if (given := self.sweeps.get(each.name))
            },
            scaling=_known("scaling", (self.scaling,), SCALINGS)[0],
        )

    def _require_limits(self) -> None:
        counts = {
            "repeats": ([self.repeats or 1], limits.MOST_REPEATS),
            "batch": (self.batches, limits.LARGEST_BATCH),
            "sequence": (self.sweeps.get("sequence", ()), limits.LONGEST_SEQUENCE),
            "threads": (self.threads, limits.MOST_THREADS),
            "workers": (self.workers, limits.MOST_THREADS),
            "ranks": (self.ranks, limits.MOST_RANKS),
            "nodes": ([self.nodes], limits.MOST_RANKS),
        }
        for option, (values, most) in counts.items():
            if max(values, default=0) > most:
                raise DlmarksError(f"--{option} can be at most {most:,}, not {max(values):,}")


def _folder(option: str, name: str | None) -> str | None:
    if name is None:
        return None
    path = Path(name).expanduser().resolve()
    if not (name and path.is_dir()):
        raise DlmarksError(f"{option} needs a folder, and '{name}' is none")
    return str(path)


def _require_versions(kind: str, versions: Iterable[str], example: str) -> None:
    for version in versions:
        try:
            version_key(version)
        except ValueError:
            raise DlmarksError(
                f"'{version}' is not a {kind} version", fix=f"give one like {example}"
            ) from None


def _known(kind: str, names: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name.lower() not in known:
            raise unknown_name(kind, name, known)
    return tuple(dict.fromkeys(name.lower() for name in names))
