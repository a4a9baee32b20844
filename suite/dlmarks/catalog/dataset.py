"""The data set file: where the data comes from, and how to know that it is whole."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from dlmarks.catalog.yaml_file import Count, Name, Schema, YamlFile
from dlmarks.files import json_sha256


class DataFile(Schema):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=120)]
    bytes: Count
    # A file may lack one only where its archive has one.
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None


class Split(Schema):
    samples: Count
    # Unpacked. In the format idx, the images and then the labels.
    files: Annotated[tuple[DataFile, ...], Field(min_length=1)]


class Dataset(Schema):
    name: Name
    title: str | None = None
    source: str
    licence: str
    format: Literal["idx", "cifar-binary", "text"]
    # An image's channels, height and width.
    sample: tuple[Count, Count, Count] | None = None
    # Of a text, the size of its vocabulary.
    classes: Count
    # The folder that serves the archive, or else each file.
    url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    # Whether each file is served as NAME.gz.
    gzipped: bool = False
    # Roughly, and of all those files together. It serves only to estimate a download.
    gzipped_bytes: Count | None = None
    archive: DataFile | None = None
    # Folders in which a system's own package puts it.
    installed: tuple[str, ...] = ()
    train: Split
    test: Split

    @property
    def files(self) -> tuple[DataFile, ...]:
        return (*self.train.files, *self.test.files)

    @property
    def is_text(self) -> bool:
        return self.format == "text"

    def fingerprint(self) -> str:
        """Of its contents, wherever they come from."""
        keys = {"format", "sample", "classes", "archive", "train", "test"}
        return json_sha256(self.model_dump(include=keys))

    @model_validator(mode="after")
    def _can_be_checked_and_read(self) -> "Dataset":
        if not all(file.sha256 for file in ([self.archive] if self.archive else self.files)):
            raise ValueError("give the `sha256` of the `archive`, or with none of every file")
        if len({file.name for file in self.files}) < len(self.files):
            raise ValueError("two files have the same name")
        if self.test.files[0].sha256 in {file.sha256 for file in self.train.files} - {None}:
            raise ValueError("the test samples are among those for training")
        if self.is_text == bool(self.sample):
            raise ValueError("images need the shape of a `sample`, and a text has none")
        if self.format == "idx" and not len(self.train.files) == len(self.test.files) == 2:
            raise ValueError("in the format idx, list the file of images and then that of labels")
        return self


def load_dataset(path: Path) -> Dataset:
    return YamlFile.read(path).parse(Dataset, name=path.stem)
