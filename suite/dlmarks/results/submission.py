"""A run that Slurm carries out: its tasks, its jobs, and a run folder for each try at a task."""

import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.results.records import FORMAT_VERSION, RETRIED, TIMED, CaseKey, Manifest, Stored
from dlmarks.results.run_folder import CaseHistory, RunFolder, read_stored

SUBMISSION = "submission.json"


class Task(Stored):
    """One network on any node, or the whole plan on one node of a fleet."""

    name: str
    subject: str | None = None
    node: str | None = None
    # As Slurm is configured.
    gpus: int | None = None


class Submission(Stored):
    format_version: int = FORMAT_VERSION
    # Made where it was submitted, so its hosts, models and thread counts are not the nodes'.
    plan: Manifest
    request: dict[str, Any]
    options: dict[str, Any]
    slurm: dict[str, Any]
    every: Literal["node", "gpu"] | None = None
    loaded: bool = False
    tasks: list[Task]
    # Where the images are, whatever the shell that resubmits has.
    home: str


class Job(Stored):
    format_version: int = FORMAT_VERSION
    id: str
    # By their positions, which are the indices of an array.
    tasks: list[int]
    is_array: bool
    # Where --clusters has sent it. Each cluster counts its jobs apart.
    cluster: str | None = None
    # How many of the run's jobs came before it.
    place: int = 0


def identity_of(key: CaseKey, unit: str | None) -> Hashable:
    """Which of its task's cases this is, on whichever node. A fleet has it once for each card."""
    return unit, key.model_copy(update={"host": ""}).id


@dataclass(frozen=True)
class Part:
    folder: RunFolder
    manifest: Manifest
    _histories: dict[str, CaseHistory] = field(default_factory=dict, compare=False)

    def history(self, key: CaseKey) -> CaseHistory:
        """Read once: a large fleet has tens of thousands of files."""
        if key.id not in self._histories:
            self._histories[key.id] = self.folder.history(key)
        return self._histories[key.id]

    def identity(self, key: CaseKey) -> Hashable:
        return identity_of(key, self.manifest.unit)

    @property
    def series(self) -> tuple[str | None, str | None]:
        """Tries at the same work share it."""
        return self.manifest.unit, self.manifest.cases[0].key.label

    def is_baseline(self, key: CaseKey) -> bool:
        return any(case.baseline for case in self.manifest.cases if case.key == key)

    def timed_processes(self, key: CaseKey) -> int:
        return sum(record.status in TIMED for record in self.history(key).latest.values())

    def is_finished(self, key: CaseKey) -> bool:
        statuses = [record.status for record in self.history(key).latest.values()]
        planned = 1 if key.traits.is_search else self.manifest.processes
        if any(status not in TIMED + RETRIED for status in statuses):
            return True
        return sum(status in TIMED for status in statuses) >= planned


@dataclass(frozen=True)
class SubmittedRun:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / SUBMISSION).is_file()

    def read(self) -> Submission:
        if not self.exists:
            raise DlmarksError(
                f"{self.path} was not made by `dlmarks submit`: it has no {SUBMISSION}"
            )
        return read_stored(self.path / SUBMISSION, Submission)

    def write(self, submission: Submission) -> None:
        write_atomically(self.path / SUBMISSION, _json(submission), replace=False)

    def add_job(self, job: Job) -> None:
        name = f"{job.id}.{job.cluster}" if job.cluster else job.id
        write_atomically(self.path / "jobs" / f"{name}.json", _json(job))

    def jobs(self) -> list[Job]:
        """Oldest first."""
        jobs = (read_stored(path, Job) for path in (self.path / "jobs").glob("[0-9]*.json"))
        return sorted(jobs, key=lambda job: (job.place, int(job.id)))

    def new_part(self, task: int) -> Path:
        """Making the folder is what claims its number, among any number of writers."""
        parent = self.path / "parts" / str(task)
        parent.mkdir(parents=True, exist_ok=True)
        number = len(list(parent.iterdir()))
        while True:
            number += 1
            try:
                (parent / str(number)).mkdir()
            except FileExistsError:
                continue
            return parent / str(number)

    def parts(self, task: int, damaged: list[str] | None = None) -> list[Part]:
        """Oldest first. One that was killed before it had a manifest holds nothing."""
        paths = (self.path / "parts" / str(task)).glob("*")
        found = []
        for path in sorted(
            (p for p in paths if re.fullmatch(r"\d+", p.name)), key=lambda p: int(p.name)
        ):
            folder = RunFolder(path)
            try:
                found += [Part(folder, folder.read_manifest())] if folder.exists else []
            except DlmarksError as error:
                (damaged if damaged is not None else []).append(error.seen)
        return found

    def mark_ended(self, task: int, complaint: str | None) -> None:
        """Says that a job came to the end of a task, which a killed one does not."""
        write_atomically(self.path / "parts" / str(task) / "ended", complaint or "")

    def clear_end(self, task: int) -> None:
        (self.path / "parts" / str(task) / "ended").unlink(missing_ok=True)

    def ending(self, task: int) -> str | None:
        """None if it has not ended; otherwise what stopped it, or nothing."""
        try:
            return (self.path / "parts" / str(task) / "ended").read_text(encoding="utf-8")
        except FileNotFoundError:
            return None


def decisive_cases(parts: list[Part]) -> list[tuple[Part, CaseKey, bool]]:
    """Each case once and whether it is finished, from the last of the parts that got furthest."""
    tries: dict[Hashable, list[tuple[Part, CaseKey, bool]]] = {}
    last_of = {part.series: part for part in parts}
    for part in parts:
        for key in (case.key for case in part.manifest.cases):
            tries.setdefault(part.identity(key), []).append((part, key, part.is_finished(key)))
    return [
        max(reversed(found), key=lambda entry: (entry[2], entry[0].timed_processes(entry[1])))
        for found in tries.values()
        # An unfinished case that the last try did not take up was one of another node's own.
        if any(is_finished or part is last_of[part.series] for part, _, is_finished in found)
    ]


def _json(value: Stored) -> str:
    return json.dumps(value.model_dump(), indent=1) + "\n"
