"""The GPU catalogue."""

import re

from dlmarks.catalog.versions import Version
from dlmarks.catalog.yaml_file import Name, Schema


class Gpu(Schema):
    name: Name
    capability: Version
    models: tuple[str, ...]
    # The driver that planning assumes when none is installed or named.
    assumed_driver: Version = "525.60.13"

    def is_model(self, model: str) -> bool:
        return model_slug(model) in map(model_slug, self.models)


class GpusFile(Schema):
    gpus: tuple[Gpu, ...]


def model_slug(model: str) -> str:
    """Older drivers leave out the maker's name, so it does not count."""
    words = re.findall(r"[a-z0-9]+", model.lower())
    return "-".join(word for word in words if word != "nvidia")
