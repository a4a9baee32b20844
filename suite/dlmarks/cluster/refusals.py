"""What to do about each refusal by Slurm."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    # The setting to change, where it is one.
    setting: str | None
    signs: str
    fix: str


# Slurm has this one sentence for every limit. The limit's own name is on the line before it.
_ANY_LIMIT = re.compile(r"Job violates accounting/QOS policy[^\n]*")
_LIMITS = "`sacctmgr show qos` and `sacctmgr show assoc user=$USER` list your limits"
_LIMIT = r"\b(QOS|Assoc)?(Max|Grp)"
_REMEDIES = (
    Remedy(
        None,
        rf"{_LIMIT}(Submit|Jobs)",
        "you may queue fewer jobs than this: let yours end, then run `dlmarks resubmit`, or "
        f"submit fewer networks with --network; {_LIMITS}",
    ),
    Remedy("time", rf"{_LIMIT}(Wall|\w+Minutes)", f"ask for less with --time; {_LIMITS}"),
    Remedy(
        None,
        r"QOSMinGRES",
        f"every job there needs a GPU: give --gpu or --gres, or another --partition; {_LIMITS}",
    ),
    Remedy(None, rf"{_LIMIT}GRES", f"ask for fewer GPUs with --gres or --ranks; {_LIMITS}"),
    Remedy(None, r"QOSMinCpu", f"ask for more with --cores; {_LIMITS}"),
    Remedy(None, rf"{_LIMIT}Cpu", f"ask for fewer with --cores; {_LIMITS}"),
    Remedy(None, r"QOSMinMem", f"ask for more with --memory; {_LIMITS}"),
    Remedy("memory", rf"{_LIMIT}Mem", f"ask for less with --memory; {_LIMITS}"),
    Remedy(None, rf"({_LIMIT}|QOSMin)Node", f"give --nodes as the site allows; {_LIMITS}"),
    Remedy(
        None,
        rf"({_LIMIT}|QOSMin)(Billing|Energy|Lic|BB|Unknown)",
        f"change --cores, --memory or --gres, or give another --account; {_LIMITS}",
    ),
    Remedy(
        None,
        r"--clusters?\b|No cluster|invalid cluster",
        "check --sbatch=--clusters; `sacctmgr show clusters` lists them",
    ),
    Remedy(
        None,
        r"partition (name )?specified|no partition",
        "choose a --partition; `sinfo -s` lists them",
    ),
    Remedy("account", r"account\b", "give --account; `sacctmgr show assoc user=$USER` lists yours"),
    Remedy(
        "memory",
        r"Memory spec|--mem",
        "ask for less with --memory, such as --memory 16G; --memory none leaves it to the site",
    ),
    Remedy(
        "time",
        r"time limit|--time",
        "give --time as the partition allows, such as --time 02:00:00",
    ),
    Remedy(None, r"feature", 'check --constraint; `sinfo -o "%N %f"` lists the features'),
    Remedy(None, r"node name", "check --nodelist; `sinfo -N` lists the nodes"),
    Remedy(None, r"job submit limit|array", "let your jobs end, then run `dlmarks resubmit`"),
    Remedy(None, r"qos", "name one that you may use, with --sbatch=--qos=NAME"),
    Remedy(
        None,
        r"gres|generic resource|node configuration|processors|CPU count",
        'no node has what is asked. `sinfo -N -o "%N %P %G %c %m"` shows what they have; '
        "choose with --partition, --gres, --cores and --memory",
    ),
    Remedy(
        None,
        r"contact slurm controller|Socket timed out",
        "the controller does not answer; try again later",
    ),
    Remedy(None, r"unrecognized option|invalid option", "check the options given with --sbatch"),
)
_UNNAMED_LIMIT = Remedy(
    None, "", f"ask for less with --time, --gres, --cores or --memory, or let jobs end; {_LIMITS}"
)


def remedy_for(said: str) -> Remedy | None:
    telling, limits = _ANY_LIMIT.subn("", said)
    found = (each for each in _REMEDIES if re.search(each.signs, telling, re.IGNORECASE))
    return next(found, _UNNAMED_LIMIT if limits else None)
