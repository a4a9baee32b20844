"""Making a shared file. What could name a machine or a person is left out, not searched for."""

import getpass
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from dlmarks.catalog.lookup import find_network, shipped
from dlmarks.catalog.model import ZOOS
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256
from dlmarks.progress import count_of
from dlmarks.report.cells.cell import Cell, Source, Workload
from dlmarks.report.sources.shared import SharedRun, shared_id
from dlmarks.results.records import FORMAT_VERSION

# Of a cell's environment, these and the versions of the loaded libraries are kept.
_KEPT_FACTS = ("CPU", "usable cores", "visible GPUs", "engine", "Python", "layout", "seed")
_KEPT_HASHES = ("lock hash", "worker hash", "script hash", "model hash")
_PATH = re.compile(r"(?<![\w./-])(~\w*|\.{0,2})/\S.*")
_UUID = re.compile(r"((GPU|MIG)-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HIDDEN = "hidden"


class Sharing:
    def __init__(self, source: Source) -> None:
        if not source.manifest:
            raise DlmarksError(
                f"{source.name} is not a run, so there is nothing verified to share",
                fix="give a run folder, such as one under results/",
            )
        if not source.cells:
            raise DlmarksError(f"{source.name} has no result yet")
        self._source, self._manifest = source, source.manifest
        self._private = _private_words(source)
        self._stand_ins: dict[str, str] = {}

    @property
    def kept_names(self) -> list[str]:
        """Names that the user chose, as the file has them."""
        return list(self._stand_ins.values())

    @property
    def has_altered_names(self) -> bool:
        return any(name != stand_in for name, stand_in in self._stand_ins.items())

    def shared_run(self) -> SharedRun:
        source = self._source
        networks = dict.fromkeys(cell.workload.network for cell in source.cells)
        return SharedRun(
            dlmarks_shared=True,
            format_version=FORMAT_VERSION,
            dlmarks_version=self._manifest.dlmarks_version,
            date=self._manifest.created[:10],
            titles={self._network(name): self._title(name) for name in networks},
            warnings=list(self._warnings()),
            cells=list(map(self._cell, source.cells)),
        )

    def _warnings(self) -> Iterator[str]:
        source = self._source
        if source.not_run:
            yield f"{count_of(len(source.not_run), 'case')} of its run had not been run."
        if unfinished := sum(cell.is_unfinished for cell in source.cells):
            yield f"{count_of(unfinished, 'cell')} had fewer processes than were planned."
        if source.warnings:
            number = count_of(len(source.warnings), "warning")
            yield f"Its run had {number}, whose words are left out as they may name the machine."

    def _cell(self, cell: Cell) -> Cell:
        at, stack, data = cell.setting, cell.software.stack, cell.real_data
        is_known_stack = not stack or stack in shipped("stack")
        blas = cell.readings.blas
        # Without a training, it is the path of the user's own folder.
        dataset = data.dataset if cell.learnings else None
        if dataset and dataset not in shipped("data set"):
            dataset = self._chosen(dataset)
        return replace(
            cell,
            setting=replace(
                at,
                host=self._alias("host", at.host),
                pool=self._alias("hosts", at.pool),
                card=self._alias("card", at.card),
                label=at.label and self._chosen(at.label),
                source="",
            ),
            software=replace(cell.software, stack=stack if is_known_stack else self._chosen(stack)),
            workload=Workload(self._network(cell.workload.network), cell.workload.batch),
            # A search's table shows what stopped it, which stands before the colon.
            reason=(cell.reason or "").partition(":")[0]
            if at.traits.is_search and cell.ms
            else None,
            log=None,
            rerun=None,
            cause=None,
            fix=None,
            run=shared_id(self._manifest.id),
            environment=self._environment(cell),
            flag_reason=None if "shared" in cell.flags else cell.flag_reason,
            metrics=tuple(
                replace(m, name=self._chosen(m.name), unit=m.unit and self._plain(m.unit))
                if at.traits.is_users_own
                else m
                for m in cell.metrics
            ),
            readings=replace(cell.readings, blas=blas and self._plain(blas)),
            real_data=replace(data, dataset=dataset, unreadable_names=None),
            learnings=tuple(
                each.model_copy(update={"dataset": dataset}) for each in cell.learnings
            ),
        )

    def _environment(self, cell: Cell) -> dict[str, str]:
        kept = {
            name: value if name == "CPU" else self._plain(value)
            for name, value in cell.environment.items()
            if name in (*_KEPT_FACTS, *_KEPT_HASHES) or name.startswith("loaded ")
        }
        return kept | ({"image": "the user's own"} if "image" in cell.environment else {})

    def _alias(self, kind: str, name: str | None) -> str | None:
        """Salted with the run's id, which the file lacks, so that no name can be guessed."""
        return name and f"{kind}-{json_sha256([self._manifest.id, name])[:6]}"

    def _network(self, name: str) -> str:
        return name if self._is_public(name) else self._chosen(name)

    def _title(self, name: str) -> str:
        title = self._source.titles[name]
        public = find_network(name).title if name in shipped("network") else name
        return title if title == public and self._is_public(name) else self._plain(title)

    def _is_public(self, name: str) -> bool:
        zoo, colon, _ = name.partition(":")
        made_by_dlmarks = (
            cell.setting.traits.needs_gpu and cell.workload.network == name
            for cell in self._source.cells
        )
        is_of_zoo = bool(colon) and zoo in ZOOS and zoo != "hf"
        return name in shipped("network") or is_of_zoo or any(made_by_dlmarks)

    def _chosen(self, name: str | None) -> str:
        """Two names stay two, even if they differ only in what is hidden."""
        name = name or ""
        if name not in self._stand_ins:
            plain = self._plain(name)
            is_taken = plain in self._stand_ins.values()
            self._stand_ins[name] = f"{len(self._stand_ins) + 1}-{plain}" if is_taken else plain
        return self._stand_ins[name]

    def _plain(self, text: str) -> str:
        return self._private.sub(_HIDDEN, _UUID.sub(_HIDDEN, _PATH.sub(_HIDDEN, text)))


def _private_words(source: Source) -> re.Pattern[str]:
    """For the names that a user chose, which a table cannot do without."""
    hosts = {socket.gethostname(), *(cell.setting.host or "" for cell in source.cells)}
    words = {*hosts, *(host.partition(".")[0] for host in hosts)}
    # In a container, the user may have no name.
    with suppress(KeyError, OSError):
        words.add(getpass.getuser())
    for cell in source.cells:
        words |= {cell.setting.card or "", cell.environment.get("GPU serial", "")}
        words.update(cell.environment.get("nodes", "").split(", "))
    either = "|".join(map(re.escape, sorted(words - {""}, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W_])({either})(?![^\W_])", re.IGNORECASE)
