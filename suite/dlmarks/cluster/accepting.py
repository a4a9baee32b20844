"""`dlmarks accept` through Slurm: a job for each node, and one for each pair of neighbours."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlmarks.checks.audit import require_audited
from dlmarks.cluster import slurm
from dlmarks.cluster.batch_script import batch_script
from dlmarks.cluster.gpu_labels import is_slice
from dlmarks.cluster.settings import LEFT_OUT, SlurmSettings
from dlmarks.cluster.site import Site
from dlmarks.cluster.slurm import Node
from dlmarks.cluster.status import TaskState, queued_jobs
from dlmarks.cluster.submitting import for_the_nodes
from dlmarks.dimensions import CPU
from dlmarks.errors import DlmarksError
from dlmarks.hardware.machine import Machine
from dlmarks.health.examining.equipment import checked_plan, request_for, ring_rounds
from dlmarks.health.examining.loading import Loader
from dlmarks.health.examining.node import examine
from dlmarks.home import Home
from dlmarks.progress import Progress, count_of, first_of
from dlmarks.provisioning.provisioner import Provisioner
from dlmarks.results.health import FleetTask, Options, Order
from dlmarks.results.health_folder import HealthFolder
from dlmarks.results.run_folder import RunFolder
from dlmarks.results.submission import Job, SubmittedRun

# Beyond a job's own minutes, for slow starts. A passive one has only these.
_SPARE_MINUTES = 15


@dataclass(frozen=True)
class Fleet:
    site: Site
    nodes: list[Node]
    # The names to build images for.
    cards: list[str]

    @classmethod
    def ask(cls, settings: SlurmSettings, options: Options) -> "Fleet":
        site = Site.ask(settings)
        if unknown := sorted(set(site.listed) - {node.name for node in site.nodes}):
            raise DlmarksError(f"Slurm has no node {unknown[0]} there", fix="`sinfo -N` lists them")
        nodes = [node for node in site.nodes if site.listed or node.has(settings.features)]
        if not nodes:
            raise DlmarksError("Slurm has no such nodes", fix="`sinfo` lists the partitions")
        if options.gpu:
            if options.gpu != CPU and not site.listed:
                nodes = [node for node in nodes if site.fleet_offer(options.gpu, node)]
            if not nodes:
                raise DlmarksError(f"no node of the partition has a {options.gpu}")
            return cls(site, nodes, [options.gpu])
        offers = site.offers(nodes)
        cards = list(dict.fromkeys(offer.card.entry.name for offer in offers if offer.card))
        if not cards and not any(node.gpus for node in nodes):
            return cls(site, nodes, [CPU] if site.counts_gpus else [])
        return cls(site, [node for node in nodes if node.gpus or not site.counts_gpus], cards)

    def tasks(self, options: Options) -> list[FleetTask]:
        def task(*nodes: Node) -> FleetTask:
            gpus = sum(nodes[0].gpus.values()) if options.gpu != CPU else 0
            names = tuple(node.name for node in nodes)
            return FleetTask(nodes=names, gpus=gpus or None, memory_mb=nodes[0].memory_mb)

        alike: dict[object, list[Node]] = {}
        for node in self.nodes if "collectives" in options.checks else ():
            # NCCL joins no MIG slices.
            is_sliced = options.gpu != CPU and any(map(is_slice, node.gpus))
            if node.is_usable(self.site.settings.options) and not is_sliced:
                make = node.cores if options.gpu == CPU else tuple(node.gpus.items())
                alike.setdefault((node.partition, make), []).append(node)
        return [task(node) for node in self.nodes] + [
            task(group[first], group[second])
            for group in alike.values()
            for pairs in ring_rounds(len(group))
            for first, second in pairs
        ]

    def script(
        self, task: FleetTask, index: int, order: Order, folder: HealthFolder, home: Home
    ) -> str:
        """A load gets its nodes whole, so that no other job slows it or hides a GPU."""
        settings, options = self.site.settings, order.options
        nodes = [node for node in self.site.nodes if node.name in task.nodes]
        has_memory = nodes and all(node.memory_mb for node in nodes)
        minutes = options.minutes if options.loads else 0
        minutes = minutes if len(task.nodes) == 1 else min(minutes, 2) + options.patience_s / 60
        defaults = SlurmSettings(
            partition=nodes[0].partition if nodes else None,
            gres=f"gpu:{task.gpus}" if task.gpus and not settings.names_gpus else LEFT_OUT,
            cores=min(node.cores for node in nodes) if nodes and options.loads else None,
            memory="0" if has_memory and options.loads else None,
            time=str(math.ceil(minutes) + _SPARE_MINUTES),
            options=("--exclusive",) if options.loads else (),
        )
        pinned = defaults.overridden(settings).model_copy(update={"nodelist": ",".join(task.nodes)})
        return batch_script(
            pinned, folder.path, home, [index], is_array=False, nodes=len(task.nodes)
        )


def build_for(fleet: Fleet, order: Order, driver: str | None, provisioner: Provisioner) -> Order:
    """On the login node, once. The jobs then make the same choices."""
    options = order.options
    if not options.loads:
        return order
    if not fleet.cards:
        raise DlmarksError(
            "Slurm does not say which GPUs these nodes have, so no image can be built for them",
            fix="name the card, as in --gpu a100, or give --gpu cpu",
        )
    request = request_for(options, fleet.cards, driver)
    machine = for_the_nodes(provisioner.machine, request)
    plan = checked_plan(request, machine)
    if plan.request.runtime in ("docker", "podman"):
        raise DlmarksError(
            f"a fleet cannot use {plan.request.runtime}, whose images stay on one node",
            fix="use --runtime apptainer or native",
        )
    for device in (device for device in plan.devices if device.driver_is_assumed):
        provisioner.progress.notice(
            f"Driver {device.driver} is assumed for the {device.name}; --driver names another."
        )
    provision = replace(provisioner, machine=machine, engines=("apptainer",)).provide(plan)
    require_audited(provision, machine.cpu)
    chosen = {"runtime": provision.store.runtime.name, "python": plan.request.python}
    stacks = list(provision.images)
    return order.model_copy(update={"options": options.model_copy(update=chosen), "stacks": stacks})


def task_states(folder: HealthFolder, order: Order) -> list[TaskState]:
    jobs, states = queued_jobs(SubmittedRun(folder.path)), []
    for index, task in enumerate(order.tasks):
        job, cluster, state = jobs.get(index, (None, None, None))
        is_done, is_queued = folder.is_done(task), bool(state and state.is_active)
        detail = "" if is_done else folder.why_silent(task)
        if state and (is_queued or not is_done):
            detail = f"{state.state.lower()}: {state.detail}".removesuffix(": None")
        name = "+".join(task.nodes)
        states.append(
            TaskState(index, name, int(is_done), is_done, job, is_queued, detail, cluster)
        )
    return states


def submit_missing(
    fleet: Fleet, folder: HealthFolder, order: Order, home: Home, progress: Progress
) -> None:
    run, options = SubmittedRun(folder.path), fleet.site.settings.options
    down = {node.name: node.state for node in fleet.site.nodes if not node.is_usable(options)}
    ids: list[str] = []
    with RunFolder(folder.path).exclusive():
        (folder.path / "jobs").mkdir(exist_ok=True)
        earlier = len(run.jobs())
        for index in (state.index for state in task_states(folder, order) if state.is_missing):
            task = order.tasks[index]
            try:
                _require_usable(task.nodes, down)
                job, cluster = slurm.submit(fleet.script(task, index, order, folder, home))
            except DlmarksError as refusal:
                reason = " ".join(str(refusal).split())
                folder.mark_silent(task, reason)
                progress.notice(f"{'+'.join(task.nodes)} gets no job: {reason}")
                continue
            folder.mark_silent(
                task, f"its job {job} has left no result; jobs/{job}.log may say why"
            )
            place = earlier + len(ids)
            run.add_job(Job(id=job, tasks=[index], is_array=False, cluster=cluster, place=place))
            ids.append(job)
    progress.notice(
        f"Submitted {count_of(len(ids), 'job')}: {first_of(ids)}" if ids else "Nothing to submit."
    )


def _require_usable(nodes: Sequence[str], down: dict[str, str]) -> None:
    for node in (node for node in nodes if node in down):
        raise DlmarksError(
            f"Slurm has {node} as {down[node]}", fix="resume it, or run dlmarks accept on it"
        )


def carry_out(folder: HealthFolder, index: int, machine: Machine, home: Home) -> None:
    """One task, in its job."""
    order = folder.read_order()
    if index >= len(order.tasks):
        raise DlmarksError(f"{folder.path} has no task {index}")
    # Slurm's name is the one that an administrator drains a node by.
    machine = replace(machine, host=os.environ.get("SLURMD_NODENAME", machine.host))
    provisioner = Provisioner(machine, home, Progress(), kept_stacks=frozenset(order.stacks))
    task, options = order.tasks[index], order.options
    loader = Loader(provisioner, options, folder.keep_log)
    if len(task.nodes) > 1:
        folder.write(loader.pair(task))
        return
    loading = loader.leniently if options.loads else None
    for record in examine(machine, options, loading, has_gpus=bool(task.gpus)):
        folder.write(record)
