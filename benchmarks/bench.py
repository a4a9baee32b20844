"""`make bench`: how fast dlmarks' steps are, and what the harness around them costs."""

import sys
from functools import partial
from pathlib import Path

import click
from build_times import builds
from command_costs import CommandBench
from epoch_ratios import EpochBench
from health_rates import HealthBench
from language_peers import LanguageBench
from step_ratios import StepBench
from tabulate import tabulate

from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import detect_machine
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress

PARTS = (
    "commands",
    "builds",
    "by-hand",
    "zoo",
    "runtimes",
    "tuned",
    "fastest",
    "language",
    "full-size",
    "quick",
    "memory",
    "accept",
    "epoch",
)


@click.command()
@click.option("--gpu", help="The device, such as h100 or cpu; by default it is detected.")
@click.option("--runtime", default="auto", help="By default the first that works.")
@click.option("--python", help="An existing environment, which needs torchvision too.")
@click.option("--base", envvar="DLMARKS_BASE", help="As for dlmarks.")
@click.option("--rounds", type=click.IntRange(min=2), default=3, help="More narrow the intervals.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for the full-size run.")
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(
    gpu: str | None,
    runtime: str,
    python: str | None,
    base: str | None,
    rounds: int,
    keep: Path | None,
    parts: list[str],
) -> None:
    """Measures the PARTS named, or all, and prints one table. Keep the machine idle meanwhile."""
    if keep and keep.exists():
        raise DlmarksError(f"{keep} exists, and a resumed run would say nothing of its cost")
    machine = detect_machine()
    (device,) = make_plan(Request(gpus=(gpu,) if gpu else (), cpu_baseline=False), machine).devices
    chosen = {"runtime": runtime, "python": python, "base": base}
    request = Request(gpus=(device.name,), cpu_baseline=False, **chosen)
    select = [
        f"--{name}={value}" for name, value in {"gpu": device.name, **chosen}.items() if value
    ]
    steps = StepBench(request, machine, Home.from_environment(), Progress(), rounds)
    commands = CommandBench(select, device.is_gpu, rounds, keep)
    rows = []
    measures = {
        "commands": commands.commands,
        "builds": partial(builds, steps.home, base, rounds),
        "by-hand": steps.by_hand,
        "zoo": steps.zoo,
        "runtimes": steps.runtimes,
        "tuned": steps.tuned,
        "fastest": steps.fastest,
        "language": LanguageBench(request, machine, steps.home, steps.progress, rounds).peers,
        "full-size": commands.full_size,
        "quick": commands.quick,
        "memory": commands.memory,
        "accept": HealthBench(request, machine, steps.home, steps.progress, rounds).loads,
        "epoch": EpochBench(request, machine, steps.home, steps.progress, rounds).epoch,
    }
    for part in parts or PARTS:
        for row in measures[part]():
            rows.append(row.cells())
            click.echo(" | ".join(rows[-1]), err=True)
    click.echo(f"{device.model}, {machine.cpu.default_threads} threads\n")
    headers = ["Measure", "Target", "Found", "95% interval", "Verdict", "Note"]
    click.echo(tabulate(rows, headers, "pipe", disable_numparse=True))


if __name__ == "__main__":
    try:
        main()
    except DlmarksError as error:
        sys.exit(f"bench: {error}")
