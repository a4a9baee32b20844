"""A plan: the cases to measure, and what was left out and why."""

import shlex
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from dlmarks.catalog.dataset import Dataset
from dlmarks.catalog.decoder_costs import facts_of_step
from dlmarks.catalog.graph import Network
from dlmarks.catalog.model import Model
from dlmarks.catalog.paths import RECIPES
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.study import Study, Timing
from dlmarks.catalog.subject import Facts, Subject
from dlmarks.dimensions import SERVING_STEPS, SWEPT, Dimensions, dimensions_of, phrases_of
from dlmarks.errors import DlmarksError
from dlmarks.planning.devices import Device
from dlmarks.planning.request import Request
from dlmarks.planning.settings import ANY_PRECISION, TUNED, precisions_in
from dlmarks.planning.stack_choice import PassedOver, Skipped, caution_for
from dlmarks.program import program_name


@dataclass(frozen=True)
class _Place:
    device: Device
    stack: Stack
    # Or the subject that stands in a network's place.
    network: Subject
    # Of all the ranks together.
    batch: int


@dataclass(frozen=True)
class Case(Dimensions, _Place):
    _: KW_ONLY
    # Timed only to give a GPU its speedups.
    is_baseline: bool = False
    # The length of the whole training that this is a step of.
    training_steps: int | None = None
    # The axis and position of its point on a curve through several networks.
    curve: tuple[str, float] | None = None
    # The UUIDs of this node's GPUs, where it has several.
    gpus: tuple[str, ...] = ()
    # Settings of the framework's own, which a search for the fastest has tried or chosen.
    options: Mapping[str, str | bool] = field(default_factory=dict)

    @property
    def graph(self) -> Network | None:
        """The network that it runs, if it runs one."""
        if not isinstance(network := self.network.runs, Network):
            return None
        tokens = self.sequence if network.tokens else None
        return network.resolved(tokens, serves=self.step in SERVING_STEPS)

    @property
    def facts(self) -> Facts:
        """Of one sample, at its length and in its step."""
        return facts_of_step(self.graph, self.step) if self.graph else self.network.facts

    @property
    def model(self) -> Model | None:
        """The user's or a zoo's, if it runs one in a network's place."""
        return self.network if isinstance(self.network, Model) else None

    @property
    def aims_at_target(self) -> bool:
        """Whether it gets further processes if its interval is too wide."""
        return self.traits.is_timing and not self.is_baseline

    @property
    def ranks_per_node(self) -> int:
        return self.ranks // self.nodes

    @property
    def cpus_per_node(self) -> int | None:
        return self.threads * self.ranks_per_node if self.threads else None

    @property
    def gpu_uuids(self) -> str | None:
        """As CUDA_VISIBLE_DEVICES takes them."""
        return ",".join(self.gpus) or self.device.uuid

    def describe(self) -> str:
        threads = f" x{self.threads}" if self.threads else ""
        words = [f"{self.device.name}{threads}", self.stack.name, self.network.name]
        words += [f"b{self.batch}"] if self.traits.has_batch and not self.traits.is_search else []
        unsaid = ["threads", "precision"] if self.mode == TUNED else ["threads"]
        return " ".join(words + phrases_of(self, *unsaid))


@dataclass(frozen=True)
class Plan:
    request: Request
    study: Study
    study_path: Path
    quick: bool
    timing: Timing
    cases: tuple[Case, ...]
    skipped: tuple[Skipped, ...]
    passed_over: tuple[PassedOver, ...] = ()
    # Its cases stand as they are, and are not planned afresh for the images that are built.
    is_fixed: bool = False
    # The inputs of the run that it goes on with or repeats, whose locks of layers it keeps to.
    kept_inputs: Path | None = None

    @property
    def stacks(self) -> list[Stack]:
        return list({case.stack.name: case.stack for case in self.cases}.values())

    @property
    def subjects(self) -> list[Subject]:
        return list({case.network.name: case.network for case in self.cases}.values())

    @property
    def networks(self) -> list[Network]:
        return list({n.name: n for s in self.subjects if isinstance(n := s.runs, Network)}.values())

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(s.dataset for s in self.subjects if s.dataset))

    @property
    def graphs(self) -> list[Network]:
        """The networks as their cases run them, each of which has a reference."""
        return list({c.graph.reference_name: c.graph for c in self.cases if c.graph}.values())

    @property
    def models(self) -> list[Model]:
        return [subject for subject in self.subjects if isinstance(subject, Model)]

    def requirements_of(self, case: Case) -> tuple[str, ...]:
        """What it needs on top of its stack: the user's packages, its subject's and its kind's."""
        if not case.stack.takes_packages:
            return ()
        own = case.network.packages(case.stack.framework)
        own += case.traits.packages.get(case.stack.framework, ())
        return tuple(sorted({*self.request.pip, *own}))

    def processes_of(self, case: Case) -> int:
        return 1 if case.traits.is_search else self.timing.processes

    @property
    def devices(self) -> list[Device]:
        return list(dict.fromkeys(case.device for case in self.cases))

    @property
    def gpus_per_node(self) -> int:
        """The most that any case needs; 0 if all are on the CPU."""
        return max((case.ranks_per_node for case in self.cases if case.device.is_gpu), default=0)

    @property
    def nodes(self) -> int:
        return max((case.nodes for case in self.cases), default=1)

    @property
    def cautions(self) -> list[str]:
        found = (
            f"{case.stack.name} on {case.device.name}: {caution}."
            for case in self.cases
            if (caution := caution_for(case.stack, case.device))
        )
        return list(dict.fromkeys(found))

    def require_cases(self) -> None:
        if not self.cases:
            reasons = "\n".join(f"{s.framework} on {s.device}: {s.reason}" for s in self.skipped)
            raise DlmarksError("no framework can run as asked", cause=reasons)

    def rerun_command(self, case: Case, runtime: str) -> str:
        request, subject = self.request, case.network
        words = [program_name(), "run", "--gpu", case.device.name]
        if request.python:
            words += ["--python", request.python, "--framework", case.stack.framework]
        else:
            words += ["--runtime", runtime]
            is_chosen = subject.frameworks(self.study.frameworks)
            words += _options_for(case.stack) if is_chosen else []
            words += ["--base", request.base] if request.base and runtime != "native" else []
        words += [f"--pip={requirement}" for requirement in request.pip]
        words += ["--study", name_or_path(self.study_path)]
        words += subject.options(name_or_path)
        if case.traits.has_batch:
            words += ["--batch", str(case.batch), *self._sweep_options(case)]
            is_swept = case.device.is_gpu and self.study.ranks
            words += ["--ranks", str(case.ranks)] if case.ranks > 1 or is_swept else []
            words += ["--nodes", str(case.nodes)] if case.nodes > 1 else []
        words += [case.traits.flag] if case.traits.flag else []
        if case.loader_workers is not None:
            words += [] if subject.dataset else [f"--image-folder={request.image_folder}"]
            words += ["--workers", str(case.loader_workers)]
        words += ["--threads", str(case.threads)] if case.threads else ["--no-cpu-baseline"]
        words += [f"--label={request.label}"] if request.label else []
        words += ["--sustain", f"{request.sustain_s:g}"] if request.sustain_s else []
        return shlex.join([*words, *(["--quick"] if self.quick else ["--repeats", "1"])])

    def _sweep_options(self, case: Case) -> list[str]:
        words, values = [], dimensions_of(case)
        if case.mode == TUNED:
            listed = precisions_in(case.precision) if case.precision != ANY_PRECISION else []
            words = ["--tuned", *(f"--precision={name}" for name in listed)]
            del values["precision"], values["mode"]
        for each in SWEPT:
            value = values.get(each.name)
            if value and (self.study.varies(each) or (value,) != self.study.values_of(each)):
                words += [f"--{each.name}", str(value)]
        return words + ([] if self.request.checks_memory else ["--ignore-memory"])


def _options_for(stack: Stack) -> list[str]:
    if not (image := stack.survey):
        return ["--stack", name_or_path(stack.path)]
    python = ["--python", image.named_python] if image.named_python else []
    return ["--image", image.reference, *python, "--framework", stack.framework]


def name_or_path(recipe: Path) -> str:
    is_shipped = recipe.parent in (RECIPES / kind for kind in ("networks", "stacks", "studies"))
    return recipe.stem if is_shipped else str(recipe)
