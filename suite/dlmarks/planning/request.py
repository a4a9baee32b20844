"""What the user asked for, before it meets the catalogue or the machine."""

from dataclasses import dataclass, replace

from dlmarks.catalog.stack import FRAMEWORKS
from dlmarks.catalog.versions import version_key
from dlmarks.errors import DlmarksError, unknown_name
from dlmarks.hardware.python_environment import locate_python

RUNTIMES = ("auto", "docker", "apptainer", "singularity", "native")
PRECISIONS = ("fp32",)
MODES = ("standard",)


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
    networks: tuple[str, ...] = ()
    batches: tuple[int, ...] = ()
    precisions: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    threads: tuple[int, ...] = ()
    repeats: int | None = None
    quick: bool = False
    cpu_baseline: bool = True

    def checked(self) -> "Request":
        """The same request with its names in their one spelling, or the reason it is wrong."""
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
        try:
            version_key(self.driver or "0")
        except ValueError:
            raise DlmarksError(
                f"'{self.driver}' is not a driver version", fix="give one like 535.54.03"
            ) from None
        return replace(
            self,
            runtime="native" if self.python else runtime.replace("singularity", "apptainer"),
            python=locate_python(self.python) if self.python else None,
            frameworks=_known("framework", self.frameworks, FRAMEWORKS),
            precisions=_known("precision", self.precisions, PRECISIONS) or PRECISIONS[:1],
            modes=_known("mode", self.modes, MODES) or MODES[:1],
        )


def _known(kind: str, names: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name.lower() not in known:
            raise unknown_name(kind, name, known)
    return tuple(dict.fromkeys(name.lower() for name in names))
