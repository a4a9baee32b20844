"""Computing references: PyTorch in float64 on the CPU, in whichever runtime is in use."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dlmarks.catalog.graph import Network
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.hardware.python_environment import installed_stacks
from dlmarks.home import Home
from dlmarks.launching.jobs import BRIEF, network_job
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.devices import cpu_device
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.stack_choice import choose_stack
from dlmarks.provisioning.datasets import ensure_datasets, stored_files
from dlmarks.provisioning.hub import ensure_configuration
from dlmarks.provisioning.image_store import ImageStore
from dlmarks.provisioning.references import Reference, cache_path, find_reference
from dlmarks.worker.messages import NetworkJob


def ensure_references(
    plan: Plan, store: ImageStore, machine: Machine, *, lenient: bool = False
) -> dict[str, Reference]:
    """Also fetches what cases read. With `lenient`, a lost data set fails only its own cases."""
    home = store.runtime.home
    ensure_datasets(plan, home, store.runtime.progress, lenient=lenient)
    for model in plan.models:
        with suppress(DlmarksError):  # its own cases fail, and say why
            ensure_configuration(model, store.runtime.progress)
    references = {}
    for network in plan.graphs:
        reference = find_reference(network, home)
        if not reference:
            reference = compute_reference(network, plan, store, machine)
            reference.save(cache_path(network, home))
        references[network.reference_name] = reference
    return references


def cached_inputs(plan: Plan, home: Home) -> Iterator[Path]:
    """What `ensure_references` has left in `home`, which a machine with no internet needs."""
    yield from (path for n in plan.graphs if (path := cache_path(n, home)).exists())
    for model in (model for model in plan.models if model.is_from_hub):
        yield from model.sources.values()
    for dataset in plan.datasets:
        yield from stored_files(dataset, home)


def compute_reference(
    network: Network, plan: Plan, store: ImageStore, machine: Machine
) -> Reference:
    stack = pytorch_stack(network, plan, store, machine)
    image = store.ensure([stack])[stack.name]
    job = reference_job(network, stack, machine)
    with store.runtime.progress.task(f"Computing the float64 reference of {_title(network)}"):
        outcome = run_job(
            store.runtime, image, Worker.shipped(), job, timeout_s=plan.study.timing.timeout_s
        )
    if "reference" not in outcome.answer:
        raise outcome.output.failure(
            f"cannot compute the reference of {_title(network)}: {outcome.answer['reason']}",
            store.runtime.home.log(f"reference-{network.name}"),
        )
    reference = Reference(network.fingerprint(), **outcome.answer["reference"])
    if not all(math.isfinite(sample["loss"]) for sample in reference.samples if "loss" in sample):
        raise DlmarksError(f"the loss of {network.name} is not finite, even in float64")
    return reference


def _title(network: Network) -> str:
    length = f" at {network.tokens} tokens" if network.is_resized else ""
    return network.name + length + (" for serving" if network.serves else "")


def _options(network: Network) -> str:
    length = f" --sequence {network.tokens}" if network.is_resized else ""
    return length + (" --step prefill" if network.serves else "")


def reference_job(network: Network, stack: Stack, machine: Machine) -> NetworkJob:
    case = Case(cpu_device(machine), stack, network, 1, precision="fp64")
    return network_job("reference", case, BRIEF, machine.cpu)


def pytorch_stack(network: Network, plan: Plan, store: ImageStore, machine: Machine) -> Stack:
    python = plan.request.python
    at_hand = installed_stacks(python) if python else plan.stacks
    if found := next((s for s in at_hand if s.framework == "pytorch" and not s.retired), None):
        return found
    if python:
        raise DlmarksError(
            f"{_title(network)} has no reference yet, and computing one needs PyTorch",
            fix=f"install PyTorch for {python}, or run `dlmarks reference --network "
            f"{network.path}{_options(network)}` once",
        )
    stack = choose_stack("pytorch", cpu_device(machine), store.is_built)
    assert isinstance(stack, Stack)
    return stack
