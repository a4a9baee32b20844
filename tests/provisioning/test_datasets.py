"""Data sets from a server on loopback and from a site's copy, whole and damaged."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import small_data
from dlmarks.catalog.dataset import load_dataset
from dlmarks.catalog.lookup import locate, shipped
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.datasets import ensure_dataset, ensure_datasets, folder_of, is_whole
from dlmarks.provisioning.reference_maker import cached_inputs
from dlmarks.worker.adapter import CaseError
from dlmarks.worker.data.formats import read_dataset
from small_data import training, write_dataset, write_study
from support import machine

FILES = {
    "idx": small_data.idx_files(),
    "cifar-binary": small_data.cifar_files(),
    "text": small_data.text_files(),
}
each_format = pytest.mark.parametrize("kind", FILES)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def server(folder):
    """Serves `folder`. Each of its `faults` spoils one answer."""
    state = SimpleNamespace(asked=[], faults=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            if not (path := folder / self.path.lstrip("/")).exists():
                self.send_error(404)
                return
            data, fault = path.read_bytes(), state.faults.pop() if state.faults else None
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({"cut": data[:-9], "flipped": flipped(data), None: data}[fault])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{running.server_port}/set/"
        state.offer = lambda kind: load_dataset(write_dataset(folder, "set", kind, url=url))
        yield state
        running.shutdown()


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def stored(dataset, home, copy=None):
    ensure_dataset(dataset, home, Progress(), copy and str(copy))
    assert is_whole(dataset, home)
    return {f.name: (folder_of(dataset, home) / f.name).read_bytes() for f in dataset.files}


@each_format
def test_a_data_set_is_fetched_once_and_again_when_it_is_damaged(kind, server, home, capsys):
    dataset = server.offer(kind)
    assert stored(dataset, home) == FILES[kind]
    assert "Licence: MIT" in capsys.readouterr().err
    server.asked.clear()
    assert (stored(dataset, home), server.asked) == (FILES[kind], [])
    path = folder_of(dataset, home) / dataset.files[0].name
    assert not path.stat().st_mode & 0o222
    path.chmod(0o644)
    path.write_bytes(flipped(path.read_bytes()))
    assert not is_whole(dataset, home)
    assert (stored(dataset, home), len(server.asked)) == (FILES[kind], 1)
    assert f"{path} is damaged" in capsys.readouterr().err


@each_format
@pytest.mark.parametrize("fault", ["cut", "flipped"])
def test_a_bad_download_is_fetched_again_and_never_kept(kind, fault, server, home, capsys):
    dataset = server.offer(kind)
    server.faults += [fault] * 2
    with pytest.raises(DlmarksError, match=r"(?s)the downloaded .*--data"):
        stored(dataset, home)
    assert list(folder_of(dataset, home).iterdir()) == []
    server.faults += [fault]
    assert stored(dataset, home) == FILES[kind]
    assert "so it is fetched again" in capsys.readouterr().err


@each_format
@pytest.mark.parametrize("form", ["as served", "unpacked", "gzipped", "unpacked by a browser"])
def test_a_sites_copy_spares_the_download(kind, form, server, home, folder, tmp_path):
    dataset, copy = server.offer(kind), tmp_path / "site"
    (raw := copy / "Set/raw").mkdir(parents=True)
    for name, data in FILES[kind].items():
        path = raw / (name if form == "unpacked" else f"{name}.gz")
        path.write_bytes(gzip.compress(data) if form == "gzipped" else data)
    assert stored(dataset, home, folder if form == "as served" else copy) == FILES[kind]
    assert server.asked == []


def test_a_damaged_copy_is_named_left_alone_and_made_up_for(server, home, tmp_path, capsys):
    dataset, copy = server.offer("idx"), tmp_path / "site"
    copy.mkdir()
    for name, data in FILES["idx"].items():
        (copy / name).write_bytes(data[:-1] if name == "t10k-images" else data)
    assert stored(dataset, home, copy) == FILES["idx"]
    assert server.asked == ["/set/t10k-images.gz"]
    assert f"{copy}/t10k-images has only 2,831 of its 2,832 bytes" in capsys.readouterr().err
    assert (copy / "t10k-images").stat().st_size == 2831


def test_a_missing_file_names_the_servers_answer_and_the_way_round(server, home, folder):
    dataset = server.offer("text")
    (folder / "set/ptb.test.txt").unlink()
    with pytest.raises(DlmarksError, match=r"(?s)ptb\.test\.txt.*404.*--data"):
        stored(dataset, home)
    assert not is_whole(dataset, home)


def test_only_a_run_goes_on_without_a_data_set_and_a_bundle_gets_all_files(home, folder, capsys):
    study = write_study(folder, training("a"), training("b", "words", "text"))
    plan = make_plan(Request(str(study), ("cpu",), data=str(folder / "idx")), machine())
    with pytest.raises(DlmarksError, match="text has no `url`"):
        ensure_datasets(plan, home, Progress())
    ensure_datasets(plan, home, Progress(), lenient=True)
    assert "Warning: the data set text" in capsys.readouterr().err
    assert [is_whole(dataset, home) for dataset in plan.datasets] == [True, False]
    stored(plan.datasets[1], home, folder)
    other = Home(folder / "other")
    for path in cached_inputs(plan, home):
        (copy := other.root / path.relative_to(home.root)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())
    assert all(is_whole(dataset, other) for dataset in plan.datasets)


@each_format
def test_the_worker_reads_what_was_written(kind, server, home):
    dataset = server.offer(kind)
    stored(dataset, home)
    train, test = read_dataset(dataset.model_dump(), folder_of(dataset, home))
    if kind == "text":
        # "the" is the most frequent, and the others are in the order of their spelling.
        line = [0, 4, 0, 5, 0, 3, 0, 6, 2, 1]
        assert (train.inputs.tolist(), test.inputs.tolist()) == (64 * line, 21 * line)
        return
    images, labels = small_data.pictures(*((1, 44, 1) if kind == "idx" else (2, 44, 3)))
    assert np.array_equal(test.inputs, images.transpose(0, 2, 3, 1))
    assert (test.labels.tolist(), len(train.labels)) == (labels.tolist(), small_data.TRAIN)
    with pytest.raises(CaseError, match=r"no IDX file|not records"):
        read_dataset(dataset.model_dump() | {"sample": (1, 9, 9)}, folder_of(dataset, home))


def test_a_recipe_must_have_checksums_and_hold_its_test_set_out(folder):
    files = FILES["idx"] | {"t10k-images": FILES["idx"]["train-images"]}
    with pytest.raises(DlmarksError, match="the test samples are among those for training"):
        load_dataset(write_dataset(folder, "leaky", "idx", files))
    split = {"samples": 1, "files": [{"name": "a.txt", "bytes": 1}]}
    with pytest.raises(DlmarksError, match="give the `sha256`"):
        load_dataset(write_dataset(folder, "unchecked", "text", test=split))
    split["files"][0]["name"] = "../a.txt"
    with pytest.raises(DlmarksError, match="name"):
        load_dataset(write_dataset(folder, "escaping", "text", test=split))


def test_the_shipped_sizes_are_those_of_the_formats():
    for dataset in map(load_dataset, shipped("data set").values()):
        for split in (dataset.train, dataset.test) if dataset.sample else ():
            headers = 24 if dataset.format == "idx" else 0
            expected = headers + split.samples * (np.prod(dataset.sample) + 1)
            assert sum(file.bytes for file in split.files) == expected


@pytest.mark.system
def test_debians_fashion_mnist_is_found_and_its_splits_share_no_image(home):
    small_data.require_fashion()
    dataset = load_dataset(locate("data set", "fashion-mnist")).model_copy(update={"url": None})
    stored(dataset, home)
    train, test = read_dataset(dataset.model_dump(), folder_of(dataset, home))
    assert (set(np.bincount(train.labels)), set(np.bincount(test.labels))) == ({6000}, {1000})
    assert {image.tobytes() for image in test.inputs}.isdisjoint(
        map(np.ndarray.tobytes, train.inputs)
    )
