"""All the observations of one run."""

from collections.abc import Callable, Iterator

from dlmarks.health.judging import counters, inventory, joint_loads, network, single_loads
from dlmarks.health.judging.measures import PORTS, completion_of
from dlmarks.health.judging.observations import Node, Observation, Subject
from dlmarks.results.health import NODE, Check, Standard
from dlmarks.results.health_folder import HealthRun

_OF_LOADS: dict[Check, Callable[[Node], Iterator[Observation]]] = {
    "burn": single_loads.burns,
    "memory": single_loads.memory_tests,
    "links": joint_loads.links,
    "collectives": joint_loads.collectives,
    "training": single_loads.trainings,
}


def observe(run: HealthRun, standard: Standard) -> list[Observation]:
    found = list(_observations(run, standard))
    # Having no InfiniBand is worth a line only where others have it.
    if not any(o.measure is PORTS and (o.value or o.limit) for o in found):
        return [o for o in found if o.measure is not PORTS or _is_known(standard)]
    return found


def _is_known(standard: Standard) -> bool:
    return any(known.measure == PORTS.key and known.value for known in standard.known_good)


def _observations(run: HealthRun, standard: Standard) -> Iterator[Observation]:
    options = run.order.options
    tasks = {task.nodes[0]: task for task in run.order.tasks if len(task.nodes) == 1}
    nodes = {r.host: Node(r, standard, tasks.get(r.host)) for r in run.nodes}
    for node in nodes.values():
        if "inventory" in options.checks:
            yield from inventory.of_node(node, bool(options.loads))
        if "counters" in options.checks:
            yield from counters.of_node(node, bool(options.loads))
        for check in options.loads:
            if node.record.devices:
                yield from _OF_LOADS[check](node)
            else:
                yield from node.whole().unfinished(check, None, node.why_unstarted())
    if "inventory" in options.checks:
        yield from inventory.of_fleet(list(nodes.values()))

    hosts = {host for task in run.order.tasks for host in task.nodes}
    subjects = {host: Subject(host, NODE, "", False, {}) for host in hosts}
    subjects |= {host: node.whole() for host, node in nodes.items()}
    silent_pairs = [((t.nodes[0], t.nodes[1]), why) for t, why in run.silent if t.nodes[1:]]
    yield from network.of_pairs(run.pairs, silent_pairs, nodes, subjects)
    for task, why in run.silent:
        for check in options.checks if len(task.nodes) == 1 else ():
            yield subjects[task.nodes[0]].gets(completion_of(check), "NOT RUN", why)
