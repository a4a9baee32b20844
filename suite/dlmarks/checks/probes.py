"""Short jobs that try one thing on one device, and store nothing."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from dlmarks.catalog.graph import load_network
from dlmarks.catalog.paths import RECIPES
from dlmarks.catalog.study import Timing
from dlmarks.checks.findings import Finding
from dlmarks.dimensions import NAMES
from dlmarks.errors import DlmarksError
from dlmarks.hardware.cpu import Cpu
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.kinds.transfer.measuring import transfer_job
from dlmarks.kinds.transfer.subject import Transfer
from dlmarks.launching.jobs import BRIEF
from dlmarks.launching.plausibility import with_rates_checked
from dlmarks.launching.watched_job import run_watched
from dlmarks.launching.worker_process import Answer, Outcome, Worker, failure_by, run_job
from dlmarks.planning.devices import Device
from dlmarks.planning.plan import Case
from dlmarks.provisioning.references import find_reference
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.worker.messages import Job, MeasuringJob

PRECISION_PROBE = RECIPES / "probes" / "precision-probe.yaml"
MEMORY_PROBE = RECIPES / "probes" / "memory-probe.yaml"
TRAINING_PROBES = [RECIPES / "probes" / f"{kind}-probe.yaml" for kind in ("image", "text")]
_LOG_LINES = 30


@dataclass(frozen=True)
class Prober:
    runtime: Runtime
    image: Image
    device: Device
    cpu: Cpu
    timeout_s: float = 300
    # The UUIDs of the GPUs of the device's kind, its own first.
    gpus: tuple[str, ...] = ()

    def kernel(self) -> Answer:
        return self._run({"task": "kernel", "threads": 1, "cpus": self.cpu.allowed})

    def measure(
        self,
        network: Path,
        batch: int | None = None,
        timing: Timing = BRIEF,
        *,
        cache: Path | None = None,
        **changes: Any,
    ) -> Answer:
        """A case as a run would measure it, but for `changes` to its dimensions or its job."""
        loaded = load_network(network)
        threads = None if self.device.is_gpu else self.cpu.default_threads
        stack, size = self.image.stack, batch or loaded.batch
        settings = {name: changes[name] for name in NAMES if name in changes and name != "task"}
        case = Case(self.device, stack, loaded, size, threads=threads, **settings)
        case = replace(case, gpus=self.gpus[: case.ranks]) if case.ranks > 1 else case
        reference = find_reference(loaded, self.runtime.home)
        if not reference:
            raise DlmarksError(
                f"the reference of {loaded.name} is missing", fix="reinstall dlmarks"
            )
        job = measuring_job(case, reference, timing, self.cpu) | cast(MeasuringJob, changes)
        return with_rates_checked(self._run(job, case.gpu_uuids, cache), case)

    def transfer(self, transfer: Transfer) -> Answer:
        case = Case(self.device, self.image.stack, transfer, 1)
        job = transfer_job(case, Timing(warmup_s=0.1, step_s=0.5), self.cpu)
        return with_rates_checked(self._run(job), case)

    def _run(self, job: Job, gpus: str | None = None, cache: Path | None = None) -> Answer:
        place, gpu = (self.runtime, self.image, Worker.shipped()), gpus or self.device.uuid

        def work(stop: threading.Event) -> Outcome:
            return run_job(
                *place, job, timeout_s=self.timeout_s, gpu_uuid=gpu, stop=stop, cache=cache
            )

        try:
            outcome, _ = run_watched(work, gpu)
        except DlmarksError as error:
            return failure_by(error)
        if outcome.answer["status"] == "verified":
            return outcome.answer
        return outcome.answer | {"log": outcome.output.last_lines(_LOG_LINES)}


def finding_of_failure(topic: str, what: str, answer: Answer) -> Finding:
    fix = answer.get("fix") or "see what `nvidia-smi` and `dmesg` say, and report this text"
    return Finding(topic, "fail", f"{what}: {answer['reason']}", fix, answer.get("cause"))
