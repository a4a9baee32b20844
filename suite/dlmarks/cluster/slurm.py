"""Slurm's own commands. Only the doctor's search for an account needs the accounting database."""

import getpass
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dlmarks.cluster.refusals import remedy_for
from dlmarks.cluster.settings import words_of_option
from dlmarks.errors import DlmarksError
from dlmarks.hardware.vendor import SELECTING_VARIABLE

_TIMEOUT_S = 120
_ENDED = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"),
)
_UNUSABLE = ("down", "drain", "fail", "inval", "future", "unknown")
# What a node shows whose RealMemory is not configured.
_UNSTATED_MB = 1
# These would filter or reshape the answers.
_PERSONAL = ("SQUEUE_", "SINFO_", "SCANCEL_")
# Of the job that we may be in. A new job would inherit them, beside its own.
_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SBATCH_MEM_BIND", "PMI_", "PMIX_", SELECTING_VARIABLE)
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_", "SLURM_MPI_TYPE")


@dataclass(frozen=True)
class Node:
    name: str
    state: str
    cores: int
    memory_mb: int | None
    # How many of each type; a GPU with no type is under "".
    gpus: dict[str, int]

    partition: str | None = None
    features: tuple[str, ...] = ()
    # Whether that partition is the default one.
    is_default: bool = True

    def is_usable(self, options: Sequence[str]) -> bool:
        if self.state.startswith("maint"):
            return any(option.startswith("--reservation") for option in options)
        return not (self.state.endswith("*") or self.state.startswith(_UNUSABLE))

    def has(self, constraint: str | None) -> bool:
        """Of Slurm's language of constraints, only `&` and `|`; it judges the rest itself."""
        if not constraint or not re.fullmatch(r"[\w.:&|-]+", constraint):
            return True
        # It reads from left to right, so a|b&c is (a|b)&c.
        holds = True
        for operator, feature in re.findall(r"([&|]?)([^&|]+)", constraint):
            has_it = feature in self.features
            holds = holds or has_it if operator == "|" else holds and has_it
        return holds


@dataclass(frozen=True)
class JobState:
    state: str
    # Its nodes, or why it waits.
    detail: str

    @property
    def is_active(self) -> bool:
        return not self.state.startswith(_ENDED)


def nodes(clusters: str | None) -> list[Node]:
    """Each once for each of its partitions."""
    found = []
    # --all adds the hidden partitions, which a user may still name.
    asked = ("sinfo", "-h", "-N", "--all", "-o", "%N|%P|%T|%c|%m|%f|%G", *_on(clusters))
    for name, group, state, cpus, memory, features, gres in _rows(_ask(*asked), 7):
        pairs = re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?(\d+)(?=[,(]|$)", gres)
        memory_mb = int(memory.rstrip("+"))
        found.append(
            Node(
                name,
                state,
                int(cpus.rstrip("+")),
                None if memory_mb <= _UNSTATED_MB else memory_mb,
                {kind: int(count) for kind, count in pairs if int(count)},
                group.rstrip("*"),
                tuple(features.split(",")),
                group.endswith("*"),
            )
        )
    return found


def accounts() -> list[str]:
    return _accounting("assoc", f"user={getpass.getuser()}", "format=account")


def time_limits(clusters: str | None) -> list[str]:
    """Those of all partitions, QOSs and the user's accounts, the longest first."""
    limits = _ask("sinfo", "-h", "-o", "%l", *_on(clusters)).split()
    limits += _accounting("qos", "format=maxwall")
    limits += _accounting("assoc", f"user={getpass.getuser()}", "format=maxwall")
    seconds = {}
    for limit in limits:
        if parts := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit):
            days, hours, minutes, rest = (int(part or 0) for part in parts.groups())
            seconds[((24 * days + hours) * 60 + minutes) * 60 + rest] = limit
    return [seconds[key] for key in sorted(seconds, reverse=True)]


def _accounting(*question: str) -> list[str]:
    with suppress(DlmarksError):
        return list(dict.fromkeys(_ask("sacctmgr", "-n", "-P", "show", *question).split()))
    return []


def host_names(nodelist: str) -> list[str]:
    return _ask("scontrol", "show", "hostnames", nodelist).split()


def submit(script: str) -> tuple[str, str | None]:
    """The job's id, and its cluster if one was chosen."""
    job, _, cluster = _sbatch("--parsable", script).strip().rpartition("\n")[2].partition(";")
    return job, cluster or None


def try_out(script: str, *, lenient: bool) -> None:
    """Raises what sbatch would. For a fleet, one node that is down is no reason to stop."""
    try:
        _sbatch("--test-only", script)
    except DlmarksError as refusal:
        # --test-only also fails for nodes that are only busy, reserved or drained for now.
        is_passing = re.search(r"not available \(|nodes are busy|immediately", refusal.cause or "")
        if not (is_passing or (lenient and "node configuration" in (refusal.cause or ""))):
            raise


def states(cluster: str | None) -> dict[str, JobState]:
    """The user's jobs by id, an array's as 17_3. Slurm forgets one some minutes after its end."""
    options = ("--noheader", "--array", "--all", "--states=all", f"--user={os.getuid()}")
    rows = _rows(_ask("squeue", *options, "-o", "%i|%T|%R", *_on(cluster)), 3)
    return {job: JobState(state, detail.strip("()")) for job, state, detail in rows}


def cancel(jobs: Sequence[str], cluster: str | None) -> None:
    _ask("scancel", *_on(cluster), *jobs)


def _on(clusters: str | None) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def _rows(text: str, columns: int) -> list[list[str]]:
    """With --clusters, a line with each cluster's name stands among them."""
    rows = (line.split("|", columns - 1) for line in text.splitlines())
    return [row for row in rows if len(row) == columns]


def _sbatch(mode: str, script: str) -> str:
    # A site's SBATCH_ variables win over a script's directives, but not over the command line.
    directives = (line for line in script.splitlines() if line.startswith("#SBATCH "))
    options = [word for line in directives for word in words_of_option(line)[1:]]
    return _ask("sbatch", mode, *options, text=script)


def _ask(*argv: str, text: str = "") -> str:
    unwanted = (*_PERSONAL, *(_OF_A_JOB if "SLURM_JOB_ID" in os.environ else ()))
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_OF_THE_SITE) or not name.startswith(unwanted)
    }
    try:
        done = subprocess.run(
            argv, input=text, env=environment, capture_output=True, text=True, timeout=_TIMEOUT_S
        )
    except FileNotFoundError:
        raise DlmarksError(
            f"there is no {argv[0]} on the PATH",
            fix="submit from a Slurm login node; `dlmarks run` works without Slurm",
        ) from None
    except subprocess.TimeoutExpired:
        raise DlmarksError(f"{argv[0]} does not answer", fix="try again later") from None
    if done.returncode:
        said = done.stderr.strip()
        remedy = remedy_for(said)
        raise DlmarksError(
            f"Slurm refuses {argv[0]}", cause=said, fix=remedy.fix if remedy else None
        )
    return done.stdout
