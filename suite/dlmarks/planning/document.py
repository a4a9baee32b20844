"""A plan as JSON for scripts, and as text for people."""

import textwrap
from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from dlmarks import json_keys
from dlmarks.catalog.graph import Network
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.tolerances import tolerance_of
from dlmarks.kind import KINDS, traits_of
from dlmarks.planning.devices import Device
from dlmarks.planning.language import estimated_memory
from dlmarks.planning.plan import Case, Plan
from dlmarks.planning.settings import lack_of, precisions_in
from dlmarks.progress import count_of, format_bytes, format_duration

FORMAT_VERSION = 1
WIDTH = 80
# Text in a column is not wrapped more tightly than this.
_NARROWEST_COLUMN = 16


def stack_summary(stack: Stack) -> dict[str, Any]:
    survey = stack.survey
    # A vendor's image may hold a pre-release, such as 2.8.0a0+5228986c39.
    stated = survey.contents.frameworks[stack.framework].partition("+")[0] if survey else None
    return {
        "name": stack.name,
        "framework": stack.framework,
        "version": stated or stack.version or None,
        "cuda": stack.gpu.cuda if stack.gpu else None,
        "cudnn": stack.gpu.cudnn if stack.gpu else None,
        "released": str(stack.released) if stack.released else None,
        "image": stack.image,
        "image_id": survey.id if survey else None,
    }


def plan_document(plan: Plan) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "study": plan.study.name,
        "quick": plan.quick,
        "processes": plan.timing.processes,
        "target_percent": plan.timing.target_percent,
        "devices": [json_keys.of_device(device) for device in plan.devices],
        "stacks": [stack_summary(stack) for stack in plan.stacks],
        "cases": [
            {
                **json_keys.of_case(case),
                "baseline": case.is_baseline,
                "label": plan.request.label,
                "parameters": case.network.facts.parameters,
                "macs": case.facts.macs,
                "estimated_memory": estimated_memory(case),
                "limits": _limits(case),
                "added_packages": list(plan.requirements_of(case)),
            }
            for case in plan.cases
        ],
        "skipped": [
            {"framework": s.framework, "device": s.device, "reason": s.reason} for s in plan.skipped
        ],
        "passed_over": [
            {"stack": p.stack, "device": p.device, "reason": p.reason} for p in plan.passed_over
        ],
        "cautions": plan.cautions,
    }


def _limits(case: Case) -> dict[str, Any] | None:
    """Where the precision is still to be chosen, those of the roughest that may be."""
    if not case.graph:
        return None
    each = (
        tolerance_of(precision, on_gpu=case.device.is_gpu, network=case.graph)
        for precision in precisions_in(case.precision)
        if not lack_of(precision, "standard", case.stack, case.device)
    )
    return json_keys.of_limits(max(each, key=lambda limits: (limits.gradients, limits.logits)))


def plan_text(plan: Plan) -> str:
    heading = (
        f"{plan.study.name}{' (quick)' if plan.quick else ''}: "
        f"{count_of(len(plan.cases), 'case')}, {count_of(plan.timing.processes, 'process')} each"
    )
    if target := plan.timing.target_percent:
        budget_s = plan.timing.case_budget_s * sum(case.aims_at_target for case in plan.cases)
        heading += f", and more to reach ±{target:g}% if {format_duration(budget_s)} allow"
    columns = {"stack": "name", "framework": "framework", "version": "version"}
    if not all(stack.survey for stack in plan.stacks):
        columns |= {"CUDA": "cuda", "cuDNN": "cudnn", "released": "released"}
    if all(stack.name.startswith(stack.framework) for stack in plan.stacks):
        del columns["framework"]
    columns |= {"image": "image"} if plan.request.images else {}
    stacks = [[each[key] for key in columns.values()] for each in map(stack_summary, plan.stacks)]
    networks = [
        [
            graph.name + (f" at {graph.tokens} tokens" if graph.is_resized else ""),
            ", ".join(dict.fromkeys(str(c.batch) for c in plan.cases if _runs(c, graph))),
            f"{graph.parameters:,}",
            f"{graph.macs:,}",
        ]
        for graph in plan.graphs
        if not graph.is_decoder
    ]
    parts = [wrapped(heading, *(_device_line(device, plan) for device in plan.devices))]
    if plan.cases:
        parts += [fitted_table(stacks, list(columns))]
    if networks:
        headers = ["network", "batch", "parameters", "MACs per sample"]
        parts += [fitted_table(networks, headers, numbers=3)]
    if decoders := _decoder_rows(plan):
        headers = ["language model", "step", "batch", "tokens", "parameters", "needs about"]
        parts += [fitted_table(decoders, headers, numbers=4)]
    if plan.models:
        models = [
            [m.name, ", ".join(dict.fromkeys(str(c.batch) for c in plan.cases if c.network is m))]
            for m in plan.models
        ]
        parts += [fitted_table(models, ["model, counted when it runs", "batch"], numbers=1)]
    parts += filter(None, [wrapped(*_what_is_timed(plan))])
    parts += [wrapped(f"Skipped {s.framework} on {s.device}: {s.reason}") for s in plan.skipped]
    return "\n\n".join([*parts, *_passed_over(plan)])


def _runs(case: Case, graph: Network) -> bool:
    return bool(case.graph and case.graph.reference_name == graph.reference_name)


def _decoder_rows(plan: Plan) -> list[list[Any]]:
    """The memory of one device, from the thriftiest framework and setting to the hungriest."""
    needs: dict[tuple[Any, ...], list[int]] = {}
    for case in (case for case in plan.cases if case.traits.is_averaged):
        if need := estimated_memory(case):
            step = "training" if case.step == "forward-backward-update" else case.step
            step += ", sharded" if case.sharding != "none" else ""
            row = (case.network.name, step, case.batch, case.sequence, f"{case.facts.parameters:,}")
            needs.setdefault(row, []).append(need)
    return [
        [*row, " to ".join(dict.fromkeys(map(format_bytes, (min(sizes), max(sizes)))))]
        for row, sizes in needs.items()
    ]


def _what_is_timed(plan: Plan) -> Iterator[str]:
    timed = [case for case in plan.cases if case.traits.is_averaged]
    steps, feeds = (dict.fromkeys(getattr(c, name) for c in timed) for name in ("step", "feed"))
    if timed:
        yield f"Timed step: {', '.join(steps)}. Input: {', '.join(feeds)}."
    settings = dict.fromkeys(f"{case.precision}, {case.mode}" for case in timed)
    if settings and list(settings) != ["fp32, standard"]:
        yield f"Precision and mode: {'; '.join(settings)}."
    if any(case.ranks > 1 for case in timed):
        counts = ", ".join(dict.fromkeys(str(case.ranks) for case in timed if not case.is_baseline))
        where = f"on up to {plan.nodes} nodes" if plan.nodes > 1 else "on one node"
        yield f"Ranks: {counts}, {where}, with {plan.request.scaling} scaling."
    for stack in plan.stacks:
        own = (case for case in plan.cases if case.stack.name == stack.name)
        if added := sorted({text for case in own for text in plan.requirements_of(case)}):
            yield f"Packages on top of {stack.name}: {', '.join(added)}."
    for task in KINDS:
        names = dict.fromkeys(case.network.name for case in plan.cases if case.task == task)
        if names and not traits_of(task).is_averaged:
            yield f"{traits_of(task).title}: {', '.join(names)}"


def _passed_over(plan: Plan) -> Iterator[str]:
    for device in dict.fromkeys(entry.device for entry in plan.passed_over):
        rows = [[entry.stack, entry.reason] for entry in plan.passed_over if entry.device == device]
        yield fitted_table(rows, [f"passed over for {device}", "because"])


def text_table(rows: list[list[Any]], headers: list[str], numbers: int = 0) -> str:
    """The last `numbers` columns are aligned to the right."""
    alignment = ["left"] * (len(headers) - numbers) + ["right"] * numbers
    return tabulate(rows, headers, disable_numparse=True, missingval="-", colalign=alignment)


def fitted_table(rows: list[list[Any]], headers: list[str], numbers: int = 0) -> str:
    """Where it is too wide, its longest phrases are wrapped. Names and numbers stay whole."""
    table = text_table(rows, headers, numbers)
    excess = max(map(len, table.splitlines())) - WIDTH
    phrases = [
        (len(line), index)
        for row in rows
        for index, cell in enumerate(row)
        for line in str(cell).splitlines()
        if " " in line
    ]
    if excess <= 0 or not phrases:
        return table
    length, column = max(phrases)
    width = max(length - excess, _NARROWEST_COLUMN)
    narrowed = [
        [
            wrapped(*str(cell).splitlines(), width=width) if index == column and cell else cell
            for index, cell in enumerate(row)
        ]
        for row in rows
    ]
    return text_table(narrowed, headers, numbers)


def wrapped(*lines: str, width: int = WIDTH) -> str:
    """Each goes on below itself, indented a little further."""
    return "\n".join(
        textwrap.fill(
            line,
            width,
            subsequent_indent=" " * (len(line) - len(line.lstrip()) + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines
    )


def _device_line(device: Device, plan: Plan) -> str:
    cases = [case for case in plan.cases if case.device == device]
    facts = [device.model or "not on this machine"]
    if device.is_gpu:
        assumed = " (assumed)" if device.driver_is_assumed else ""
        facts += [f"compute capability {device.capability}", f"driver {device.driver}{assumed}"]
    else:
        facts += dict.fromkeys(count_of(case.threads or 0, "thread") for case in cases)
        facts += ["as the baseline for speedups"] if cases[0].is_baseline else []
    return f"  {device.name}: {', '.join(facts)}"
