"""The commands that would drain the failed nodes. dlmarks only prints them."""

import re
import shlex

from dlmarks.errors import printable
from dlmarks.health.judging.verdicts import Assessment
from dlmarks.progress import first_of

# Slurm reads a comma or a bracket as a list of nodes, and ALL as every node.
_ONE_NODE = re.compile(r"(?!all$)\w[\w.-]*", re.ASCII | re.IGNORECASE)
_NOT_FOR_A_REASON = re.compile(r"[^\w .,:+-]", re.ASCII)


def drain_commands(assessment: Assessment) -> list[str]:
    commands = []
    for host, own in assessment.by_host.items() if assessment.run.order.tasks else ():
        failed = [f"{v.subject.name} {v.measure.check}" for v in own if v.outcome == "FAIL"]
        if failed and _ONE_NODE.fullmatch(host):
            reason = f"dlmarks accept: {first_of(list(dict.fromkeys(failed)), 4)}"
            quoted = shlex.quote(_NOT_FOR_A_REASON.sub("_", reason))
            commands.append(f"scontrol update NodeName={host} State=drain Reason={quoted}")
        elif failed:
            commands.append(f"# Drain this node by hand: {printable(host)}")
    return commands
