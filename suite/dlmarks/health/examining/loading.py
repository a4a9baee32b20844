"""Getting the images for a node's devices, and loading the node or a pair of nodes with them."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import is_slice
from dlmarks.health.examining import answers, inventory
from dlmarks.health.examining.equipment import collectives_job, provide
from dlmarks.health.examining.loads import START_S, KeepLog, Loads
from dlmarks.health.examining.schedule import put_under_load, seconds_for
from dlmarks.launching.nodes import run_on_nodes
from dlmarks.launching.worker_process import Outcome, Worker, failure_by
from dlmarks.planning.devices import short_name
from dlmarks.planning.plan import Case
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.results.health import NODE, FleetTask, NodeRecord, Options, PairRecord
from dlmarks.results.records import now


@dataclass(frozen=True)
class Loader:
    provisioner: Provisioner
    options: Options
    keep_log: KeepLog

    def __call__(self, record: NodeRecord) -> Iterator[NodeRecord]:
        machine = self.provisioner.machine
        names = {gpu.model: short_name(gpu) for gpu in machine.survey.gpus}
        wanted = {d.model: names[d.model] if d.is_gpu else CPU for d in record.devices}
        provision = self._provide(list(wanted) if record.on_gpus else [CPU])
        cases = {model: _case_of(provision, name) for model, name in wanted.items()}
        setups = {model: (c, provision.images[c.stack.name]) for model, c in cases.items()}
        devices = [
            d.model_copy(update={"stack": cases[d.model].stack.name}) for d in record.devices
        ]
        runtime = provision.store.runtime
        record = record.model_copy(update={"devices": devices, "runtime": runtime.name})
        loads = Loads(record.host, machine.cpu, runtime, setups, self.keep_log)
        yield record
        yield from put_under_load(record, loads, self.options)

    def leniently(self, record: NodeRecord) -> Iterator[NodeRecord]:
        """In a fleet, a node that cannot start an image still has counters worth reading."""
        try:
            for record in self(record):  # noqa: B020
                yield record
        except DlmarksError as error:
            yield record.model_copy(update={"obstacle": " ".join(str(error).split())})

    def pair(self, task: FleetTask) -> PairRecord:
        """In a job that has both nodes. All their GPUs take part, and so all their ports."""
        count = 1
        try:
            if self.options.gpu == CPU:
                provision = self._provide([CPU])
            else:
                gpus = inventory.chosen_gpus(self.options, self.provisioner.machine)
                if not gpus or is_slice(gpus[0].uuid):
                    raise DlmarksError(f"{self.provisioner.machine.host} has no whole GPU")
                count = sum(gpu.model == gpus[0].model for gpu in gpus)
                provision = self._provide([gpus[0].model])
            outcome = self._between_nodes(provision, count)
        except DlmarksError as error:
            outcome = Outcome(failure_by(error))
        answer = outcome.answer
        if log := self.keep_log("+".join(task.nodes), outcome.output.text()):
            answer["log"] = log
        first, second = answer.get("hosts", task.nodes)
        places = [(host, NODE) for host in (first, second) for _ in range(count)]
        found = answers.collectives_of(answer, places)
        return PairRecord(hosts=(task.nodes[0], task.nodes[1]), finished=now(), collectives=found)

    def _between_nodes(self, provision: Provision, count: int) -> Outcome:
        (planned,), options = provision.plan.cases, self.options
        case = replace(planned, ranks=2 * count, nodes=2, threads=planned.threads and 1)
        seconds = seconds_for(options)["collectives"]
        job = collectives_job(case, self.provisioner.machine.cpu, seconds, options.patience_s)
        place = provision.store.runtime, provision.images[case.stack.name], Worker.shipped()
        limit_s = seconds + options.patience_s + START_S
        return run_on_nodes(*place, job, case, limit_s, threading.Event())

    def _provide(self, gpus: list[str]) -> Provision:
        return provide(replace(self.provisioner, needs_gpu=gpus != [CPU]), self.options, gpus)


def _case_of(provision: Provision, name: str) -> Case:
    for case in provision.plan.cases:
        if case.device.name == name:
            return case
    reasons = "; ".join(skipped.reason for skipped in provision.plan.skipped)
    raise DlmarksError(f"no stack of PyTorch serves the {name}", cause=reasons)
