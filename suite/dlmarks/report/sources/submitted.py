"""From the parts of a run that Slurm carried out to one source."""

from dataclasses import replace
from pathlib import Path

from dlmarks.progress import count_of, first_of
from dlmarks.report.cells.cell import FleetNode, Source
from dlmarks.report.sources.runs import add_case, complete
from dlmarks.results.submission import SubmittedRun, decisive_cases


def load_submitted(path: Path) -> Source:
    run = SubmittedRun(path)
    submission = run.read()
    titles = {network.name: network.title for network in submission.plan.networks}
    source = Source(str(path), titles=titles, manifest=submission.plan)
    unended, hosts = [], {}
    for index, task in enumerate(submission.tasks):
        parts = run.parts(index, source.warnings)
        for part, key, _ in decisive_cases(parts):
            case = next(case for case in part.manifest.cases if case.key == key)
            add_case(source, case, part.history(key), part.manifest, part.folder)
            hosts[key.host] = part.manifest
        ending = run.ending(index)
        unended += [f"{task.name} ({ending.splitlines()[0]})" if ending else task.name] * (
            ending != ""
        )
        if task.node:
            trouble = (ending or "").partition("\n")[0] or (
                "its job did not finish" if ending is None else None
            )
            source.fleet.append(FleetNode(task.node, task.gpus, trouble))
    # Cases that were dealt out to nodes of one kind belong in one table.
    pool = None if submission.every else ", ".join(sorted(hosts))
    source.cells = [
        replace(c, run=submission.plan.id, setting=replace(c.setting, source=str(path), pool=pool))
        for c in source.cells
    ]
    if first_part := next(iter(hosts.values()), None):
        on_nodes = {"host": first_part.host.model_copy(update={"name": pool or "each node"})}
        source.manifest = submission.plan.model_copy(
            update=on_nodes | {"devices": first_part.devices}
        )
    complete(source, submission.plan, path)
    if unended:
        listed = first_of(unended)
        source.warnings.append(
            f"Not finished: {count_of(len(unended), 'task')} of {path}: {listed}."
        )
    return source
