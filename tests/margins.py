"""The errors on either side of a network's limits: of correct runs, and of planted faults.

Run as a script, it prints the rows of the table in docs/limits.md.
"""

import copy
import sys
from dataclasses import asdict
from functools import cache

from dlmarks.catalog.graph import walk
from dlmarks.catalog.lookup import find_network, shipped
from dlmarks.catalog.tolerances import tolerance_of
from dlmarks.dimensions import PRECISIONS
from dlmarks.home import Home
from dlmarks.provisioning.references import find_reference
from many_jobs import cpu_stack, job_for, run_jobs

LLAMA_FAULTS = ("interleaved rotation", "wrong grouping", "no causal mask")
# Their training does not fit beside its emulation. They have the layers of the 135M.
TOO_LARGE = ("llama-3.2-1b", "llama-3.1-8b")
MEASURED = [name for name in shipped("network") if name not in TOO_LARGE]


def roundings(network):
    """The arithmetic that a GPU may really use, for each precision."""
    sizes = {n["kernel"] for n in walk(network.layers) if n["type"] == "conv" and n["stride"] == 1}
    found = {
        "fp32": {"direct": {"order": 1}},
        "tf32": {"direct": {"order": 1}, "truncated": {"truncate": True}},
        "fp16": {"direct": {"order": 1}},
        "bf16": {"direct": {"order": 1}},
    }
    if 3 in sizes:
        for precision in ("fp32", "fp16"):
            found[precision]["Winograd 4x4"] = {"winograd": {3: "4x4"}}
    if 5 in sizes:
        for precision in ("fp32", "tf32", "fp16"):
            for tile in ("9x9", "9x9 thirds"):
                found[precision][f"Winograd {tile}"] = {"winograd": {5: tile}}
    return found


def faults(network):
    """Every structural fault that the network has a place for, as changes to its job."""
    nodes = list(walk(network.layers))

    def having(**wanted):
        return [n for n in nodes if all(n.get(key) == value for key, value in wanted.items())]

    def built(targets, change):
        graph = copy.deepcopy(network.graph())
        for node in walk(graph["layers"]):
            if node["name"] in [target["name"] for target in targets]:
                node.update(change(node))
        return {"built": graph} if targets else None

    def planted(name, targets=True):
        return {"fault": name} if targets else None

    def shifted(node):
        before, after = node["padding"]
        return {"padding": [before - 1, after + 1]}

    activated = [n for n in nodes if n.get("activation", "none") != "none"]
    convolutions = [n for n in having(type="conv") if n["kernel"] > 1]
    padded = [n for n in convolutions if n["padding"][0]]
    pools = [n for n in network.layers if n["type"] == "max-pool"]
    found = {
        "half the batch skipped": planted("half_batch_skipped"),
        "half the batch unlearnt": planted("half_batch_unlearnt"),
        "a gradient dropped": planted("gradient_dropped"),
        "a ReLU on the logits": built(nodes[-1:], lambda n: {"activation": "relu"}),
        "an activation missing": built(activated[-1:], lambda n: {"activation": "none"}),
        "a kernel flipped": planted("kernel_flipped", convolutions),
        "padding shifted": built(padded[-1:], shifted),
        "pools shifted": built([n for n in pools if n["padding"][0]], shifted),
        "wrong kind of pool": built(
            [n for n in pools if not any(n["padding"])][-1:], lambda n: {"type": "average-pool"}
        ),
        "wrong flatten order": planted(
            "wrong_flatten_order", [n for n in having(type="flatten") if min(n["input"]) > 1]
        ),
        "branches swapped": built(
            having(type="concat")[3:4], lambda n: {"branches": n["branches"][::-1]}
        ),
        "batch-norm epsilon": built(having(type="batch-norm"), lambda n: {"epsilon": 1e-3}),
        "gates swapped": planted("gates_swapped", having(type="lstm")),
        "state lost": planted("state_lost", having(carry_state=True)),
        "no causal mask": built(having(causal=True), lambda n: {"causal": False}),
        "half the heads": built(having(type="attention"), lambda n: {"heads": n["heads"] // 2}),
    }
    if network.is_decoder:
        found |= {name: {"llama_fault": name} for name in LLAMA_FAULTS}
        found["theta 10,000"] = built(having(type="rotary-attention"), lambda n: {"theta": 1e4})
    return {name: changes for name, changes in found.items() if changes}


def limits_of(network, precision):
    return tolerance_of(precision, on_gpu=True, network=network)


@cache
def measure(name):
    """The answers of the correct runs and of the faulty ones, for each precision.

    A fault's error dwarfs rounding, so it is planted in fp32, once for each way of measuring.
    """
    network, stack = find_network(name), cpu_stack("pytorch")
    network = network.resolved(32) if network.is_decoder else network
    reference = find_reference(network, Home.from_environment())

    def job(limits, **changes):
        found = job_for(stack, network, reference, step="forward-backward", **changes)
        found["expected"]["tolerance"] = asdict(limits)
        return found

    def way(precision):
        return limits_of(network, precision).against_both_lengths

    jobs = {}
    for precision, kinds in roundings(network).items():
        limits = limits_of(network, precision)
        for kind, rounding in kinds.items():
            jobs[f"{precision}: {kind}"] = job(limits, precision=precision, rounding=rounding)
        for kind, changes in faults(network).items():
            jobs[f"{way(precision)}: {kind}"] = job(limits, **changes)
    answers = run_jobs(stack, jobs)
    return {
        precision: (
            {kind: answers[f"{precision}: {kind}"] for kind in kinds},
            {kind: answers[f"{way(precision)}: {kind}"] for kind in faults(network)},
        )
        for precision, kinds in roundings(network).items()
    }


def share_of_limit(answer, limits):
    """Of the error that comes nearest to its limit, or passes it furthest."""
    assert "verification" in answer, answer["reason"]
    held_to = {
        "logits": limits.logits,
        "loss": limits.logits,
        "gradient": limits.gradients,
        "last_gradient": limits.last_gradients,
        "statistics": max(limits.update, limits.logits),
    }
    errors = answer["verification"]
    return max((errors.get(f"{k}_error") or 0) / limit for k, limit in held_to.items() if limit)


def margins(name, precision):
    """How many times the roughest correct run fits in the limits, and they in the least fault."""
    limits = limits_of(find_network(name), precision)
    correct, faulty = (
        [share_of_limit(answer, limits) for answer in answers.values()]
        for answers in measure(name)[precision]
    )
    return 1 / max(correct), min(faulty)


if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURED:
        cells = ("{:.2g} / {:.2g}".format(*margins(name, precision)) for precision in PRECISIONS)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
