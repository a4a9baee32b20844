"""Small data sets in the real ones' formats, which a tiny network learns in a few steps."""

import gzip
import hashlib
import io
import struct
import tarfile
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from support import unavailable

FASHION = Path("/usr/share/datasets/fashion-mnist")
TRAIN, TEST, CLASSES, WORDS = 256, 44, 4, 7
NETWORKS = {
    "grey": {
        "input": [1, 8, 8],
        "batch": 16,
        "training": {"optimiser": {"type": "adam", "rate": 0.01}},
        "layers": [
            {"type": "conv", "channels": 4, "kernel": 3, "activation": "relu"},
            {"type": "flatten"},
            {"type": "dense", "units": CLASSES},
        ],
    },
    "colour": {
        "input": [3, 6, 6],
        "batch": 16,
        "training": {"optimiser": {"type": "momentum", "rate": 0.02}},
        "layers": [
            {"type": "conv", "channels": 4, "kernel": 3, "activation": "tanh"},
            {"type": "flatten"},
            {"type": "dense", "units": CLASSES},
        ],
    },
    "words": {
        "input": [2],
        "batch": 4,
        "training": {"optimiser": {"type": "adam", "rate": 0.03}, "token_loss": "sum"},
        "layers": [
            {"type": "embedding", "vocabulary": WORDS, "units": 8},
            {"type": "lstm", "units": 16, "carry_state": True},
            {"type": "dense", "units": WORDS},
        ],
    },
}


def require_fashion():
    if not FASHION.is_dir():
        unavailable("Debian's dataset-fashion-mnist is not installed")


def pictures(seed, count, channels):
    """Noise, with stripes whose width and direction tell the class."""
    random = np.random.RandomState(seed)
    labels = random.randint(0, CLASSES, count).astype(np.uint8)
    rows, columns = np.indices((8, 8))
    stripes = np.array([rows % 2, columns % 2, rows // 2 % 2, columns // 2 % 2])
    noise = random.randint(0, 100, (count, channels, 8, 8))
    return (noise + 150 * stripes[labels][:, None]).astype(np.uint8), labels


def idx_files(shuffled_labels=False):
    files = {}
    for seed, (name, count) in enumerate({"train": TRAIN, "t10k": TEST}.items()):
        images, labels = pictures(seed, count, 1)
        if shuffled_labels and name == "train":
            labels = np.random.RandomState(9).permutation(labels)
        files[f"{name}-images"] = struct.pack(">4i", 2051, count, 8, 8) + images.tobytes()
        files[f"{name}-labels"] = struct.pack(">2i", 2049, count) + labels.tobytes()
    return files


def cifar_files():
    sizes = {"data_batch_1.bin": TRAIN // 2, "data_batch_2.bin": TRAIN // 2, "test_batch.bin": TEST}
    drawn = {name: pictures(seed, n, 3) for seed, (name, n) in enumerate(sizes.items())}
    return {
        name: np.column_stack([labels, images.reshape(len(labels), -1)]).tobytes()
        for name, (images, labels) in drawn.items()
    }


def text_files():
    """Only a state that is carried from one batch to the next tells which "the" this is."""
    line = b" the cat the dog the bird the fish <unk> \n"
    return {"ptb.train.txt": 64 * line, "ptb.test.txt": 21 * line.replace(b"<unk>", b"newt")}


def packed(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def described(name, data):
    return {"name": name, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def write_dataset(folder, name, kind, files=None, **more):
    """Writes NAME.yaml, and in the folder NAME what its makers would serve."""
    files = files or {"idx": idx_files, "cifar-binary": cifar_files, "text": text_files}[kind]()
    listed = [described(*file) for file in files.items()]
    recipe = {"source": "The tests", "licence": "MIT", "format": kind, "classes": CLASSES}
    served, counts, first_test = files, (TRAIN, TEST), -1
    if kind == "idx":
        served = {f"{file}.gz": gzip.compress(data) for file, data in files.items()}
        recipe, first_test = recipe | {"sample": [1, 8, 8], "gzipped": True}, 2
    elif kind == "cifar-binary":
        served = {"small.tar.gz": packed(files)}
        recipe |= {"sample": [3, 8, 8], "archive": described(*next(iter(served.items())))}
        listed = [{"name": file["name"], "bytes": file["bytes"]} for file in listed]
    else:
        recipe["classes"], counts = WORDS, (640, 210)
    recipe["train"] = {"samples": counts[0], "files": listed[:first_test]}
    recipe["test"] = {"samples": counts[1], "files": listed[first_test:]}
    (folder / name).mkdir(parents=True, exist_ok=True)
    for file, data in served.items():
        (folder / name / file).write_bytes(data)
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe | more))
    return folder / f"{name}.yaml"


def training(name, network="grey", dataset="idx", **more):
    target = {"perplexity": 1.2} if network == "words" else {"accuracy": 0.9}
    files = {"network": f"{network}.yaml", "dataset": f"{dataset}.yaml"}
    return {"name": name, **files, "target": target, "epochs": 2, **more}


def write_study(folder, *trainings, **more):
    """With every small network and data set beside it. Give its folder to --data."""
    for name, kind in (("idx", "idx"), ("cifar", "cifar-binary"), ("text", "text")):
        write_dataset(folder, name, kind)
    write_dataset(folder, "shuffled", "idx", idx_files(shuffled_labels=True))
    for name, network in NETWORKS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(network))
    timing = {"processes": 1, "warmup_s": 0, "step_s": 0.01}
    study = {"trainings": list(trainings), "timing": timing, **more}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yaml"


UNREADABLE = ["dögs/=cut <b>.jpg", "dögs/empty.png", "dögs/gone.jpg", "dögs/old/text.JPG"]


def write_photos(folder):
    """40 readable images of several kinds, 4 unreadable ones, and what else such folders hold."""
    random = np.random.RandomState(0)
    kinds = [("RGB", "jpg"), ("L", "JPEG"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "jpg")]
    for name in ("cats", "dögs/old", ".ipynb_checkpoints"):
        (folder / name).mkdir(parents=True)
    for number in range(40):
        (mode, suffix), name = kinds[number % 5], ("cats", "dögs")[number % 2]
        pixels = random.randint(0, 256, (20 + number, 40, 3)).astype(np.uint8)
        Image.fromarray(pixels).convert(mode).save(folder / name / f"{number}.{suffix}")
    (folder / UNREADABLE[0]).write_bytes((folder / "cats/0.jpg").read_bytes()[:700])
    (folder / UNREADABLE[1]).touch()
    (folder / UNREADABLE[2]).symlink_to("moved.jpg")
    for name in (UNREADABLE[3], "cats/notes.txt", "cats/._0.jpg", ".ipynb_checkpoints/0.jpg"):
        (folder / name).write_text("no image")
    return folder
