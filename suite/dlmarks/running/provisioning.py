"""Choosing a runtime and getting a plan's images into it."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.images.base import BaseUnavailableError, candidate_bases
from dlmarks.images.packages import FetchError
from dlmarks.planning.plan import Plan, name_or_path
from dlmarks.planning.planner import make_plan
from dlmarks.progress import Progress
from dlmarks.running.image_store import ExistingEnvironment, ImageStore
from dlmarks.runtimes.native import ExistingPython
from dlmarks.runtimes.registry import ENGINES, open_runtime
from dlmarks.runtimes.runtime import Image, RuntimeUnavailableError


@dataclass(frozen=True)
class Provision:
    # Made again for this runtime, so that it prefers the images that are built.
    plan: Plan
    store: ImageStore
    images: dict[str, Image]


@dataclass(frozen=True)
class Provisioner:
    machine: Machine
    home: Home
    progress: Progress
    # Whether the engine must be able to pass a GPU through; building does not need that.
    needs_gpu: bool = False
    # Stacks to keep to, built or not: those of a run that is being resumed, say.
    kept_stacks: frozenset[str] = frozenset()

    def provide(self, plan: Plan, vet: Callable[[Plan, str], None] | None = None) -> Provision:
        """`vet` sees the final plan and runtime before anything is downloaded."""
        plan.require_cases()
        obstacles: list[DlmarksError] = []
        for store in self._stores(plan, obstacles):
            final = self._plan_for(store, plan)
            if vet:
                vet(final, store.runtime.name)
            try:
                return Provision(final, store, store.ensure(final.stacks))
            except BaseUnavailableError as error:
                if plan.request.runtime != "auto" or plan.request.base not in (None, "bootstrap"):
                    raise _with_login_node_advice(error, final, store) from error
                obstacles.append(error)
            except FetchError as error:
                raise _with_login_node_advice(error, final, store) from error
        raise AssertionError("the native runtime needs no base")

    def _plan_for(self, store: ImageStore, plan: Plan) -> Plan:
        if plan.request.python:
            return plan
        if self.kept_stacks:
            return make_plan(plan.request, self.machine, lambda s: s.name in self.kept_stacks)
        return make_plan(plan.request, self.machine, store.is_built)

    def _stores(self, plan: Plan, obstacles: list[DlmarksError]) -> Iterator[ImageStore]:
        request = plan.request
        if request.python:
            runtime = ExistingPython(self.home, self.progress)
            yield ExistingEnvironment(runtime, runtime.check(needs_gpu=False), request.python)
            return
        if request.runtime != "auto":
            yield self._store(request.runtime, request.base)
            return
        lacking_images = []
        for name in ENGINES:
            try:
                store = self._store(name, request.base)
            except RuntimeUnavailableError as error:
                obstacles.append(error)
                continue
            if all(map(store.is_built, self._plan_for(store, plan).stacks)):
                yield store
            lacking_images.append(store)
        yield from lacking_images
        reasons = dict.fromkeys(f"  - {error.seen}: {error.fix}" for error in obstacles)
        self.progress.notice("No container can be had here:\n" + "\n".join(reasons))
        self.progress.notice("Using the native runtime: the same locked packages, uncontained.")
        yield self._store("native", request.base)

    def _store(self, name: str, base: str | None) -> ImageStore:
        runtime = open_runtime(name, self.home, self.progress)
        bases = candidate_bases(base)
        return ImageStore(runtime, runtime.check(needs_gpu=self.needs_gpu), bases)


def _with_login_node_advice(error: DlmarksError, plan: Plan, store: ImageStore) -> DlmarksError:
    words = ["dlmarks", "build", "--runtime", store.runtime.name]
    words += ["--base", plan.request.base] if plan.request.base else []
    for device in plan.devices:
        if device.is_gpu or len(plan.devices) == 1:
            words += ["--gpu", device.name, *(["--driver", device.driver] if device.driver else [])]
    for stack in plan.stacks:
        words += ["--stack", name_or_path(stack.path)]
    command = f"DLMARKS_HOME={shlex.quote(str(store.runtime.home.root))} {shlex.join(words)}"
    fix = f"{error.fix}\nif this node has no internet, first run on a login node:\n{command}"
    return DlmarksError(error.seen, cause=error.cause, fix=fix, log=error.log)
