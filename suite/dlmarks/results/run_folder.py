"""The run folder: a manifest, one immutable file per case, process and attempt, and logs."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TypeVar

import pydantic
from filelock import Timeout

from dlmarks.errors import DlmarksError
from dlmarks.files import staged, write_atomically
from dlmarks.locks import lock_on
from dlmarks.results.records import FORMAT_VERSION, CaseKey, Manifest, Record, Stored

MANIFEST = "manifest.json"
_MAX_FILE_BYTES = 100_000_000
_RECORD_NAME = re.compile(r"p(\d+)-a(\d+)\.json")

StoredT = TypeVar("StoredT", bound=Stored)


@dataclass(frozen=True)
class CaseHistory:
    # The last attempt of each process.
    latest: dict[int, Record]
    # One message for each file that could not be read.
    damaged: list[str]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def inputs(self) -> Path:
        return self.path / "inputs"

    def read_manifest(self) -> Manifest:
        if not self.exists:
            inner = sorted(self.path.glob(f"*/{MANIFEST}"))
            raise DlmarksError(
                f"{self.path} is not a run folder: it has no {MANIFEST}",
                fix=f"name a run inside it, such as {inner[-1].parent}"
                if inner
                else "name a folder that `dlmarks run` wrote, such as one under results/",
            )
        return read_stored(self.path / MANIFEST, Manifest)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise DlmarksError(f"{self.path} is a file", fix="give --out a folder")
        if (self.path / "submission.json").exists():
            raise DlmarksError(f"{self.path} is a run of Slurm's", fix="use `dlmarks resubmit`")
        if any(not entry.name.startswith(".") for entry in self.path.glob("*")):
            raise DlmarksError(
                f"{self.path} holds other files, and no run to resume",
                fix="give --out a new or empty folder",
            )

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.path / MANIFEST, _json(manifest), replace=False)

    def keep_input(self, name: str, source: Path) -> None:
        """Copies a recipe into the run, byte for byte, unless it is there already."""
        target = self.inputs / name
        if not target.exists():
            with staged(target) as draft:
                draft.write_bytes(source.read_bytes())

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = lock_on(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise DlmarksError(
                f"another dlmarks run is writing to {self.path}",
                fix="wait for it, or give --out another folder",
            ) from None
        try:
            yield
        finally:
            lock.release()

    def add(self, record: Record, log: str) -> None:
        # The record goes first: on a nearly full disk it is the one worth keeping.
        write_atomically(self.path / "cases" / f"{record.name}.json", _json(record), replace=False)
        write_atomically(self.log_path(record), log)

    def log_path(self, record: Record) -> Path:
        return self.path / "logs" / f"{record.name}.log"

    def next_attempt(self, key: CaseKey, process: int) -> int:
        attempts = [attempt for number, attempt, _ in self._files(key) if number == process]
        return max(attempts, default=0) + 1

    def history(self, key: CaseKey) -> CaseHistory:
        history = CaseHistory({}, [])
        for process, _, path in self._files(key):
            try:
                record = read_stored(path, Record)
                if record.key != key or record.process != process:
                    raise DlmarksError(f"{path} belongs to another case or process")
                history.latest[process] = record
            except DlmarksError as error:
                history.damaged.append(error.seen)
        return history

    def _files(self, key: CaseKey) -> list[tuple[int, int, Path]]:
        paths = (self.path / "cases" / key.id).glob("*.json")
        named = ((_RECORD_NAME.fullmatch(path.name), path) for path in paths)
        return sorted((int(name[1]), int(name[2]), path) for name, path in named if name)


def _json(value: Stored) -> str:
    return json.dumps(value.model_dump(), indent=1) + "\n"


def read_stored(path: Path, model: type[StoredT]) -> StoredT:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES} bytes")
        data = json.loads(path.read_bytes())
        version = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        if version > FORMAT_VERSION:
            raise DlmarksError(
                f"{path} has format version {version}; this dlmarks reads up to {FORMAT_VERSION}",
                fix="upgrade dlmarks",
            )
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise DlmarksError(f"{path} is damaged: {where} {first['msg']}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise DlmarksError(f"{path} is damaged: {error}") from error


def require_writable(folder: Path) -> None:
    """Before the images are built, not an hour later."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if (nearest != folder and not nearest.is_dir()) or not os.access(nearest, os.W_OK):
        raise DlmarksError(f"cannot write to {folder}", fix="give --out another folder")


def new_result_folder(subject: str) -> Path:
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{subject}"
    for number in count(1):
        path = Path("results", name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path
