"""What to ask Slurm for: the site's configuration, the user's, and the command line's."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import Field, ValidationError

from dlmarks.catalog.yaml_file import Count, Schema, YamlFile
from dlmarks.errors import DlmarksError

SITE_FILE = Path("/etc/dlmarks/config.yaml")
# As --gres or --memory, it keeps the option out of the script.
LEFT_OUT = "none"

# Each becomes a line of a batch script.
_Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$")]


class SlurmSettings(Schema):
    """What is left out is worked out from the plan and from `sinfo`, or left to Slurm."""

    partition: _Line | None = None
    account: _Line | None = None
    time: _Line | None = None
    constraint: _Line | None = None
    gres: _Line | None = None
    cores: Count | None = None
    memory: _Line | None = None
    nodelist: _Line | None = None
    options: tuple[Annotated[_Line, Field(pattern=r"^-[^\x00-\x1f\x7f]+$")], ...] = ()

    def overridden(self, by: "SlurmSettings") -> "SlurmSettings":
        options = tuple(dict.fromkeys((*self.options, *by.options)))
        return self.model_copy(update=by.model_dump(exclude_none=True) | {"options": options})

    def narrowed(self, features: str) -> "SlurmSettings":
        """To the nodes that have these features too. Of two constraints, sbatch keeps the last."""
        if set(features.split("&")) <= set((self.features or "").split("&")):
            return self
        both = "&".join(filter(None, [self.features, features]))
        if self.option("--constraint", "-C"):
            return self.overridden(SlurmSettings(options=(f"--constraint={both}",)))
        return self.model_copy(update={"constraint": both})

    def option(self, *spellings: str) -> str | None:
        """The last value that `options` gives to one of sbatch's options."""
        words, found = [word for line in self.options for word in words_of_option(line)], None
        for word, following in zip(words, [*words[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name in spellings:
                found = value if equals else following
            elif word[:2] in spellings:
                found = word[2:]
        return found

    @property
    def clusters(self) -> str | None:
        inherited = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
        return self.option("--clusters", "--cluster", "-M") or inherited

    @property
    def partitions(self) -> list[str]:
        named = self.option("--partition", "-p") or self.partition
        return [
            name for name in (named or os.environ.get("SBATCH_PARTITION", "")).split(",") if name
        ]

    @property
    def features(self) -> str | None:
        named = self.option("--constraint", "-C") or self.constraint
        return named or os.environ.get("SBATCH_CONSTRAINT")

    @property
    def names_gpus(self) -> bool:
        """Whether the user has asked for the GPUs in their own way."""
        counted = self.option(
            "--gpus", "-G", *(f"--gpus-per-{x}" for x in ("node", "task", "socket"))
        )
        return bool(counted or self.option("--gres") or self.gres not in (None, LEFT_OUT))


def words_of_option(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise DlmarksError(f"an option for sbatch cannot be read: {error}") from None


class _Config(Schema):
    slurm: SlurmSettings = SlurmSettings()


def configured() -> SlurmSettings:
    own = platformdirs.user_config_path("dlmarks") / "config.yaml"
    paths = [path for path in (SITE_FILE, own) if path.is_file()]
    if named := os.environ.get("DLMARKS_CONFIG"):
        paths.append(Path(named))
    settings = SlurmSettings()
    for path in paths:
        settings = settings.overridden(YamlFile.read(path).parse(_Config).slurm)
    return settings


def from_options(given: dict[str, Any]) -> SlurmSettings:
    try:
        return SlurmSettings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = "sbatch" if first["loc"][0] == "options" else first["loc"][0]
        raise DlmarksError(
            f"--{name} cannot be {first['input']!r}",
            fix="give one line of text; for --sbatch, an option such as --sbatch=--qos=high",
        ) from None
