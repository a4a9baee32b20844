"""From a plan to a submission, and from its unfinished tasks to jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from dlmarks import json_keys
from dlmarks.catalog.gpu_names import gpu_named
from dlmarks.catalog.model import find_model, names_a_model
from dlmarks.cluster import resources, slurm
from dlmarks.cluster.batch_script import batch_script
from dlmarks.cluster.gpu_choice import GpuChoice, refusal
from dlmarks.cluster.settings import SlurmSettings
from dlmarks.cluster.site import Site
from dlmarks.cluster.slurm import Node
from dlmarks.cluster.status import task_states
from dlmarks.errors import DlmarksError
from dlmarks.hardware.gpus import GpuSurvey
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.planning.plan import Plan, name_or_path
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress, count_of
from dlmarks.results.records import LOADED, ends_in_loaded
from dlmarks.results.run_folder import RunFolder
from dlmarks.results.submission import Job, Submission, SubmittedRun, Task
from dlmarks.running.manifests import describe_run
from dlmarks.running.suite import RunOptions

Every = Literal["node", "gpu"] | None


@dataclass(frozen=True)
class Order:
    """What `dlmarks submit` was asked for, beside the plan."""

    settings: SlurmSettings
    options: RunOptions
    every: Every = None
    loaded: bool = False

    def check(self, plan: Plan) -> None:
        if len(plan.devices) > 1 and not all(
            c.is_baseline for c in plan.cases if c.device != plan.devices[0]
        ):
            raise DlmarksError("a job asks for one kind of device", fix="submit each --gpu apart")
        if self.settings.nodelist and not self.every:
            raise DlmarksError(
                "--nodelist names the nodes of a fleet check",
                fix="add --every node, or keep nodes out with --sbatch=--exclude=HOSTS",
            )
        if self.every and any(case.ranks > 1 for case in plan.cases):
            raise DlmarksError(
                "a fleet check times one device at a time", fix="drop --ranks and --nodes"
            )
        if (self.every == "gpu" or self.loaded) and not plan.devices[0].is_gpu:
            raise DlmarksError("--every gpu and --loaded need a GPU", fix="give --gpu")
        if self.every == "gpu" and ends_in_loaded(plan.request.label):
            raise DlmarksError(
                f"in a check of every GPU, a last word '{LOADED}' labels the --loaded round",
                fix="give --label another last word",
            )
        if self.loaded and self.every != "gpu":
            raise DlmarksError("--loaded compares each GPU with itself", fix="add --every gpu")


def device_asked(plan: Plan) -> str:
    """Its short name, unless --gpu has chosen among the card's models."""
    named = gpu_named(name := next(iter(plan.request.gpus), ""))
    return name if named and not named.is_whole else plan.devices[0].name


def placement(plan: Plan, site: Site) -> GpuChoice:
    """Of the jobs of a run that is no fleet check."""
    if plan.devices[0].is_gpu:
        return site.gpu_choice(device_asked(plan))
    return GpuChoice(None, tuple(node for node in site.nodes if node.has(site.settings.features)))


def tasks_of(plan: Plan, order: Order, site: Site) -> list[Task]:
    """A network's frameworks and its baseline share a node, so that their ratios are fair."""
    if not order.every:
        return [Task(name=subject.name, subject=subject.name) for subject in plan.subjects]
    name, is_gpu = device_asked(plan), plan.devices[0].is_gpu
    if unknown := sorted(set(site.listed) - {node.name for node in site.nodes}):
        raise DlmarksError(f"Slurm has no node {unknown[0]} there", fix="`sinfo -N` lists them")
    tasks = []
    for node in (node for node in site.nodes if site.listed or node.has(order.settings.features)):
        offer = site.fleet_offer(name, node) if is_gpu else None
        if offer or site.listed or not is_gpu:
            tasks.append(Task(name=node.name, node=node.name, gpus=offer.count if offer else None))
    if not tasks:
        raise refusal(f"no node of the partition has a {name}", site.offers(site.nodes))
    return tasks


def submission_of(
    plan: Plan, machine: Machine, runtime: str, order: Order, tasks: list[Task], home: Home
) -> Submission:
    request = replace(
        plan.request,
        # The node is to make the same choices, from any folder and with any GPU in sight.
        gpus=(device_asked(plan),),
        runtime=runtime,
        quick=plan.quick,
        # A fleet's job sees all of a node's GPUs, which a study would otherwise join.
        ranks=plan.request.ranks or ((1,) if order.every else ()),
        study=name_or_path(plan.study_path),
        stacks=tuple(map(_absolute, plan.request.stacks)),
        networks=tuple(map(_absolute_network, plan.request.networks)),
        base=plan.request.base and _absolute(plan.request.base),
        # Its data sets are in DLMARKS_HOME by now, and a node may not see the copy.
        data=None,
    )
    options = order.options
    manifest = describe_run(
        plan,
        machine,
        runtime,
        command=options.command,
        worker_hash=options.worker.hash,
        time_mismatches=options.time_mismatches,
    )
    return Submission(
        plan=manifest,
        request={
            key: list(value) if isinstance(value, tuple) else value
            for key, value in json_keys.of_request(request).items()
        },
        options={
            "timeout_s": options.timeout_s,
            "baseline_limit_s": options.baseline_limit_s,
            "time_mismatches": options.time_mismatches,
        },
        slurm=order.settings.model_dump(mode="json"),
        every=order.every,
        loaded=order.loaded,
        tasks=tasks,
        home=str(home.root),
    )


def _absolute_network(name: str) -> str:
    return find_model(name).spelled(str) if names_a_model(name) else _absolute(name)


def _absolute(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.resolve()) if path.suffix and path.is_file() else name


def request_of(submission: Submission) -> Request:
    stored: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in submission.request.items()
    }
    sweeps = {name: stored.pop(key, ()) for key, name in json_keys.SWEEP_KEYS.items()}
    # Written out, a request whose fields hold their own names tells which field each key is of.
    names: dict[str, Any] = {field.name: field.name for field in fields(Request)} | {"sweeps": {}}
    field_of = json_keys.of_request(Request(**names))
    return Request(sweeps=sweeps, **{field_of[key]: value for key, value in stored.items()})


def scripts_for(
    run: SubmittedRun,
    submission: Submission,
    wanted: Sequence[int],
    site: Site,
    machine: Machine,
) -> Iterator[tuple[list[int], str]]:
    """One array for a spread run. A fleet has a job a node, since an array cannot pin its tasks."""
    settings, home = site.settings, Home(Path(submission.home))
    request = request_of(submission)
    plan = make_plan(request, for_the_nodes(machine, request))
    limit = {"baseline_limit_s": submission.options["baseline_limit_s"]}
    if not submission.every:
        subjects = (submission.tasks[index].subject for index in wanted)
        cases = [[case for case in plan.cases if case.network.name == name] for name in subjects]
        filled = resources.completed(settings, plan, cases, placement(plan, site), **limit)
        yield (
            list(wanted),
            batch_script(filled, run.path, home, wanted, is_array=True, nodes=plan.nodes),
        )
        return
    nodes = {node.name: node for node in site.nodes}
    for index in wanted:
        task = submission.tasks[index]
        # All of a node's GPUs are asked for, so that they can be counted and none is in other use.
        gpus = task.gpus or 1
        rounds = (gpus + submission.loaded) if submission.every == "gpu" else 1
        node = nodes.get(task.node or "")
        partition = settings.partition or (node.partition if node else None)
        pinned = settings.model_copy(update={"nodelist": task.node, "partition": partition})
        filled = resources.completed(
            pinned,
            plan,
            [plan.cases],
            _on_node(plan, site, node),
            gpus=gpus,
            rounds=rounds,
            **limit,
        )
        yield [index], batch_script(filled, run.path, home, [index], is_array=False)


def _on_node(plan: Plan, site: Site, node: Node | None) -> GpuChoice:
    own = (node,) if node else ()
    if not plan.devices[0].is_gpu or site.settings.names_gpus:
        return GpuChoice(None, own)
    offer = site.fleet_offer(device_asked(plan), node) if node else None
    # A listed node that seems to lack the card gets a job, which then says what it has.
    return GpuChoice(offer.kind if offer else "" if site.counts_gpus else None, own)


def for_the_nodes(machine: Machine, request: Request) -> Machine:
    """A login node's own GPU, driver and cores say nothing of what a job will get."""
    most = max(request.threads, default=1) * max(request.ranks, default=1)
    cpu = machine.cpu
    if most > cpu.max_threads:
        cpu = replace(cpu, allowed=tuple(range(most)), quota=None)
    return replace(machine, cpu=cpu, survey=GpuSurvey(obstacle="a login node's does not count"))


def submit_missing(
    run: SubmittedRun, settings: SlurmSettings, machine: Machine, progress: Progress
) -> list[str]:
    """Submits the tasks that are neither finished nor in the queue, and returns the jobs' ids."""
    submission, site = run.read(), Site.as_far_as_known(settings)
    ids: list[str] = []
    with RunFolder(run.path).exclusive():
        (run.path / "jobs").mkdir(exist_ok=True)
        wanted = [state.index for state in task_states(run, submission) if state.is_missing]
        down = {
            node.name: node.state for node in site.nodes if not node.is_usable(settings.options)
        }
        for index in [index for index in wanted if submission.tasks[index].node in down]:
            node = submission.tasks[index].name
            progress.notice(f"{node} is {down[node]}, so it gets no job.")
            run.mark_ended(index, f"Slurm has it as {down[node]}")
            wanted.remove(index)
        refusals, earlier = [], len(run.jobs())
        for tasks, script in scripts_for(run, submission, wanted, site, machine) if wanted else ():
            try:
                job, cluster = slurm.submit(script)
            except DlmarksError as error:
                refusals.append(error)
                continue
            is_array, place = not submission.every, earlier + len(ids)
            run.add_job(Job(id=job, tasks=tasks, is_array=is_array, cluster=cluster, place=place))
            ids.append(job)
    if refusals and not ids:
        raise refusals[0]
    if refusals:
        progress.notice(f"Warning: {count_of(len(refusals), 'job')} refused. {refusals[0]}")
    return ids
