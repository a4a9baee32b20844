"""The rates that `dlmarks accept` reports, against bare loops of the same operations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pairs import Row

from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate
from dlmarks.hardware.machine import Machine
from dlmarks.health.examining.equipment import collectives_job, health_job, provide
from dlmarks.home import Home
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.ranks import gpus_like
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.results.health import Options
from dlmarks.worker.tasks.health import HealthJob

_SCRIPT = Path(__file__).parent / "in_image/bare_loads.py"
# Of one side in one pair.
_SECONDS = 1
_TARGET = 0.95


@dataclass(frozen=True)
class HealthBench:
    request: Request
    machine: Machine
    home: Home
    progress: Progress
    rounds: int

    def loads(self) -> Iterator[Row]:
        """Each process alternates the two, since a process's luck is larger than the margin."""
        request, cpu = self.request, self.machine.cpu
        options = Options(runtime=request.runtime, python=request.python, base=request.base)
        provisioner = Provisioner(self.machine, self.home, self.progress, request.gpus != ("cpu",))
        provision = provide(provisioner, options, request.gpus)
        (case,) = provision.plan.cases
        gpus = gpus_like(case.device, self.machine.survey.gpus)
        job = health_job("burn", case, cpu, _SECONDS)
        yield self._row("`burn` over a bare loop of products", provision, job, gpus[:1])
        title = "All-reduce in `accept` over a bare loop"
        if len(gpus) == 1:
            yield Row(title, None, lowest=_TARGET, note="needs two GPUs")
            return
        threads = case.threads and max(case.threads // 2, 1)
        ranks = replace(case, ranks=len(gpus) or 2, threads=threads)
        yield self._row(title, provision, collectives_job(ranks, cpu, _SECONDS, 600), gpus)

    def _row(self, title: str, provision: Provision, job: HealthJob, gpus: list[str]) -> Row:
        worker = Worker({**Worker.shipped().files, "__main__.py": _SCRIPT.read_text()})
        (image,) = provision.images.values()
        found = []
        for _ in range(2 * self.rounds):
            place = provision.store.runtime, image, worker
            answer = run_job(*place, job, timeout_s=3600, gpu_uuid=",".join(gpus) or None).answer
            if answer["status"] != "verified":
                raise DlmarksError(f"{job['load']}: {answer['reason']}")
            found.append(answer["health"])
            self.progress.notice(f"  {job['load']}: {found[-1]['ratio']:.3f}")
        ratio = Estimate.of_processes([each["ratio"] for each in found])
        return Row(title, ratio, lowest=_TARGET, note=found[-1]["note"])
