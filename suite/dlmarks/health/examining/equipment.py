"""The images that the loads run in, and the jobs that they are given."""

from collections.abc import Sequence
from dataclasses import replace

from dlmarks.catalog.lookup import find_network
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import at_least
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.machine import Machine
from dlmarks.launching.jobs import BRIEF, framework_job
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.results.health import Options
from dlmarks.worker.tasks.health import CollectivesJob, HealthJob

FRAMEWORK = "pytorch"
# The network of the training check, and its batch.
_ON_GPUS, _ON_A_CPU = ("resnet-50", 16), ("cifar10", 32)
_STEP = "forward-backward-update"
# What tensor cores are fastest in, from the first compute capability that has it.
_BURN_PRECISIONS = (("8.0", "bf16"), ("7.0", "fp16"))
# They have Turing's capability, but no tensor cores.
_WITHOUT_TENSOR_CORES = ("gtx16", "t400", "t600", "t1000")


def request_for(options: Options, gpus: Sequence[str], driver: str | None = None) -> Request:
    """Its plan has one case for each kind of device: that of the training check."""
    network, batch = _ON_A_CPU if list(gpus) == [CPU] else _ON_GPUS
    return Request(
        gpus=tuple(gpus),
        driver=driver,
        runtime=options.runtime,
        python=options.python,
        base=options.base,
        frameworks=(FRAMEWORK,),
        stacks=(options.stack,) if options.stack else (),
        networks=(network,),
        batches=(batch,),
        sweeps={"step": (_STEP,)},
        cpu_baseline=False,
    )


def training_case(device: Device, stack: Stack) -> Case:
    """As that plan has it for a GPU."""
    network, batch = _ON_GPUS
    return Case(device, stack, find_network(network), batch, step=_STEP)


def is_able(stack: Stack) -> bool:
    return stack.framework == FRAMEWORK and at_least(stack.version, "2")


def checked_plan(request: Request, machine: Machine) -> Plan:
    plan = make_plan(request, machine)
    plan.require_cases()
    for stack in plan.stacks:
        if not is_able(stack):
            raise DlmarksError(
                f"the loads need PyTorch 2, and {stack.name} is not that",
                fix="leave out --stack and --python, or use --passive",
            )
    return plan


def provide(provisioner: Provisioner, options: Options, gpus: Sequence[str]) -> Provision:
    return provisioner.provide(checked_plan(request_for(options, gpus), provisioner.machine))


def health_job(load: str, case: Case, cpu: Cpu, seconds: float) -> HealthJob:
    if load == "burn":
        case = replace(case, precision=_burn_precision(case))
    return {**framework_job("health", case, BRIEF, cpu), "load": load, "seconds": seconds}


def _burn_precision(case: Case) -> str:
    capability, name = case.device.capability, case.device.name.replace("-", "")
    if not capability or name.removeprefix("quadro").startswith(_WITHOUT_TENSOR_CORES):
        return "fp32"
    return next((kind for first, kind in _BURN_PRECISIONS if at_least(capability, first)), "fp32")


def collectives_job(case: Case, cpu: Cpu, seconds: float, patience_s: float) -> CollectivesJob:
    # Two ranks are a pair already, and those of two nodes are judged node by node.
    rounds = ring_rounds(case.ranks) if case.ranks > 2 and case.nodes == 1 else []
    return {
        **health_job("collectives", case, cpu, seconds),
        "rounds": [[sorted(pair) for pair in pairs] for pairs in rounds],
        "patience_s": patience_s,
    }


def ring_rounds(count: int) -> list[list[tuple[int, int]]]:
    """Each is paired with both its neighbours, so only a bad one has no good pair.

    No round has anyone twice.
    """
    rounds = [[(n, n + 1) for n in range(first, count - 1, 2)] for first in (0, 1)]
    if count > 2 and count % 2:
        rounds.append([])
    if count > 2:
        rounds[-1].append((0, count - 1))
    return [pairs for pairs in rounds if pairs]
