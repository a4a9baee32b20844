"""The GPU catalogue."""

import re
from typing import Annotated

from pydantic import Field, PositiveFloat

from dlmarks.catalog.platforms import X86_64, Platform
from dlmarks.catalog.versions import Version, at_least, version_key
from dlmarks.catalog.yaml_file import Name, Schema


class Architecture(Schema):
    name: str
    from_capability: Version
    first_driver: Version | None = None
    # A series, such as 470.
    last_driver: Version | None = None

    def driver_misfit(self, driver: str) -> str | None:
        if self.first_driver and not at_least(driver, self.first_driver):
            return f"{self.name} GPUs need driver {self.first_driver} or later, not {driver}"
        if self.last_driver and version_key(driver)[:1] > version_key(self.last_driver):
            return f"the last driver series for {self.name} is {self.last_driver}, not {driver}"
        return None


class Datasheet(Schema):
    # Several, where cards of different sizes print one name.
    gb: PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    gb_per_s: PositiveFloat | None = None
    # TFLOP/s.
    fp32: PositiveFloat | None = None
    tensor: PositiveFloat | None = None
    # Such as SXM5, where people say it and the printed name does not.
    form: str = ""

    @property
    def sizes(self) -> tuple[float, ...]:
        return self.gb if isinstance(self.gb, tuple) else (self.gb,)

    def peak_tflops(self, precision: str) -> float | None:
        return {"fp32": self.fp32, "bf16": self.tensor, "fp16": self.tensor}.get(precision)


class Gpu(Schema):
    name: Name
    capability: Version
    models: dict[str, Datasheet]
    platform: Platform = X86_64
    # The driver that planning assumes when none is installed or named.
    assumed_driver: Version = "525.60.13"
    # Then its `gb` is the host's.
    shares_host_memory: bool = False

    @property
    def sizes(self) -> list[float]:
        return sorted({size for sheet in self.models.values() for size in sheet.sizes})

    def datasheet(self, model: str) -> Datasheet | None:
        slug = model_slug(model)
        return next((s for name, s in self.models.items() if model_slug(name) == slug), None)

    def is_model(self, model: str) -> bool:
        return self.datasheet(model) is not None

    def is_called(self, name: str) -> bool:
        """Spaces and hyphens do not count, so `RTX 4090` is rtx4090."""
        return model_slug(name).replace("-", "") == self.name.replace("-", "")


class GpusFile(Schema):
    architectures: tuple[Architecture, ...]
    gpus: tuple[Gpu, ...]


def model_slug(model: str) -> str:
    """Older drivers leave out the maker's name, so it does not count."""
    words = re.findall(r"[a-z0-9]+", model.lower())
    return "-".join(word for word in words if word != "nvidia")
