"""The command that accepts a node or a fleet."""

import math
from pathlib import Path
from typing import Any

import click

from dlmarks.cli.choices import NearestChoice
from dlmarks.cli.cluster import slurm_options
from dlmarks.errors import DlmarksError

FORMATS = ("table", "json", "prometheus", "html")
_CHECKS = ("inventory", "counters", "burn", "memory", "links", "collectives", "training")
_BY_SUFFIX = {".txt": "table", ".json": "json", ".prom": "prometheus", ".html": "html"}
_COUNT = click.IntRange(min=1, max=1024)


def _number(least: float, most: float) -> dict[str, Any]:
    def refuse_nan(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise click.BadParameter("it needs a number")
        return value

    return {"type": click.FloatRange(least, most), "callback": refuse_nan}


@click.command(epilog="Options marked * can be given more than once.")
@click.argument("runs", nargs=-1, type=click.Path(path_type=Path), metavar="[RUN]...")
@click.option("--gpu", metavar="NAME|cpu", help="Only GPUs of this kind; by default all.")
@click.option("--minutes", metavar="N", help="For each node; by default 10.", **_number(0.05, 1e5))
@click.option("--passive", is_flag=True, help="Only the inventory and the counters, with no load.")
@click.option(
    "--check", "checks", type=NearestChoice(*_CHECKS), multiple=True, help="Only this check. *"
)
@click.option(
    "--ranks",
    type=click.IntRange(min=2, max=256),
    metavar="N",
    help="With --gpu cpu, the parts to split the CPU into; by default 2.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    help="After how long a collective has hung; by default 120.",
    **_number(1, 1e5),
)
@click.option(
    "--limits",
    type=click.Path(path_type=Path),
    metavar="FILE",
    envvar="DLMARKS_LIMITS",
    show_envvar=True,
    help="The site's own limits, in YAML.",
)
@click.option(
    "--expect", type=click.Path(path_type=Path), metavar="RUN", help="A known-good run of accept."
)
@click.option(
    "--tolerance",
    metavar="PERCENT",
    help="How much slower than its peers a device may compute; by default 15, on a CPU 30.",
    **_number(0, 100),
)
@click.option("--expect-gpus", type=_COUNT, metavar="N", help="The GPUs that a node must have.")
@click.option("--expect-link-width", type=_COUNT, metavar="LANES", help="Its least PCIe width.")
@click.option("--format", "output_format", type=NearestChoice(*FORMATS), help="By default table.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR|FILE",
    help="The run folder; or a .prom, .json, .html or .txt file for the verdicts.",
)
@click.option("--runtime", metavar="NAME", help="As for run.")
@click.option("--python", metavar="PATH", help="Use this Python's PyTorch, with no image.")
@click.option("--stack", metavar="NAME|FILE", help="One exact stack of PyTorch.")
@click.option("--base", metavar="IMAGE", envvar="DLMARKS_BASE", help="As for run.")
@click.option("--driver", metavar="VERSION", help="The nodes' NVIDIA driver, on a login node.")
@click.option("--rehearse", is_flag=True, help="Try the loads for --gpu as far as no GPU allows.")
@click.option("--nodelist", metavar="HOSTS", help="Through Slurm, on these nodes.")
@slurm_options
def accept(
    runs: tuple[Path, ...], output_format: str | None, out: Path | None, **given: Any
) -> int:
    """Test whether this node, or each node of a partition, is healthy.

    The exit status is 0 only if every check passed. With --partition or --nodelist the nodes are
    tested through Slurm. A RUN is an earlier one's folder, which is judged again and not
    measured; several give a trend.
    """
    from dlmarks.cli import accepting

    is_file = bool(out and (runs or (out.suffix.lower() in _BY_SUFFIX and not out.is_dir())))
    file, folder = (out, None) if is_file else (None, out)
    output_format = output_format or _BY_SUFFIX.get(file.suffix.lower() if file else "", "table")
    criteria = {name: given.pop(name) for name in accepting.CRITERIA}
    if runs:
        if named := [name for name, value in given.items() if value and name != "base"]:
            flag = {"checks": "check", "options": "sbatch"}.get(named[0], named[0])
            raise DlmarksError(f"a stored run is only judged, so --{flag} has no meaning for it")
        return accepting.judge_stored(runs, criteria, output_format, file)
    return accepting.measure(given, criteria, output_format, folder, file)
