"""The script that sbatch is given."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from dlmarks.cluster.settings import LEFT_OUT, SlurmSettings
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.program import isolated_command

_OPTIONS = {
    "partition": "partition",
    "account": "account",
    "constraint": "constraint",
    "nodelist": "nodelist",
    "gres": "gres",
    "cores": "cpus-per-task",
    "memory": "mem",
    "time": "time",
}
# sbatch refuses each of ours beside one of these, which the user has then chosen instead.
_RIVALS = {"mem": ("--mem-per-cpu", "--mem-per-gpu"), "cpus-per-task": ("--cpus-per-gpu",)}


def batch_script(
    settings: SlurmSettings,
    run: Path,
    home: Home,
    tasks: Sequence[int],
    *,
    is_array: bool,
    nodes: int = 1,
) -> str:
    folder = str(run.resolve())
    if not folder.isprintable() or "\\" in folder:
        raise DlmarksError(f"Slurm cannot write its logs in {folder!r}", fix="choose another --out")
    values = {
        "job-name": "dlmarks",
        "array": ",".join(map(str, tasks)) if is_array else None,
        "nodes": nodes,
        "ntasks-per-node": 1,
        **{option: getattr(settings, field) for field, option in _OPTIONS.items()},
        "output": f"{folder.replace('%', '%%')}/jobs/{'%A_%a' if is_array else '%j'}.log",
        # A requeued job keeps its id, and so its log's name.
        "open-mode": "append",
        # Some sites export nothing by default, and the job needs the modules that are loaded.
        "export": None if settings.option("--export", "--export-file") else "ALL",
    }
    values |= {name: None for name, rivals in _RIVALS.items() if settings.option(*rivals)}
    values |= {name: None for name in ("gres", "mem") if values[name] == LEFT_OUT}
    options = [f"--{name}={_quoted(str(value))}" for name, value in values.items() if value]
    task = '"$SLURM_ARRAY_TASK_ID"' if is_array else str(tasks[0])
    return "\n".join(
        [
            "#!/bin/sh",
            *(f"#SBATCH {option}" for option in (*options, *settings.options)),
            f"export DLMARKS_HOME={shlex.quote(str(home.root))}",
            f"exec {shlex.join([*isolated_command('dlmarks'), 'work', folder])} {task}",
            "",
        ]
    )


def _quoted(value: str) -> str:
    """As sbatch reads a directive, which no shell sees."""
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return value if shlex.quote(value) == value else f'"{escaped}"'
