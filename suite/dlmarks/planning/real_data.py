"""What the kinds that feed a network with real data share in planning."""

from collections.abc import Iterator
from dataclasses import replace

from dlmarks.planning.cases import CaseMaker
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.planning.stack_choice import Choice, Skipped
from dlmarks.planning.subjects import Sweep


def fed_cases(maker: CaseMaker, device: Device, choice: Choice, sweep: Sweep) -> Iterator[Case]:
    """One network at each of its batches and settings. A loader always feeds from the host."""
    request, stacks = maker.request, []
    for stack in maker.stacks_for_study(choice):
        obstacles = {
            "real data needs fixed settings; give --precision, not --tuned": request.tuned,
            "real data is fed to one rank only": max(request.ranks, default=request.nodes) > 1,
            f"{stack.name} is retired, and has no input pipeline": stack.retired,
        }
        if reason := next((text for text, holds in obstacles.items() if holds), None):
            maker.skipped[Skipped(stack.framework, device.name, reason)] = None
        else:
            stacks.append(stack)
    for threads in maker.threads(device)[: None if request.threads else 1]:
        for batch in sweep.batches:
            for case in maker.variants(device, stacks, sweep, batch, threads):
                if case.feed == maker.first_feed:
                    yield replace(case, feed="host", training_steps=None, curve=None)
