"""The time of an epoch on Fashion-MNIST, against a plain training script in each framework."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pairs import Row, paired

from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.kinds.accuracy.measuring import training_task
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.launching.jobs import BRIEF
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.plan import Case
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.datasets import folder_of
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.provisioning.reference_maker import ensure_references

_IN_IMAGE = Path(__file__).parent / "in_image"
# A script that learnt less than this did other work, and its time says nothing.
_LEAST_ACCURACY = 0.85


@dataclass(frozen=True)
class EpochBench:
    request: Request
    machine: Machine
    home: Home
    progress: Progress
    rounds: int

    def epoch(self) -> Iterator[Row]:
        request = replace(self.request, study="accuracy", networks=("fashion-mnist",))
        plan = make_plan(request, self.machine)
        provisioner = Provisioner(self.machine, self.home, self.progress, plan.devices[0].is_gpu)
        provision = provisioner.provide(plan)
        for case in provision.plan.cases:
            ours, theirs = self._epochs(provision, case)
            note = f"{min(ours):.2f} s and {min(theirs):.2f} s at best, with one test"
            title = f"Epoch over a plain script's, {case.stack.family.title}"
            yield Row(title, paired(ours, theirs), 0.95, 1.05, note=note)

    def _epochs(self, provision: Provision, case: Case) -> tuple[list[float], list[float]]:
        """One process alternates the two, since a process's luck is larger than 5%."""
        references = ensure_references(provision.plan, provision.store, self.machine)
        job = measuring_job(case, references["fashion-mnist"], BRIEF, self.machine.cpu)
        job |= training_task(case, 1, self.machine.cpu) | {"pairs": 2 * self.rounds}
        files = {path.name: path.read_text() for path in _IN_IMAGE.glob("*.py")}
        worker = Worker({**Worker.shipped().files, **files, "__main__.py": files["epochs.py"]})
        place = (provision.store.runtime, provision.image_of(case), worker)
        data = folder_of(case.network.dataset, self.home)
        answer = run_job(*place, job, timeout_s=3600, gpu_uuid=case.gpu_uuids, data=data).answer
        if answer["status"] != "verified":
            raise DlmarksError(f"{case.describe()}: {answer['reason']}")
        self.progress.notice(f"  {case.describe()}: {answer['seconds']}, {answer['accuracies']}")
        if min(answer["accuracies"].values()) < _LEAST_ACCURACY:
            raise DlmarksError(f"{case.describe()} learnt too little: {answer['accuracies']}")
        return answer["seconds"]["ours"], answer["seconds"]["theirs"]
