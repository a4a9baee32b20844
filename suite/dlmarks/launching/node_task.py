"""What srun starts on each node: `python -m dlmarks.launching.node_task FOLDER`."""

import fcntl
import json
import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dlmarks.catalog.lock import LayerLock
from dlmarks.catalog.stack import Stack
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.hardware.machine import Machine, detect_machine
from dlmarks.home import Home
from dlmarks.launching.nodes import EXISTING_PYTHON, ORDER_FILE, Order
from dlmarks.launching.worker_process import (
    Answer,
    Worker,
    failure_by,
    run_job,
    users_collective_settings,
)
from dlmarks.progress import Progress
from dlmarks.runtimes.native import ExistingPython
from dlmarks.runtimes.registry import open_runtime
from dlmarks.runtimes.runtime import Image, Layer

_SIOCGIFADDR = 0x8915
_POLL_S = 1


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        order = Order(**json.loads((folder / ORDER_FILE).read_bytes()))
    except OSError:
        sys.exit(f"{folder} is not on this node; set DLMARKS_HOME to a shared file system")
    node = os.environ["SLURMD_NODENAME"]
    try:
        answer = _carry_out(order, order.nodes.index(node), _when_gone(folder / ORDER_FILE))
    except DlmarksError as error:
        answer = failure_by(error)
    if folder.exists():
        write_atomically(folder / f"{node}.json", json.dumps(answer))


def _carry_out(order: Order, place: int, stop: threading.Event) -> Answer:
    home, machine = Home(Path(order.home)), detect_machine()
    runtime = (
        ExistingPython(home, Progress())
        if order.runtime == EXISTING_PYTHON
        else open_runtime(order.runtime, home, Progress())
    )
    on_gpu = order.job["device"] == "gpu"
    if on_gpu:
        runtime.check(needs_gpu=True)
    rendezvous = (_resolved(order.addresses[0]), order.port)
    outcome = run_job(
        runtime,
        _image_of(order),
        Worker(order.worker),
        order.job | {"node": place, "rendezvous": rendezvous, "cpus": _cpus(order, machine)},
        timeout_s=order.timeout_s,
        gpu_uuid=_gpus(order, machine) if on_gpu else None,
        stop=stop,
        python=order.python,
        network=_network_settings(_resolved(order.addresses[0 if place else 1]), order.port),
    )
    print(outcome.output.text(), end="", flush=True)
    return outcome.answer


def _image_of(order: Order) -> Image:
    image = Image(Stack.model_validate(order.stack), order.image, order.image_id)
    if not order.layer:
        return image
    folder, lock = order.layer
    return replace(image, layer=Layer(Path(folder), LayerLock.model_validate(lock)))


def _cpus(order: Order, machine: Machine) -> tuple[int, ...]:
    job = order.job
    if job["device"] == "gpu":
        return machine.cpu.allowed
    if machine.cpu.model != order.model or machine.cpu.max_threads < job["threads"]:
        raise DlmarksError(
            f"it has {machine.cpu.max_threads} CPUs of {machine.cpu.model}, and the case needs "
            f"{job['threads']} of {order.model}",
            fix="start dlmarks on the first of equal nodes, with the same CPUs allocated on each",
        )
    return machine.cpu.allowed[: job["threads"]]


def _gpus(order: Order, machine: Machine) -> str:
    count = order.job["ranks"] // order.job["nodes"]
    fitting = [gpu.uuid for gpu in machine.survey.gpus if gpu.model == order.model]
    if len(fitting) < count:
        raise DlmarksError(
            f"the case needs {count} of {order.model}; found {machine.survey.describe()}",
            fix=f"ask Slurm for --gres=gpu:{count} of one type",
        )
    return ",".join(fitting[:count])


def _network_settings(peer: str, port: int) -> dict[str, str]:
    """The interface that leads to another node, unless the site has chosen one."""
    interface = _interface_towards(peer, port)
    chosen = {name: interface for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if interface}
    return chosen | users_collective_settings()


def _interface_towards(address: str, port: int) -> str | None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        with suppress(OSError):
            probe.connect((address, port))  # sends nothing, but chooses the route
        own = socket.inet_aton(probe.getsockname()[0])
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                if reply[20:24] == own:
                    return name
    return None


def _resolved(name: str) -> str:
    """A container has no resolver."""
    try:
        return socket.gethostbyname(name)
    except OSError as error:
        raise DlmarksError(f"cannot find the IPv4 address of {name}", cause=str(error)) from error


def _when_gone(order: Path) -> threading.Event:
    """The driver removes the order when it gives up, and a killed srun would not tell us."""
    gone = threading.Event()

    def watch() -> None:
        while order.exists():
            gone.wait(_POLL_S)
        gone.set()

    threading.Thread(target=watch, daemon=True).start()
    return gone


if __name__ == "__main__":
    main()
