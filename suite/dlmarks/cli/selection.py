"""The options that select cases, shared by most commands."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from dlmarks.dimensions import SWEPT

if TYPE_CHECKING:
    from dlmarks.hardware.machine import Machine
    from dlmarks.planning.plan import Plan
    from dlmarks.planning.request import Request
    from dlmarks.progress import Progress

Handler = Callable[..., Any]
_POSITIVE = click.IntRange(min=1)

# Each is named after its field of the request, or after its dimension.
_OPTIONS = (
    click.Option(
        ["--study", "study"],
        metavar="NAME|FILE",
        default="deepmarks",
        help="The set of cases; see `dlmarks list studies`.",
        show_default=True,
    ),
    click.Option(
        ["--gpu", "gpus"],
        metavar="NAME|cpu",
        multiple=True,
        help="The device, such as p100, 'RTX A6000' or sm_86; by default it is detected. *",
    ),
    click.Option(
        ["--driver", "driver"],
        metavar="VERSION",
        help="The NVIDIA driver to choose stacks for, where the GPU is absent.",
    ),
    click.Option(
        ["--runtime", "runtime"],
        metavar="NAME",
        default="auto",
        help="docker, apptainer, singularity, podman or native; by default the first that works.",
    ),
    click.Option(
        ["--python", "python"],
        metavar="PATH",
        help="Use this Python and its frameworks, with no image; or with --image, a path in that.",
    ),
    click.Option(
        ["--base", "base"],
        metavar="IMAGE",
        envvar="DLMARKS_BASE",
        show_envvar=True,
        help="A registry image, a root file system as .tar, or `bootstrap`.",
    ),
    click.Option(
        ["--framework", "frameworks"],
        metavar="NAME",
        multiple=True,
        help="pytorch, tensorflow, jax, caffe, theano, cntk or mxnet; or with a version, as in "
        "tensorflow=1. *",
    ),
    click.Option(
        ["--stack", "stacks"],
        metavar="NAME|FILE",
        multiple=True,
        help="One exact stack; see `dlmarks list`. *",
    ),
    click.Option(
        ["--image", "images"],
        metavar="TAG|FILE.sif",
        multiple=True,
        help="An image of your own, with whichever frameworks it holds. *",
    ),
    click.Option(
        ["--pip", "pip"],
        metavar="REQUIREMENT|FILE",
        multiple=True,
        help="A package to add on top of each stack, such as einops; or a requirements file. *",
    ),
    click.Option(
        ["--cuda", "cuda"],
        metavar="VERSION",
        multiple=True,
        help="Stacks with this CUDA, such as 12 or 12.6; several are swept. *",
    ),
    click.Option(
        ["--cudnn", "cudnn"],
        metavar="VERSION",
        multiple=True,
        help="Stacks with this cuDNN, such as 9.10; several are swept. *",
    ),
    click.Option(
        ["--common-with", "common_with"],
        metavar="GPU[@DRIVER]",
        multiple=True,
        help="Only stacks that this other GPU can run too. *",
    ),
    click.Option(
        ["--network", "networks"],
        metavar="NAME|FILE",
        multiple=True,
        help="A network, in place of the study's; or one of its scripts or copies. A model is "
        "FILE.py:FUNCTION, or a name after torchvision:, timm:, hf: or keras:. *",
    ),
    click.Option(
        ["--trust-remote-code", "trust_remote_code"],
        is_flag=True,
        help="Let an hf: model run the Python files that come with it.",
    ),
    click.Option(
        ["--batch", "batches"],
        metavar="N",
        type=_POSITIVE,
        multiple=True,
        help="A batch size, in place of the study's. *",
    ),
    *(
        click.Option(
            [f"--{each.name}", each.name],
            metavar="NAME" if each.choices else "N",
            type=None if each.choices else _POSITIVE,
            multiple=True,
            help=f"{each.help} *",
        )
        for each in SWEPT
    ),
    click.Option(
        ["--tuned", "tuned"],
        is_flag=True,
        help="Try precisions, modes and layouts, and time each case's fastest verified ones.",
    ),
    click.Option(
        ["--largest-batch/--no-largest-batch", "largest_batch"],
        default=None,
        help="Also search for the largest batch that fits; by default as the study says.",
    ),
    click.Option(
        ["--ignore-memory", "checks_memory"],
        is_flag=True,
        flag_value=False,
        default=True,
        help="Also try a language model's cases that are estimated not to fit.",
    ),
    click.Option(
        ["--sustain", "sustain_s"],
        metavar="SECONDS",
        type=click.FloatRange(min=1, max=1e6),
        help="Time each case for this long, and show its burst and its steady rate.",
    ),
    click.Option(
        ["--data", "data"],
        metavar="DIR",
        help="A copy of the study's data sets, packed or unpacked, to use in place of a download.",
    ),
    click.Option(
        ["--image-folder", "image_folder"],
        metavar="DIR",
        help="Feed each network from your own images, in a folder for each class.",
    ),
    click.Option(
        ["--workers", "workers"],
        metavar="N",
        type=click.IntRange(min=0),
        multiple=True,
        help="Workers that load real data; with --image-folder, by default a sweep. *",
    ),
    click.Option(
        ["--label", "label"],
        metavar="TEXT",
        help="Names this set-up, so that a report can set it beside another.",
    ),
    click.Option(
        ["--threads", "threads"],
        metavar="N",
        type=_POSITIVE,
        multiple=True,
        help="Threads for CPU cases; by default one for each usable core. *",
    ),
    click.Option(
        ["--ranks", "ranks"],
        metavar="N",
        type=_POSITIVE,
        multiple=True,
        help="Split each batch over this many GPUs, or parts of the CPU. *",
    ),
    click.Option(
        ["--scaling", "scaling"],
        metavar="NAME",
        default="strong",
        help="strong, the default: the ranks share the batch. weak: each rank has all of it.",
    ),
    click.Option(
        ["--nodes", "nodes"],
        metavar="N",
        type=_POSITIVE,
        default=1,
        help="Spread PyTorch's ranks over this many nodes of a Slurm allocation.",
    ),
    click.Option(
        ["--repeats", "repeats"],
        metavar="N",
        type=_POSITIVE,
        help="Exactly this many fresh processes for each case, unless --target or --budget "
        "adds more.",
    ),
    click.Option(
        ["--target", "target_percent"],
        metavar="PERCENT",
        type=click.FloatRange(min=0, min_open=True, max=100),
        help="After 3 processes, add those that bring each interval to this; by default 2.",
    ),
    click.Option(
        ["--budget", "budget_minutes"],
        metavar="MINUTES",
        type=click.FloatRange(min=0, min_open=True, max=1e6),
        help="Add no process beyond this measuring time; by default 45 s for each case.",
    ),
    click.Option(
        ["--quick", "quick"],
        is_flag=True,
        help="A small batch in one process, to check that all works.",
    ),
    click.Option(
        ["--cpu-baseline/--no-cpu-baseline", "cpu_baseline"],
        default=True,
        help="After a GPU, time the CPU for speedups; on by default.",
    ),
)


def selecting_command(name: str, **settings: Any) -> Callable[[Handler], click.Command]:
    """Like click.command. The handler gets the options above as one `request`."""

    def decorate(handler: Handler) -> click.Command:
        @functools.wraps(handler)
        def with_request(**options: Any) -> Any:
            from dlmarks.planning.request import Request

            fields = {str(option.name): options.pop(str(option.name)) for option in _OPTIONS}
            sweeps = {each.name: fields.pop(each.name) for each in SWEPT}
            return handler(Request(**fields, sweeps=sweeps), **options)

        epilog = "Options marked * can be given more than once."
        command: click.Command = click.command(
            name, params=list(_OPTIONS), epilog=epilog, **settings
        )(with_request)
        return command

    return decorate


def surveyed(request: "Request", progress: "Progress") -> "Request":
    """With what any images of the user's own hold."""
    if not request.images:  # the engines are slow to import
        return request
    from dlmarks.home import Home
    from dlmarks.provisioning.own_images import with_images_surveyed

    return with_images_surveyed(request, Home.from_environment(), progress)


def plan_here(request: "Request", progress: "Progress", *, timed: bool) -> "tuple[Plan, Machine]":
    """Plans for this machine, and says what was assumed or left out."""
    from dlmarks.hardware.machine import detect_machine
    from dlmarks.hardware.vendor import GARBLED_FIX
    from dlmarks.planning.planner import make_plan

    request, machine = surveyed(request, progress), detect_machine()
    for warning in machine.survey.warnings:
        progress.notice(f"Warning: {warning}. To mend it, {GARBLED_FIX}.")
    plan = make_plan(request, machine)
    if not request.gpus and not machine.survey.gpus:
        advice = "\nA quick run is planned; for the full-size one, use --gpu cpu (GPU=cpu)."
        said = advice if timed and not request.quick else ""
        progress.notice(f"Found {machine.survey.describe()}, so the CPU is used.{said}")
    for caution in plan.cautions:
        progress.notice(f"Warning: {caution}")
    return plan, machine


def announce_assumptions(plan: "Plan", progress: "Progress") -> None:
    for device in plan.devices:
        if device.driver_is_assumed:
            why = "The version is unknown" if device.uuid else f"No {device.name} is visible here"
            progress.notice(
                f"{why}, so driver {device.driver} is assumed. "
                "Name the node's own with --driver (DRIVER=)."
            )
    for skipped in plan.skipped if plan.cases else ():
        progress.notice(f"Skipping {skipped.framework} on {skipped.device}: {skipped.reason}")
