"""What the doctor finds of Slurm, and a `dlmarks submit` that Slurm accepts here."""

import shlex
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dlmarks.catalog.gpu_names import NamedGpu
from dlmarks.checks.findings import Finding
from dlmarks.cluster import slurm
from dlmarks.cluster.gpu_choice import Offer
from dlmarks.cluster.gpu_labels import card_of_feature
from dlmarks.cluster.ordering import dry_run_scripts
from dlmarks.cluster.refusals import remedy_for
from dlmarks.cluster.settings import LEFT_OUT, SlurmSettings, configured
from dlmarks.cluster.site import Site
from dlmarks.cluster.submitting import Order, for_the_nodes
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.program import program_name
from dlmarks.progress import count_of
from dlmarks.running.suite import RunOptions

# Each is a few questions to a controller that thousands share.
_MOST_PLACES = 6

_Flags = dict[str, Any]


def examine_slurm(machine: Machine, home: Home) -> tuple[list[Finding], str | None]:
    """Nothing is queued: sbatch is only asked whether it would take the job."""
    if not shutil.which("sbatch"):
        return [], None
    try:
        site = Site.ask(configured())
    except DlmarksError as error:
        return [Finding.of_error("slurm", "warn", error)], None
    findings = list(_layout(site))
    refusals = []
    for gpu, flags in [*islice(_gpu_places(site), _MOST_PLACES), *_cpu_places(site)]:
        try:
            accepted = _accepted(gpu, flags, site, machine, home)
        except DlmarksError as refusal:
            refusals.append((gpu, refusal))
            continue
        if refusals and gpu == CPU and refusals[0][0] != CPU:
            findings.append(Finding.of_error("slurm", "warn", refusals[0][1]))
        findings.append(Finding("slurm", "ok", "sbatch accepts the jobs of the command below"))
        if gpu != CPU:
            seen = "the nodes' driver cannot be seen from here, so the command assumes one"
            findings.append(Finding("slurm", "note", seen, "add --driver with theirs"))
        options = (word for name, value in accepted.items() for word in (f"--{name}", value))
        return findings, shlex.join([program_name(), "submit", "--gpu", gpu, *options])
    return [*findings, *(Finding.of_error("slurm", "warn", r) for _, r in refusals[:1])], None


def _layout(site: Site) -> Iterator[Finding]:
    nodes = {node.name: node for node in site.listing}.values()
    usable = sum(node.is_usable(site.settings.options) for node in nodes)
    partitions = count_of(len({node.partition for node in site.listing}), "partition")
    seen = f"{count_of(len(nodes), 'node')} in {partitions}, with {usable} in service"
    yield Finding("slurm", "ok", seen) if usable else Finding("slurm", "warn", seen, "see sinfo -R")
    offers = site.offers(list(site.listing))
    if not site.counts_gpus:
        yield Finding("slurm", "note", "no node lists a GPU, so jobs ask for no --gres")
    for label in sorted({str(offer) for offer in offers if offer.card or site.counts_gpus}):
        own = [offer for offer in offers if str(offer) == label]
        where = ", ".join(dict.fromkeys(str(offer.node.partition) for offer in own))
        if card := own[0].card:
            yield Finding("slurm", "ok", f"--gpu {_name(card)}: {label}, in {where}")
        else:
            fix = "see the card with `srun --gres=gpu:TYPE:1 nvidia-smi -L`; give --gpu and --gres"
            yield Finding("slurm", "note", f"no known whole card: {label}, in {where}", fix)
    if any(node.memory_mb is None for node in nodes):
        yield Finding("slurm", "note", "nodes state no memory, so jobs there ask for no --mem")


def _name(card: NamedGpu) -> str:
    sizes = card.sizes
    is_telling = len(sizes) == 1 and len(card.entry.sizes) > 1
    return f"{card.entry.name}-{min(sizes):g}gb" if is_telling else card.entry.name


def _gpu_places(site: Site) -> Iterator[tuple[str, _Flags]]:
    """The default partition's cards come first, and of those the most plentiful."""
    usable = [node for node in site.listing if node.is_usable(site.settings.options)]
    places = Counter(
        (_name(card), offer.kind, offer.node.partition)
        for offer in site.offers(usable)
        if (card := _likely_card(offer))
    )
    own = {node.partition for node in site.nodes}
    for name, kind, partition in sorted(places, key=lambda p: (p[2] not in own, -places[p])):
        flags: _Flags = {} if partition in own else {"partition": partition}
        try:
            Site(site.settings.overridden(SlurmSettings(**flags)), site.listing).gpu_choice(name)
        except DlmarksError:
            flags["gres"] = ":".join(filter(None, ["gpu", kind, "1"]))
        yield name, flags


def _likely_card(offer: Offer) -> NamedGpu | None:
    """Where nothing else says, a partition's name may. The job checks the card."""
    return card_of_feature(offer.node.partition or "") if offer.is_unnamed else offer.card


def _cpu_places(site: Site) -> Iterator[tuple[str, _Flags]]:
    own = {node.partition for node in site.nodes}
    others = dict.fromkeys(node.partition for node in site.listing if node.partition not in own)
    yield CPU, {}
    yield from ((CPU, {"partition": name}) for name in islice(others, _MOST_PLACES))


def _accepted(gpu: str, flags: _Flags, site: Site, machine: Machine, home: Home) -> _Flags:
    """These flags, and those that Slurm's refusals call for."""
    request = Request(gpus=(gpu,))
    machine = for_the_nodes(machine, request)
    plan = make_plan(request, machine)
    plan.require_cases()
    untried: dict[str, list[str]] = {}
    while True:
        settings = site.settings.overridden(SlurmSettings(**flags))
        own = Site(settings, site.listing)
        try:
            order = Order(settings, RunOptions(""))
            slurm.try_out(dry_run_scripts(plan, order, own, machine, home)[0], lenient=False)
        except DlmarksError as refusal:
            remedy = remedy_for(refusal.cause or "")
            if not (remedy and remedy.setting):
                raise
            if remedy.setting not in untried:
                untried[remedy.setting] = _values_for(remedy.setting, own)[:_MOST_PLACES]
            if not untried[remedy.setting]:
                raise
            flags = flags | {remedy.setting: untried[remedy.setting].pop(0)}
        else:
            return flags


def _values_for(setting: str, site: Site) -> list[str]:
    if setting == "account":
        return slurm.accounts()
    if setting == "time":
        return slurm.time_limits(site.settings.clusters)
    return [LEFT_OUT]
