"""A published table's credit and notes. Its cells are in the CSV file of the same name."""

from pathlib import Path

from dlmarks.catalog.yaml_file import Name, Schema, YamlFile


class PublishedTable(Schema):
    name: Name
    credit: str
    generation: str
    models: dict[str, str]
    notes: tuple[str, ...] = ()


def load_published(path: Path) -> PublishedTable:
    return YamlFile.read(path).parse(PublishedTable, name=path.stem)
