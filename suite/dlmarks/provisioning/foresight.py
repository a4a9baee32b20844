"""The runtime and images that a run would use, from a glance that starts and verifies nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.images.base import Base, candidate_bases
from dlmarks.images.recipe import render
from dlmarks.planning.plan import Plan
from dlmarks.progress import Progress
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.provisioner import Provisioner
from dlmarks.runtimes.registry import open_runtime
from dlmarks.runtimes.runtime import Runtime, RuntimeUnavailableError


def foresee(plan: Plan, machine: Machine, home: Home) -> tuple[Plan, ImageStore]:
    """The plan is made again, as a run makes it, to prefer the images that are built."""
    return _Glancing(machine, home, _Silent()).first_choice(plan)


class _Silent(Progress):
    def notice(self, text: str) -> None:
        pass


class _GlancedStore(ImageStore):
    def __init__(self, runtime: Runtime, built: frozenset[str], bases: Sequence[Base]) -> None:
        super().__init__(runtime, runtime.name, bases)
        self.built = built

    def is_built(self, stack: Stack) -> bool:
        if stack.image:
            return True
        # Most stacks are ruled out by name, which spares reading their locks.
        if not any(name.startswith(f"{stack.name}-") for name in self.built):
            return False
        bases = self._bases if self.runtime.is_container else [None]
        try:
            return any(render(stack, base).name in self.built for base in bases)
        except DlmarksError:  # its lock is missing or out of date
            return False


@dataclass(frozen=True)
class _Glancing(Provisioner):
    # By the images that were preferred in them, since planning is most of what `plan` takes.
    _plans: dict[frozenset[str], Plan] = field(default_factory=dict)

    def first_choice(self, plan: Plan) -> tuple[Plan, ImageStore]:
        if plan.request.runtime != "auto" and not plan.request.python:
            # An engine that was asked for may be there by the time of the run.
            store = self._store(plan.request.runtime, plan.request.base, is_named=True)
        else:
            store = next(self._stores(plan, []))
        return self._plan_for(store, plan), store

    def _plan_for(self, store: ImageStore, plan: Plan) -> Plan:
        built = store.built if isinstance(store, _GlancedStore) else frozenset()
        if {name.rpartition("-")[0] for name in built} <= {stack.name for stack in plan.stacks}:
            return plan
        if built not in self._plans:
            self._plans[built] = super()._plan_for(store, plan)
        return self._plans[built]

    def _store(self, name: str, base: str | None, *, is_named: bool = False) -> ImageStore:
        runtime = open_runtime(name, self.home, self.progress)
        built = runtime.glance()
        if built is None and not is_named:
            raise RuntimeUnavailableError(f"{name} is not here")
        return _GlancedStore(runtime, frozenset(built or ()), candidate_bases(base))
