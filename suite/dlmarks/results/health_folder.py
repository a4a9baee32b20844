"""The folder of one `dlmarks accept`: its order, and a file for each node and pair of nodes."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.results.health import FleetTask, NodeRecord, Order, PairRecord
from dlmarks.results.records import Stored
from dlmarks.results.run_folder import read_stored

ORDER = "acceptance.json"


@dataclass(frozen=True)
class HealthRun:
    """All that is known of one run."""

    name: str
    order: Order
    nodes: list[NodeRecord]
    pairs: list[PairRecord] = field(default_factory=list)
    # The tasks of a fleet that have left nothing, and why.
    silent: list[tuple[FleetTask, str]] = field(default_factory=list)


@dataclass(frozen=True)
class HealthFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / ORDER).is_file()

    def read_order(self) -> Order:
        if not self.exists:
            raise DlmarksError(f"{self.path} was not made by `dlmarks accept`: it has no {ORDER}")
        return read_stored(self.path / ORDER, Order)

    def write_order(self, order: Order) -> None:
        write_atomically(self.path / ORDER, _json(order), replace=False)

    def write(self, record: NodeRecord | PairRecord) -> None:
        hosts = (record.host,) if isinstance(record, NodeRecord) else record.hosts
        write_atomically(self._file_of(hosts), _json(record))

    def keep_log(self, name: str, text: str) -> str:
        """Returns its path within the folder."""
        path = Path("logs", f"{quote(name, safe='+')}.log")
        write_atomically(self.path / path, text)
        return str(path)

    def mark_silent(self, task: FleetTask, reason: str) -> None:
        write_atomically(self._file_of(task.nodes).with_suffix(".txt"), reason)

    def why_silent(self, task: FleetTask) -> str:
        note = self._file_of(task.nodes).with_suffix(".txt")
        if note.is_file():
            return note.read_text(encoding="utf-8", errors="replace")
        return "its job has left no result"

    def is_done(self, task: FleetTask) -> bool:
        """A task that could not start its loads is worth another try."""
        path = self._file_of(task.nodes)
        try:
            if len(task.nodes) > 1:
                return read_stored(path, PairRecord).collectives.status != "unrun"
            record = read_stored(path, NodeRecord)
        except DlmarksError:
            return False
        return bool(record.finished and not record.obstacle)

    def read(self) -> HealthRun:
        run = HealthRun(str(self.path), self.read_order(), [])
        if not run.order.tasks:
            paths = sorted(self.path.glob("nodes/*.json"))
            run.nodes.extend(read_stored(path, NodeRecord) for path in paths)
            if not run.nodes:
                raise DlmarksError(f"{self.path} holds no readings")
        for task in run.order.tasks:
            path = self._file_of(task.nodes)
            try:
                if not path.exists():
                    run.silent.append((task, self.why_silent(task)))
                elif len(task.nodes) > 1:
                    run.pairs.append(read_stored(path, PairRecord))
                else:
                    run.nodes.append(read_stored(path, NodeRecord))
            except DlmarksError as damage:
                run.silent.append((task, damage.seen))
        return run

    def _file_of(self, hosts: tuple[str, ...]) -> Path:
        name = "+".join(quote(host, safe="") for host in hosts)
        return self.path / ("pairs" if hosts[1:] else "nodes") / f"{name}.json"


def _json(value: Stored) -> str:
    return value.model_dump_json() + "\n"
