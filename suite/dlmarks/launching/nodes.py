"""One job on several nodes of the Slurm allocation that this process is in."""

import json
import os
import random
import re
import shutil
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Final

from dlmarks.errors import DlmarksError
from dlmarks.launching.worker_process import (
    Answer,
    Outcome,
    Worker,
    read_answer,
    verdict_on_silence,
)
from dlmarks.planning.plan import Case
from dlmarks.processes import Command, Output, run_captured
from dlmarks.program import isolated_command
from dlmarks.runtimes.native import ExistingPython
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.worker.messages import FrameworkJob

ORDER_FILE = "order.json"
EXISTING_PYTHON = "python"
# Once one node has ended, the others have this long to say why before srun ends them.
_WAIT_S = 15
_QUERY_TIMEOUT_S = 60
# Below those that Linux hands out by itself.
_PORTS = range(20000, 30000)
_TIMED_PARTS: Final = ("step", "forward", "local_step")


@dataclass(frozen=True)
class Order:
    """All that a node needs to start its ranks."""

    home: str
    runtime: str
    stack: dict[str, Any]
    image: str
    # It names the copy that a node unpacks where it may not mount a SIF.
    image_id: str | None
    python: str
    # The folder and the lock of its added packages.
    layer: tuple[str, dict[str, Any]] | None
    worker: dict[str, str]
    job: FrameworkJob
    # The CPU or GPU that every node must have.
    model: str | None
    nodes: list[str]
    addresses: list[str]
    port: int
    timeout_s: float


def require_allocation(nodes: int) -> None:
    allocated = int(os.environ.get("SLURM_JOB_NUM_NODES", 0))
    if allocated < nodes or not shutil.which("srun"):
        seen = f"this one has {allocated}" if 0 < allocated < nodes else "this is not one"
        raise DlmarksError(
            f"--nodes {nodes} needs a Slurm allocation of {nodes} nodes, and {seen}",
            fix=f"use `dlmarks submit`, or run this in a script for `sbatch --nodes={nodes}`",
        )


def run_on_nodes(
    runtime: Runtime,
    image: Image,
    worker: Worker,
    job: FrameworkJob,
    case: Case,
    timeout_s: float,
    stop: threading.Event,
) -> Outcome:
    require_allocation(case.nodes)
    nodes = _scontrol("hostnames").split()[: case.nodes]
    layer = image.layer
    order = Order(
        home=str(runtime.home.root),
        runtime=EXISTING_PYTHON if isinstance(runtime, ExistingPython) else runtime.name,
        stack=image.stack.model_dump(mode="json"),
        image=image.reference,
        image_id=image.id,
        python=runtime.python(image),
        layer=(str(layer.folder), layer.lock.model_dump(mode="json")) if layer else None,
        worker=dict(worker.files),
        job=job,
        model=case.device.model,
        nodes=nodes,
        addresses=[_address_of(node) for node in nodes[:2]],
        port=random.choice(_PORTS),
        timeout_s=timeout_s,
    )
    output = Output()
    with runtime.home.scratch() as scratch:
        (scratch / ORDER_FILE).write_text(json.dumps(asdict(order)), encoding="utf-8")
        ending = run_captured(_srun(nodes, scratch), output, timeout_s, stop)
        answers = {node: read_answer(scratch / f"{node}.json") for node in nodes}
    answer = _combined(answers) or verdict_on_silence(ending, "running", timeout_s, output, "srun")
    if by_rank := {r: own for a in answers.values() for r, own in a.get("by_rank", {}).items()}:
        answer["by_rank"] = by_rank
    return Outcome(answer | {"hosts": nodes}, output)


def _srun(nodes: list[str], folder: Path) -> Command:
    options = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"]
    # The task gets all that the job has on its node, and pins its ranks itself.
    options += [f"--nodelist={','.join(nodes)}", "--whole", "--overlap", "--cpu-bind=none"]
    options += ["--mpi=none", "--export=ALL", "--label", "--kill-on-bad-exit=0"]
    task = [*isolated_command("dlmarks.launching.node_task"), str(folder)]
    # A job that was submitted from another has the memory options of both, which srun refuses.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_MEM_PER_")}
    return Command(["srun", *options, f"--wait={_WAIT_S}", *task], environment)


def _combined(answers: dict[str, Answer]) -> Answer | None:
    """The first node's answer, or the failure that brought on the others."""
    failed = {
        node: answer
        for node, answer in answers.items()
        if answer.get("status") in ("failed", "out-of-memory", "timeout")
    }
    if failed:
        node = min(failed, key=lambda node: bool(failed[node].get("lost_a_peer")))
        return failed[node] | {"reason": f"on {node}: {failed[node]['reason']}"}
    if not all(answers.values()):
        return None
    first, *_ = answers.values()
    for name in _TIMED_PARTS:
        # The ranks wait for each other, so the busiest node slows them all.
        loads = [a[name].get("other_load") for a in answers.values() if name in a]
        if name in first:
            first[name]["other_load"] = max(
                filter(None, loads), key=lambda load: load["cpu_s"], default=None
            )
    confirmed = ",".join(filter(None, (a.get("confirmed_uuid") for a in answers.values())))
    return first | {"confirmed_uuid": confirmed or None}


def _address_of(node: str) -> str:
    """Slurm's name for a node need not be one that the network knows."""
    found = re.search(r"\bNodeAddr=(\S+)", _scontrol("node", node))
    return found[1] if found else node


def _scontrol(*subject: str) -> str:
    output = Output()
    if not run_captured(Command(["scontrol", "show", *subject]), output, _QUERY_TIMEOUT_S).ok:
        raise DlmarksError(f"`scontrol show {subject[0]}` failed", cause=output.last_lines())
    return output.text()
