"""The one file that the notebook leaves: a run and the records beside it, with names taken out."""

import json
import re
import socket
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlmarks.errors import DlmarksError
from dlmarks.files import staged
from dlmarks.results.records import CaseKey
from dlmarks.results.run_folder import MANIFEST, RunFolder

RUN = "run"
# The page is left out, since it is large and any report can be made again.
_PACKED = (".json", ".log", ".txt", ".yaml", ".lock")
_MOST_UNPACKED_BYTES = 200_000_000
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Each is optional wherever it is stored.
_DROPPED = {"user", "gpu_serial", "other_process_names", "display_processes", "SLURM_JOB_ID"}
# The same facts, as commands print them.
_DROPPED_TEXT = re.compile(
    r"^(?:user|SLURM_JOB_ID): .*\n|(other\s+process(?:es)?|a\s+display)\s+\([^)]*\)", re.MULTILINE
)
# Only in these is a word taken for the host's name: a host may be called `gpu` or `cpu`.
_NAMING_THE_HOST = {"host", "log", "reason", "seen", "cause", "fix"}


def pack_evidence(folder: str | Path, target: str | Path) -> None:
    """Packs whatever is there: a run that failed or never began is evidence too."""
    folder = Path(folder)
    disguise = _Disguise(RunFolder(folder / RUN))
    paths = [path for path in folder.rglob("*") if path.suffix in _PACKED and path.is_file()]
    with staged(Path(target)) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in sorted(paths):
            name = disguise.case_ids(str(path.relative_to(folder)))
            packed.writestr(name, disguise.file(path))


@contextmanager
def unpacked_run(archive: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(archive) as packed:
                if f"{RUN}/{MANIFEST}" not in packed.namelist():
                    raise DlmarksError(
                        f"{archive} holds no run: it has no {RUN}/{MANIFEST}",
                        fix="unpack it; if the notebook made it, output.txt says what happened",
                    )
                records = [e for e in packed.infolist() if e.filename.endswith((".json", ".yaml"))]
                if sum(entry.file_size for entry in records) > _MOST_UNPACKED_BYTES:
                    raise DlmarksError(f"{archive} is too large to be the notebook's file")
                packed.extractall(folder, records)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise DlmarksError(f"{archive} is damaged: {error}") from error
        yield Path(folder, RUN)


class _Disguise:
    """The stand-ins are random, so that two people's files are never taken for one machine's."""

    def __init__(self, run: RunFolder) -> None:
        self._salt = uuid.uuid4()
        self._host = f"host-{self._salt.hex[:6]}"
        manifest = run.read_manifest() if run.exists else None
        own = socket.gethostname()
        hosts = [own, own.partition(".")[0], *([manifest.host.name] if manifest else [])]
        either = "|".join(map(re.escape, sorted(hosts, key=len, reverse=True)))
        self._hosts = re.compile(rf"(?<![\w-])({either})(?![\w-])")
        self._home = re.compile(rf"(?<![\w/]){re.escape(str(Path.home()))}(?![\w-])")
        # A case's id is a hash of its host's name, among other things.
        keys: list[CaseKey] = [case.key for case in manifest.cases] if manifest else []
        self._ids = {key.id: key.model_copy(update={"host": self._host}).id for key in keys}

    def file(self, path: Path) -> str:
        text = path.read_text(encoding="utf-8", errors="replace")
        if path.suffix == ".json":
            return json.dumps(self._value("", json.loads(text)), indent=1) + "\n"
        is_output = path.suffix in (".log", ".txt")
        return self._text(_DROPPED_TEXT.sub(r"\1", text), is_output)

    def case_ids(self, text: str) -> str:
        for old, new in self._ids.items():
            text = text.replace(old, new)
        return text

    def _value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            kept = {k: self._value(k, v) for k, v in value.items() if k not in _DROPPED}
            return kept | {"name": self._host} if key == "host" else kept
        if isinstance(value, list):
            return [self._value(key, item) for item in value]
        return self._text(value, key in _NAMING_THE_HOST) if isinstance(value, str) else value

    def _text(self, text: str, may_name_host: bool) -> str:
        text = _UUID.sub(lambda found: str(uuid.uuid5(self._salt, found[0])), self.case_ids(text))
        text = self._home.sub("~", text)
        return self._hosts.sub(self._host, text) if may_name_host else text
