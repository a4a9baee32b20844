"""Fetching an hf: model's configuration, and its code if the user trusts that. Never weights."""

import json
import os
import re
import tempfile
from pathlib import Path

from dlmarks.catalog.model import HUB_CONFIGURATION, Model
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically
from dlmarks.progress import Progress

_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.(\w+)\s+import", re.MULTILINE)


def ensure_configuration(model: Model, progress: Progress) -> None:
    if not model.is_from_hub:
        return
    configuration = _fetched(model, HUB_CONFIGURATION, progress)
    pending, seen = _modules_named_by(configuration) if model.runs_remote_code else [], set()
    while pending:
        if (module := pending.pop()) not in seen:
            seen.add(module)
            source = _fetched(model, f"{module}.py", progress).read_bytes()
            pending += [name.decode() for name in _RELATIVE_IMPORT.findall(source)]


def _modules_named_by(configuration: Path) -> list[str]:
    """Those in the model's own repository. Another's are written `owner/name--module.Class`."""
    try:
        classes = json.loads(configuration.read_bytes()).get("auto_map", {}).values()
    except (ValueError, AttributeError) as error:
        raise DlmarksError(f"{configuration} is no configuration: {error}") from None
    modules = (name.rpartition(".")[0] for name in classes if isinstance(name, str))
    return [module for module in modules if module.isidentifier()]


def _fetched(model: Model, file: str, progress: Progress) -> Path:
    assert model.path
    target = model.path / file
    if not target.is_file():
        with progress.task(f"Fetching {file} of {model.entry}"):
            write_atomically(target, _download(model.entry, file))
    return target


def _download(repository: str, file: str) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # It is slow to import, and knows the user's token and mirror.
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as folder:
        try:
            path = hf_hub_download(repository, file, local_dir=folder)
        except Exception as error:  # its HTTP client's own come through too
            said = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DlmarksError(
                f"cannot fetch {file} of {repository} from the Hugging Face hub: {said}",
                fix="check the name, and set HF_TOKEN for a gated model. Without internet, run "
                "`dlmarks build` on a login node first, or name a local folder",
            ) from error
        return Path(path).read_text(encoding="utf-8")
