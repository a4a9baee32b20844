"""Putting each load on a node's devices, while their sensors are read."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from dlmarks.catalog.study import Timing
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.hardware.host_health import free_memory
from dlmarks.health.examining import answers
from dlmarks.health.examining.equipment import collectives_job, health_job
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.launching.gpu_watch import INTERVAL_S, Watch, watching
from dlmarks.launching.watched_job import failure_by_loss
from dlmarks.launching.worker_process import Answer, Outcome, Worker, failure_by, run_job
from dlmarks.planning.plan import Case
from dlmarks.provisioning.references import find_reference
from dlmarks.results.health import Collectives, Device, Links
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.worker.messages import FrameworkJob
from dlmarks.worker.tasks.health import LinksJob, MemoryJob

# Beyond a load's own time: for a framework to load from a cold disk, and cuDNN to tune itself.
START_S = 900
# A burn of hours is read less often, so that its readings stay small.
_MOST_READINGS = 5000
# The rest of the host's memory is left to the system.
_SHARE_OF_HOST = 0.5
# How much memory one thread takes through all the patterns in a second, and the least to test.
_BYTES_A_SECOND, _LEAST_BYTES = 80e6, 256 << 20

# From a log's name and text to where it was kept.
KeepLog = Callable[[str, str], str | None]


class _AnyOf(threading.Event):
    def __init__(self, *events: threading.Event) -> None:
        super().__init__()
        self._events = events

    def is_set(self) -> bool:
        return any(event.is_set() for event in self._events)


@dataclass(frozen=True)
class Loads:
    host: str
    cpu: Cpu
    runtime: Runtime
    # By the device's model.
    setups: Mapping[str, tuple[Case, Image]]
    keep_log: KeepLog
    start_s: float = START_S
    worker: Worker = field(default_factory=Worker.shipped)
    stop: threading.Event = field(default_factory=threading.Event)

    def on_each(
        self,
        load: Callable[[Device, int, float], Device],
        devices: Sequence[Device],
        seconds: float,
    ) -> list[Device]:
        """All at once, and each in a process of its own, which can fail alone."""
        with ThreadPoolExecutor(len(devices)) as pool:
            try:
                return list(pool.map(lambda device: load(device, len(devices), seconds), devices))
            except BaseException:
                self.stop.set()
                raise

    def burn(self, device: Device, among: int, seconds: float) -> Device:
        job = health_job("burn", self._case(device), self.cpu, seconds)
        answer, (watch,) = self._run("burn", self._placed(job, device, among), [device], seconds)
        return _after(device, answer, watch, burn=answers.burn_of(answer, watch))

    def wake_link(self, device: Device, among: int, seconds: float) -> Device:
        """A burn that serves only to show the link under load."""
        return self.burn(device, among, seconds).model_copy(update={"burn": None})

    def memory(self, device: Device, among: int, seconds: float) -> Device:
        room = _SHARE_OF_HOST * free_memory() / among
        if not device.is_gpu:
            room = min(room, max(_BYTES_A_SECOND * len(device.cores) * seconds, _LEAST_BYTES))
        plain = health_job("memory", self._case(device), self.cpu, seconds)
        job: MemoryJob = {**plain, "host_bytes": int(room)}
        answer, (watch,) = self._run("memory", self._placed(job, device, among), [device], seconds)
        return _after(device, answer, watch, memory_test=answers.memory_of(answer))

    def training(self, device: Device, among: int, seconds: float) -> Device:
        case = self._case(device)
        assert case.graph
        reference = find_reference(case.graph, self.runtime.home)
        assert reference, "the network is a shipped one"
        timing = Timing(warmup_s=seconds / 3, step_s=seconds).model_copy(update={"forward_s": 0})
        job = self._placed(measuring_job(case, reference, timing, self.cpu), device, among)
        answer, (watch,) = self._run("training", job, [device], seconds)
        found = answers.training_of(answer, case.network.name, case.batch)
        return _after(device, answer, watch, training=found)

    def links(self, group: Sequence[Device], seconds: float) -> tuple[Links, list[Device]]:
        plain = health_job("links", self._case(group[0]), self.cpu, seconds)
        job: LinksJob = {**plain, "gpus": len(group)}
        answer, watches = self._run("links", job, group, seconds)
        devices = [_after(d, answer, watch) for d, watch in zip(group, watches, strict=True)]
        return answers.links_of(answer, [device.name for device in group]), devices

    def collectives(
        self, group: Sequence[Device], seconds: float, patience_s: float
    ) -> Collectives:
        case = replace(self._case(group[0]), ranks=len(group))
        job = collectives_job(case, self.cpu, seconds, patience_s)
        if cores := [core for device in group for core in device.cores]:
            job["threads"], job["cpus"] = len(cores), cores
        answer, _ = self._run("collectives", job, group, seconds + patience_s)
        return answers.collectives_of(answer, [(self.host, device.name) for device in group])

    def _case(self, device: Device) -> Case:
        return self.setups[device.model][0]

    def _placed(self, job: FrameworkJob, device: Device, among: int) -> FrameworkJob:
        threads = len(device.cores) or max(self.cpu.default_threads // among, 1)
        return {**job, "threads": threads, "cpus": device.cores or self.cpu.allowed}

    def _run(
        self, name: str, job: FrameworkJob, devices: Sequence[Device], seconds: float
    ) -> tuple[Answer, list[Watch]]:
        interval_s = max(INTERVAL_S, seconds / _MOST_READINGS)
        with ExitStack() as stack:
            watches = [stack.enter_context(watching(d.uuid, interval_s)) for d in devices]
            lost = _AnyOf(*(watch.lost for watch in watches))
            try:
                outcome = run_job(
                    self.runtime,
                    self.setups[devices[0].model][1],
                    self.worker,
                    job,
                    timeout_s=seconds + self.start_s,
                    gpu_uuid=",".join(device.uuid for device in devices if device.uuid) or None,
                    stop=_AnyOf(self.stop, lost),
                )
            except DlmarksError as error:
                outcome = Outcome(failure_by(error))
        answer = outcome.answer
        if lost.is_set() and answer["status"] != "verified":
            answer |= failure_by_loss(f"while {answer.get('phase', 'starting')}")
        if text := outcome.output.text():
            log = self.keep_log(f"{self.host}-{devices[0].name}-{name}", text)
            answer |= {"log": log} if log else {}
        return answer, watches


def _after(device: Device, answer: Answer, watch: Watch, **found: Any) -> Device:
    link = answers.link_under_load(answer, watch, device.under_load)
    is_lost = device.is_lost or watch.lost.is_set()
    return device.model_copy(update=found | {"under_load": link, "is_lost": is_lost})
