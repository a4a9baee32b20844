"""Asking the user's own images what they hold, which comes before any plan for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dlmarks.catalog.framework import FRAMEWORK_NAMES
from dlmarks.catalog.own_image import Contents, OwnImage
from dlmarks.catalog.stack import stack_of_image
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256, write_atomically
from dlmarks.hardware.python_environment import PROBE_TIMEOUT_S, contents_in, probe_arguments
from dlmarks.home import Home
from dlmarks.planning.request import Request
from dlmarks.processes import Output
from dlmarks.progress import Progress
from dlmarks.runtimes.registry import ENGINES, open_runtime
from dlmarks.runtimes.runtime import Image, Launch, Runtime, RuntimeUnavailableError

# An image's entry point is not run, so an environment that only it activates is not on the PATH.
_LIST_OTHER_PYTHONS = """
for prefix in /opt/* /opt/*/envs/* /opt/*/.venv /*/.venv /*venv /env /*conda* /*conda*/envs/* \\
    /usr/local /usr; do [ -x "$prefix/bin/python3" ] && echo "python: $prefix/bin/python3"; done
"""
_NAME_A_PYTHON = "if its Python lies elsewhere, give that path with --python"


def with_images_surveyed(
    request: Request, home: Home, progress: Progress, engines: Sequence[str] = ENGINES
) -> Request:
    """With what its images hold, and the runtime for them. Here --python is a path in those."""
    if request.surveys or not request.images:
        return request
    python, request = request.python, replace(request, python=None).checked()
    runtime = _runtime_for(request, engines, home, progress)
    found = (survey(reference, runtime, python) for reference in request.images)
    surveys = tuple(image.model_dump(mode="json") for image in found)
    return replace(request, runtime=runtime.name, surveys=surveys)


def _runtime_for(
    request: Request, engines: Sequence[str], home: Home, progress: Progress
) -> Runtime:
    """Left to choose, it takes an engine that has the images over one that would pull them."""
    if request.runtime != "auto":
        engines = [request.runtime]
    elif request.nodes > 1 or any(map(_needs_apptainer, request.images)):
        engines = ["apptainer"]
    working, obstacles = [], []
    for runtime in (open_runtime(name, home, progress) for name in engines):
        try:
            runtime.check(needs_gpu=False)
        except RuntimeUnavailableError as error:
            obstacles.append(error)
            continue
        if all(map(runtime.holds, request.images)):
            return runtime
        working.append(runtime)
    if working:
        return working[0]
    if len(obstacles) == 1:
        raise obstacles[0]
    raise DlmarksError(
        f"no container engine works here to start {request.images[0]}",
        cause="\n".join(f"{error.seen}: {error.fix}" for error in obstacles),
    )


def _needs_apptainer(reference: str) -> bool:
    return reference.startswith("/") or "://" in reference.removeprefix("docker://")


def survey(reference: str, runtime: Runtime, python: str | None = None) -> OwnImage:
    """Kept for each image, so that only the first plan for it starts a container."""
    image = runtime.adopt(stack_of_image(reference, Path()), reference)
    key = json_sha256([image.id, python, probe_arguments()])
    kept = runtime.home.folder("images", "own") / f"{key}.json"
    try:
        contents = Contents.model_validate_json(kept.read_bytes())
    except (OSError, ValueError):
        with runtime.progress.task(f"Looking for frameworks in {reference}"):
            contents = _usable_python(runtime, image, python)
        if image.id:
            write_atomically(kept, contents.model_dump_json())
    return OwnImage(reference=reference, id=image.id, named_python=python, contents=contents)


def _usable_python(runtime: Runtime, image: Image, named: str | None) -> Contents:
    found, complaint = [], ""
    for python in [named] if named else _pythons_in(runtime, image):
        printed = _printed_by(runtime, image, [python, *probe_arguments()])
        if not (contents := contents_in(printed)):
            complaint = printed.strip().rpartition("\n")[2][:300]
        elif contents.frameworks and contents.has_numpy:
            return contents
        else:
            found.append(contents)
    name = image.stack.image
    if lacking := next((contents for contents in found if contents.frameworks), None):
        raise DlmarksError(
            f"{name} has no NumPy, with which dlmarks makes its inputs and checks the results",
            fix=f"install numpy for {lacking.executable} in the image",
        )
    if found:
        by_folder = {Path(contents.executable).parent: contents.executable for contents in found}
        asked = " or ".join(by_folder.values())
        raise DlmarksError(
            f"{name} holds no framework that dlmarks can time",
            cause=f"none of {', '.join(FRAMEWORK_NAMES)} is installed for {asked}",
            fix=_NAME_A_PYTHON,
        )
    raise DlmarksError(
        f"{name} has no Python 3.6 or later{f' at {named}' if named else ''}",
        cause=complaint or None,
        fix=f"{_NAME_A_PYTHON}; other programs can be timed as a study's scripts",
    )


def _pythons_in(runtime: Runtime, image: Image) -> Iterator[str]:
    yield from ("python", "python3")
    listed = _printed_by(runtime, image, ["sh", "-c", _LIST_OTHER_PYTHONS]).splitlines()
    yield from (line.partition(" ")[2] for line in listed if line.startswith("python: /"))


def _printed_by(runtime: Runtime, image: Image, command: Sequence[str]) -> str:
    output = Output()
    with runtime.home.scratch() as scratch:
        launch = Launch(command, scratch, timeout_s=PROBE_TIMEOUT_S)
        runtime.run(image, runtime.prepared(launch), output)
    return output.text()
