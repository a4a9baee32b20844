"""From a plan to a submission, and from its unfinished tasks to jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from dlmarks import json_keys
from dlmarks.cluster import resources, slurm
from dlmarks.cluster.batch_script import batch_script
from dlmarks.cluster.settings import SlurmSettings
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
        if self.loaded and self.every != "gpu":
            raise DlmarksError("--loaded compares each GPU with itself", fix="add --every gpu")


def tasks_of(plan: Plan, order: Order, nodes: Sequence[Node]) -> list[Task]:
    """A network's frameworks and its baseline share a node, so that their ratios are fair."""
    if not order.every:
        return [Task(name=subject.name, subject=subject.name) for subject in plan.subjects]
    device, listed = plan.devices[0], order.settings.nodelist
    if unknown := sorted(set(slurm.host_names(listed) if listed else ()) - {n.name for n in nodes}):
        raise DlmarksError(f"Slurm has no node {unknown[0]} there", fix="`sinfo -N` lists them")
    tasks = []
    for node in (node for node in nodes if listed or node.has(order.settings.constraint)):
        # One partition may call one GPU by several names, or by none.
        gpus = (
            node.gpus.get(resources.gpu_type(device.name, [node]) or "") if device.is_gpu else None
        )
        if gpus or listed or not device.is_gpu:
            tasks.append(Task(name=node.name, node=node.name, gpus=gpus))
    if not tasks:
        raise DlmarksError(
            f"no node of the partition has a {device.name}",
            fix='`sinfo -N -o "%N %P %G"` shows what they have; choose with --partition',
        )
    return tasks


def submission_of(
    plan: Plan, machine: Machine, runtime: str, order: Order, tasks: list[Task], home: Home
) -> Submission:
    request = replace(
        plan.request,
        # The node is to make the same choices, from any folder and with any GPU in sight.
        gpus=(plan.devices[0].name,),
        runtime=runtime,
        quick=plan.quick,
        # A fleet's job sees all of a node's GPUs, which a study would otherwise join.
        ranks=plan.request.ranks or ((1,) if order.every else ()),
        study=name_or_path(plan.study_path),
        stacks=tuple(map(_absolute, plan.request.stacks)),
        networks=tuple(map(_absolute, plan.request.networks)),
        base=plan.request.base and _absolute(plan.request.base),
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
    settings: SlurmSettings,
    machine: Machine,
) -> Iterator[tuple[list[int], str]]:
    """One array for a spread run. A fleet has a job a node, since an array cannot pin its tasks."""
    nodes, home = known_nodes(settings), Home(Path(submission.home))
    request = request_of(submission)
    plan = make_plan(request, for_the_nodes(machine, request))
    limit = {"baseline_limit_s": submission.options["baseline_limit_s"]}
    if not submission.every:
        subjects = (submission.tasks[index].subject for index in wanted)
        cases = [[case for case in plan.cases if case.network.name == name] for name in subjects]
        filled = resources.completed(settings, plan, cases, nodes, **limit)
        yield (
            list(wanted),
            batch_script(filled, run.path, home, wanted, is_array=True, nodes=plan.nodes),
        )
        return
    for index in wanted:
        task = submission.tasks[index]
        # All of a node's GPUs are asked for, so that they can be counted and none is in other use.
        gpus = task.gpus or 1
        rounds = (gpus + submission.loaded) if submission.every == "gpu" else 1
        own = [node for node in nodes if node.name == task.node]
        partition = settings.partition or next((node.partition for node in own), None)
        pinned = settings.model_copy(update={"nodelist": task.node, "partition": partition})
        filled = resources.completed(
            pinned, plan, [plan.cases], own, gpus=gpus, rounds=rounds, **limit
        )
        yield [index], batch_script(filled, run.path, home, [index], is_array=False)


def known_nodes(settings: SlurmSettings) -> list[Node]:
    """None where Slurm cannot be asked: sbatch will then say what is wrong."""
    try:
        return slurm.nodes(settings.partition, settings.nodelist)
    except DlmarksError:
        return []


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
    submission, ids = run.read(), []
    with RunFolder(run.path).exclusive():
        (run.path / "jobs").mkdir(exist_ok=True)
        wanted = [state.index for state in task_states(run, submission) if state.is_missing]
        down = {
            node.name: node.state
            for node in known_nodes(settings)
            if not node.is_usable(settings.options)
        }
        for index in [index for index in wanted if submission.tasks[index].node in down]:
            node = submission.tasks[index].name
            progress.notice(f"{node} is {down[node]}, so it gets no job.")
            run.mark_ended(index, f"Slurm has it as {down[node]}")
            wanted.remove(index)
        refusals = []
        for tasks, script in (
            scripts_for(run, submission, wanted, settings, machine) if wanted else ()
        ):
            try:
                job = Job(id=slurm.submit(script), tasks=tasks, is_array=not submission.every)
            except DlmarksError as refusal:
                refusals.append(refusal)
                continue
            run.add_job(job)
            ids.append(job.id)
    if refusals and not ids:
        raise refusals[0]
    if refusals:
        progress.notice(f"Warning: {count_of(len(refusals), 'job')} refused. {refusals[0]}")
    return ids
