"""One `dlmarks test-gpu`: getting the frameworks, running the checks and keeping the record."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dlmarks import json_keys
from dlmarks.checks.doctor import heading
from dlmarks.checks.findings import Finding
from dlmarks.checks.gpu_tests import Outcome, run_gpu_tests
from dlmarks.checks.probes import Prober
from dlmarks.checks.topics import TOPICS, VERIFICATION
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.planning.devices import require_present
from dlmarks.planning.planner import make_plan
from dlmarks.planning.ranks import gpus_like
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.provisioning.reference_maker import ensure_references
from dlmarks.results.records import now

FORMAT_VERSION = 1


@dataclass
class GpuTestRun:
    machine: Machine
    home: Home
    progress: Progress
    record: Path
    heading: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The checks that the time did not suffice for, in some framework.
    out_of_time: list[str] = field(default_factory=list)
    _answers: list[dict[str, Any]] = field(default_factory=list)
    _created: str = field(default_factory=now)
    _started: float = field(default_factory=time.monotonic)

    def carry_out(self, request: Request, limit_s: float, topics: Sequence[str] = TOPICS) -> None:
        self.heading = heading(self.machine)
        if not request.gpus and not self.machine.survey.gpus:
            reason = f"found {self.machine.survey.describe()}"
            self.findings += [Finding(topic, "untested", reason) for topic in topics]
        else:
            self._test(self._provide(request), limit_s, topics)
        self._save(is_finished=True)

    def _provide(self, request: Request) -> Provision:
        plan = make_plan(replace(request, cpu_baseline=False), self.machine)
        plan.require_cases()
        if len(plan.devices) > 1:
            raise DlmarksError("test-gpu takes one --gpu")
        (device,) = plan.devices
        require_present(device, self.machine)
        self._save(is_finished=False)  # so that a folder that cannot be written shows at once
        provisioner = Provisioner(self.machine, self.home, self.progress, device.is_gpu)
        provision = provisioner.provide(plan)
        ensure_references(provision.plan, provision.store, self.machine)
        return provision

    def _test(self, provision: Provision, limit_s: float, topics: Sequence[str]) -> None:
        plan, runtime = provision.plan, provision.store.runtime
        (device,) = plan.devices
        driver = f", driver {device.driver}, {device.uuid}" if device.is_gpu else ""
        self.heading |= {
            "device": f"{device.model}{driver}",
            "runtime": f"{runtime.name}, {provision.store.engine}",
            "stacks": ", ".join(provision.images),
        }
        for skipped in plan.skipped:
            self.findings.append(
                Finding("all", "untested", f"{skipped.framework}: {skipped.reason}")
            )
        gpus = tuple(gpus_like(device, self.machine.survey.gpus))
        images = provision.images.values()
        probers = [Prober(runtime, image, device, self.machine.cpu, gpus=gpus) for image in images]
        batches: dict[Path, int] = {}
        for case in plan.cases:
            if case.graph:
                batches.setdefault(case.graph.path, case.batch)
        if VERIFICATION in topics and not batches:
            self.findings.append(Finding(VERIFICATION, "untested", "the study has no network"))
        for outcome in run_gpu_tests(probers, [*batches], limit_s, self.progress, topics, batches):
            self._add(outcome)

    def _add(self, outcome: Outcome) -> None:
        self.findings += outcome.findings
        topic = outcome.findings[0].topic
        if outcome.ran_out_of_time and topic not in self.out_of_time:
            self.out_of_time.append(topic)
        about = {"topic": topic, "framework": outcome.framework}
        self._answers += [{**about, **answer} for answer in outcome.answers]
        self._save(is_finished=False)

    def _save(self, *, is_finished: bool) -> None:
        document = {
            "format_version": FORMAT_VERSION,
            "created": self._created,
            "finished": is_finished,
            "seconds": round(time.monotonic() - self._started, 1),
            "machine": self.heading,
            "findings": list(map(json_keys.of_finding, self.findings)),
            "out_of_time": self.out_of_time,
            "answers": self._answers,
        }
        text = json.dumps(document, indent=1, default=lambda model: model.model_dump())
        write_atomically(self.record, text + "\n")
