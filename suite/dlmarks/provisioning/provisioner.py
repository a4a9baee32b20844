"""Choosing a runtime and getting a plan's images into it."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dlmarks.catalog.paths import RECIPES
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.images.base import BaseUnavailableError, candidate_bases
from dlmarks.images.locking import lock_new_stacks
from dlmarks.images.packages import FetchError
from dlmarks.planning.plan import Case, Plan, name_or_path
from dlmarks.planning.planner import make_plan
from dlmarks.planning.stack_choice import Preference
from dlmarks.program import program_name
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ExistingEnvironment, ImageStore
from dlmarks.provisioning.layers import Layers
from dlmarks.runtimes.native import ExistingPython
from dlmarks.runtimes.registry import ENGINES, open_runtime
from dlmarks.runtimes.runtime import Image, RuntimeUnavailableError


@dataclass(frozen=True)
class Provision:
    # Made again for this runtime, so that it prefers the images that are built.
    plan: Plan
    store: ImageStore
    # By the names of their stacks, and with no packages added.
    images: dict[str, Image]
    layers: Layers

    def image_of(self, case: Case) -> Image:
        """With the packages that the case needs. Raises ConflictError if there are none such."""
        layer = self.layers.layer_of(case.stack, self.plan.requirements_of(case))
        return replace(self.images[case.stack.name], layer=layer)


@dataclass(frozen=True)
class Provisioner:
    machine: Machine
    home: Home
    progress: Progress
    # Whether the engine must be able to pass a GPU through; building does not need that.
    needs_gpu: bool = False
    # Stacks to keep to, built or not: those of a run that is being resumed, say.
    kept_stacks: frozenset[str] = frozenset()
    # Those that --runtime auto may take.
    engines: tuple[str, ...] = ENGINES
    # Is told the final plan and where its images go, before anything is downloaded.
    announce: Callable[[Plan, ImageStore], None] | None = None

    def provide(self, plan: Plan, vet: Callable[[Plan, str], None] | None = None) -> Provision:
        """`vet` sees the final plan and runtime before anything is downloaded."""
        plan.require_cases()
        lock_new_stacks(plan.stacks, self.home, self.progress)
        obstacles: list[DlmarksError] = []
        wanted = None
        for store in self._stores(plan, obstacles):
            wanted = wanted or store.runtime.name
            final = self._plan_for(store, plan)
            if vet:
                vet(final, store.runtime.name)
            if self.announce:
                self.announce(final, store)
            try:
                # A conflict is found before a stack's gigabytes are fetched.
                layers = Layers.locked_for(final, self.home, self.progress)
                images = store.ensure(final.stacks)
                layers.install(store.runtime, images)
            except BaseUnavailableError as error:
                if plan.request.runtime != "auto" or plan.request.base not in (None, "bootstrap"):
                    raise self._with_login_node_advice(error, final, wanted) from error
                obstacles.append(error)
            except FetchError as error:
                raise self._with_login_node_advice(error, final, wanted) from error
            else:
                if store.runtime.name == "native" and wanted != "native":
                    self._fell_back_mark.touch()
                return Provision(final, store, images, layers)
        raise AssertionError("the native runtime needs no base")

    @property
    def _fell_back_mark(self) -> Path:
        """Says that an engine works here but had no base, so that later runs need not try again."""
        return self.home.root / "images" / "native" / "no-base-for-containers"

    def _is_ready(self, store: ImageStore, plan: Plan) -> bool:
        return all(map(store.is_built, self._plan_for(store, plan).stacks))

    def _plan_for(self, store: ImageStore, plan: Plan) -> Plan:
        if plan.request.python or plan.is_fixed:
            return plan
        kept = self.kept_stacks
        prefer: Preference = (lambda stack: stack.name in kept) if kept else store.is_built
        return replace(make_plan(plan.request, self.machine, prefer), kept_inputs=plan.kept_inputs)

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
        for name in self.engines:
            try:
                store = self._store(name, request.base)
            except RuntimeUnavailableError as error:
                obstacles.append(error)
                continue
            if self._is_ready(store, plan):
                yield store
            lacking_images.append(store)
        if lacking_images and self._fell_back_mark.exists():
            native = self._store("native", request.base)
            if self._is_ready(native, plan):
                self.progress.notice(
                    "Using the native runtime, since no base image could be had before. To try "
                    f"again, give --runtime {lacking_images[0].runtime.name}."
                )
                yield native
        yield from lacking_images
        reasons = dict.fromkeys(f"  - {error.seen}: {error.fix}" for error in obstacles)
        self.progress.notice("No container can be had here:\n" + "\n".join(reasons))
        self.progress.notice("Using the native runtime: the same locked packages, uncontained.")
        yield self._store("native", request.base)

    def _store(self, name: str, base: str | None) -> ImageStore:
        runtime = open_runtime(name, self.home, self.progress)
        bases = candidate_bases(base)
        return ImageStore(runtime, runtime.check(needs_gpu=self.needs_gpu), bases)

    def _with_login_node_advice(
        self, error: DlmarksError, plan: Plan, runtime: str
    ) -> DlmarksError:
        request = plan.request
        words = [program_name(), "build", "--runtime", runtime]
        words += ["--base", request.base] if request.base else []
        # The stacks say all that matters, and the login node may not know this GPU by name.
        words += ["--gpu", "cpu"]
        for stack in (stack for stack in plan.stacks if stack.is_locked):
            words += ["--stack", name_or_path(stack.path)]
        for network in plan.networks:
            if not network.path.is_relative_to(RECIPES):  # its reference may need another image
                words += ["--network", str(network.path)]
        words += [f"--image={reference}" for reference in request.images]
        words += [f"--pip={requirement}" for requirement in request.pip]
        words += [f"--image-folder={request.image_folder}"] if request.image_folder else []
        if needy := [
            s
            for s in plan.subjects
            if s.dataset or any(s.packages(k.framework) for k in plan.stacks)
        ]:
            words += ["--study", name_or_path(plan.study_path)]
            words += [f"--network={subject.own_file or subject.name}" for subject in needy]
        for model in plan.models:
            words += model.options(str)
        command = f"DLMARKS_HOME={shlex.quote(str(self.home.root))} {shlex.join(words)}"
        fix = f"{error.fix}\nif this node has no internet, first run on a login node:\n{command}"
        return DlmarksError(error.seen, cause=error.cause, fix=fix, log=error.log)
