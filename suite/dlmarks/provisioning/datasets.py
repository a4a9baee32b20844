"""Getting data sets into DLMARKS_HOME, unpacked and checked, so that cases can run offline."""

import gzip
import json
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from dlmarks.catalog.dataset import DataFile, Dataset
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, staged, write_atomically
from dlmarks.home import Home, require_space
from dlmarks.images.packages import FetchError, download, open_session
from dlmarks.planning.plan import Plan
from dlmarks.progress import Progress

# Written last. It has the checksums of the files that the recipe knows only by their archive's.
_SEAL = "checksums.json"
_DOWNLOADS = 2
# Enough for torchvision's DIR/FashionMNIST/raw, and little enough to search on any file system.
_DEPTHS = ("", "*/", "*/*/")
_GZIP_MAGIC = b"\x1f\x8b"
_BROKEN = (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError)


class _DamagedError(Exception):
    """Its text completes "the file ..."."""


def folder_of(dataset: Dataset, home: Home) -> Path:
    return home.root / "datasets" / f"{dataset.name}-{dataset.fingerprint()[:12]}"


def stored_files(dataset: Dataset, home: Home) -> list[Path]:
    return [folder_of(dataset, home) / name for name in (*(f.name for f in dataset.files), _SEAL)]


def is_whole(dataset: Dataset, home: Home) -> bool:
    return not _lacking(dataset, folder_of(dataset, home))


def seems_whole(dataset: Dataset, home: Home) -> bool:
    """Without reading it."""
    return all(path.exists() for path in stored_files(dataset, home))


def download_size(dataset: Dataset, copy: str | None) -> int:
    """Nothing, if a folder has files of the right names to take it from."""
    places = list(map(Path, filter(None, [copy, *dataset.installed])))

    def is_at_hand(file: DataFile) -> bool:
        return any(path.is_file() for place in places for path in _named_like(file, place))

    if all(map(is_at_hand, dataset.files)) or (dataset.archive and is_at_hand(dataset.archive)):
        return 0
    packed = dataset.archive.bytes if dataset.archive else dataset.gzipped_bytes
    return packed or sum(file.bytes for file in dataset.files)


def _named_like(file: DataFile, place: Path) -> Iterator[Path]:
    patterns = (depth + file.name + end for depth in _DEPTHS for end in ("", ".gz"))
    return (path for pattern in patterns for path in sorted(place.glob(pattern)))


def ensure_datasets(plan: Plan, home: Home, progress: Progress, *, lenient: bool = False) -> None:
    """With `lenient`, one that cannot be had is left to fail its own cases, if there are others."""
    lost: dict[str, DlmarksError] = {}
    for dataset in plan.datasets:
        try:
            ensure_dataset(dataset, home, progress, plan.request.data)
        except DlmarksError as error:
            lost[dataset.name] = error
            needs = (subject.dataset for subject in plan.subjects)
            if not lenient or all(need and need.name in lost for need in needs):
                raise
            progress.notice(f"Warning: {error}")


def ensure_dataset(dataset: Dataset, home: Home, progress: Progress, copy: str | None) -> None:
    """`copy` is a folder that may hold it already."""
    if is_whole(dataset, home):
        return
    with home.exclusive(f"dataset-{dataset.name}", progress):
        folder = home.folder("datasets", folder_of(dataset, home).name)
        lacking = _lacking(dataset, folder)
        for path in (path for file in lacking if (path := folder / file.name).exists()):
            progress.notice(f"{path} is damaged, so it is fetched again.")
            path.unlink()
        fix = "set DLMARKS_HOME to a folder on a larger disk"
        require_space(folder, 2 * sum(file.bytes for file in lacking), dataset.name, fix)
        store = _Store(dataset, folder, {file.name: file for file in lacking}, progress)
        for place in map(Path, filter(None, [copy, *dataset.installed])):
            store.take_from(place)
        if store.wanted and copy:
            progress.notice(f"{copy} has no whole {', '.join(store.wanted)} of {dataset.name}.")
        store.fetch(home)
        sums = {file.name: file_sha256(folder / file.name) for file in dataset.files}
        write_atomically(folder / _SEAL, json.dumps(sums, indent=1))
        title = dataset.title or dataset.name
        progress.notice(f"  {title} is from {dataset.source}. Licence: {dataset.licence}.")


def _lacking(dataset: Dataset, folder: Path) -> list[DataFile]:
    sealed: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        sealed = dict(json.loads((folder / _SEAL).read_bytes()))
    lacking = [
        file
        for file in dataset.files
        if not (folder / file.name).is_file()
        or file_sha256(folder / file.name) != (file.sha256 or sealed.get(file.name))
    ]
    return lacking or ([] if sealed else [dataset.files[-1]])


@dataclass(frozen=True)
class _Store:
    dataset: Dataset
    folder: Path
    # By their names. Each leaves once it is stored.
    wanted: dict[str, DataFile]
    progress: Progress

    def take_from(self, place: Path) -> None:
        """A site's copy is only read. MNIST's files and Fashion-MNIST's have the same names."""
        refusals = []
        for path in self._candidates(place):
            try:
                self._unpack(path)
            except _DamagedError as error:
                refusals.append(f"{path} {error}, so it is not used for {self.dataset.name}.")
            except PermissionError as error:
                refusals.append(f"{path} cannot be read: {error.strerror}.")
        for refusal in refusals if self.wanted else ():
            self.progress.notice(refusal)

    def _candidates(self, place: Path) -> Iterator[Path]:
        """The archive comes first, since it may have the only checksum."""
        archive = self.dataset.archive
        for file in [*filter(None, [archive]), *self.wanted.values()]:
            found = _named_like(file, place)
            while self.wanted if file is archive else file.name in self.wanted:
                if not (path := next(found, None)):
                    break
                if path.is_file():
                    yield path

    def fetch(self, home: Home) -> None:
        dataset = self.dataset
        names = [name + ".gz" * dataset.gzipped for name in self.wanted]
        for name in [dataset.archive.name] if dataset.archive and names else names:
            fix = (
                "run `dlmarks build` with this study on a node that has internet, or name a "
                f"folder that holds {name} with --data"
            )
            if not dataset.url:
                raise DlmarksError(
                    f"the data set {dataset.name} has no `url` to fetch it from",
                    fix=f"name a folder that holds {name} with --data",
                )
            for attempt in range(1, _DOWNLOADS + 1):
                try:
                    self._fetch_once(f"{dataset.url.rstrip('/')}/{name}", name, home, fix)
                    break
                except _DamagedError as error:
                    if attempt == _DOWNLOADS:
                        seen = f"the downloaded {name} of {dataset.name} {error}"
                        raise FetchError(seen, fix=fix) from None
                    self.progress.notice(f"The downloaded {name} {error}, so it is fetched again.")

    def _fetch_once(self, url: str, name: str, home: Home, fix: str) -> None:
        size = self.dataset.archive.bytes if self.dataset.archive else 0
        with (
            self.progress.task(f"Fetching {name} of {self.dataset.name}", size) as task,
            home.scratch() as scratch,
            open_session() as session,
        ):
            try:
                download(url, scratch / name, session, task, fix)
            except FetchError:
                if (scratch / name).exists():
                    raise _DamagedError("was cut short") from None
                raise
            self._unpack(scratch / name)

    def _unpack(self, path: Path) -> None:
        archive = self.dataset.archive
        try:
            if archive and path.name.startswith(archive.name):
                _require_match(path, archive)
                self._unpack_archive(path)
                return
            file = self.wanted.get(path.name) or self.wanted[path.stem]
            with path.open("rb") as stream:
                # A browser may have unpacked it and kept its name.
                is_packed = path.suffix == ".gz" and stream.read(2) == _GZIP_MAGIC
            with gzip.open(path) if is_packed else path.open("rb") as content:
                self._store(file, content)
        except _BROKEN as error:
            raise _DamagedError(f"cannot be unpacked ({error})") from None
        if not file.sha256:
            self.progress.notice(
                f"{path} is checked by its size alone; only its archive has a sum."
            )

    def _unpack_archive(self, path: Path) -> None:
        """Members are only read, so that no name in it decides where anything is written."""
        with tarfile.open(path, "r|*") as archive:
            for member in (member for member in archive if member.isfile()):
                file = self.wanted.get(PurePosixPath(member.name).name)
                if file and (content := archive.extractfile(member)):
                    self._store(file, content)
        if self.wanted:
            raise _DamagedError(f"holds no {next(iter(self.wanted))}")

    def _store(self, file: DataFile, content: IO[bytes] | gzip.GzipFile) -> None:
        with staged(self.folder / file.name) as draft:
            with draft.open("wb") as target:
                while target.tell() <= file.bytes and (chunk := content.read(1 << 20)):
                    target.write(chunk)
            _require_match(draft, file)
            draft.chmod(0o444)
        del self.wanted[file.name]


def _require_match(path: Path, file: DataFile) -> None:
    if (size := path.stat().st_size) < file.bytes:
        raise _DamagedError(f"has only {size:,} of its {file.bytes:,} bytes")
    if size > file.bytes:
        raise _DamagedError(f"has more than its {file.bytes:,} bytes")
    if file.sha256 and file_sha256(path) != file.sha256:
        raise _DamagedError("does not match its sha256")
