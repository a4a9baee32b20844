"""Verdicts as one page for a vendor, which needs no network, script or other file."""

import base64
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from dlmarks.health.formats import figures, summary
from dlmarks.health.formats.drain import drain_commands
from dlmarks.health.judging.verdicts import Assessment, natural, worst
from dlmarks.program import program_version
from dlmarks.report.formats.html import page_template
from dlmarks.results.health import Device, NodeRecord

# Longer lists are folded.
_OPEN_ROWS = 32
_MOST_CARDS = 60


def as_page(assessment: Assessment) -> str:
    run = assessment.run
    nodes = sorted(run.nodes, key=lambda node: natural(node.host))
    outcomes = {
        place: worst(v.outcome for v in own if v.subject.place == place)
        for own in assessment.by_host.values()
        for place in {v.subject.place for v in own}
    }
    devices = [(node, device) for node in nodes for device in node.devices]
    return page_template(Path(__file__).with_name("acceptance.html.j2")).render(
        outcome=assessment.outcome,
        headline=summary.headline(assessment),
        tally=summary.tally(assessment),
        facts=_facts(assessment),
        problems=summary.problems(assessment),
        known={(node.host, device.name): (node, device) for node, device in devices},
        drain=drain_commands(assessment),
        checks=run.order.options.checks,
        grid=summary.grid(assessment),
        criteria=list(summary.criteria(assessment)),
        burn=_images(figures.burn_plots(assessment)),
        collectives=_images(figures.collective_plots(assessment)),
        trends=_images(figures.trend_plots(assessment)),
        worse=[series for series in assessment.trends if series.is_worse],
        runs=[(Path(run.name).name, _date(run.order.created)) for run in assessment.runs],
        devices=[(node, d, outcomes.get((node.host, d.name)), _link(d)) for node, d in devices],
        date=_date,
        open_rows=_OPEN_ROWS,
        most_cards=_MOST_CARDS,
        version=program_version(),
    )


def _images(plots: Iterable[figures.Plot]) -> list[tuple[str, str]]:
    return [(plot.title, base64.b64encode(figures.draw(plot)).decode()) for plot in plots]


def _date(timestamp: str | None) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC" if timestamp else "not finished"


def _link(device: Device) -> str:
    link = device.under_load or device.wiring.slot
    return f"{link.generation} x{link.width}" if link.generation and link.width else ""


def _facts(assessment: Assessment) -> dict[str, str]:
    run, standard = assessment.run, assessment.standard
    nodes: list[NodeRecord] = run.nodes
    models = Counter(d.model for node in nodes for d in node.devices if d.is_gpu)
    models += Counter(node.cpu for node in nodes if not node.on_gpus)
    ends = [*(node.finished for node in nodes), *(pair.finished for pair in run.pairs)]
    software = (f"{d.stack} ({n.runtime})" for n in nodes for d in n.devices if d.stack)
    against = [*(entry["source"] for entry in standard.limits), standard.known_good_name]
    facts = {
        "Begun": _date(run.order.created),
        "Ended": _date(max(filter(None, ends), default=None)),
        "Hardware": ", ".join(f"{count} of {model}" for model, count in models.items()),
        "Driver": ", ".join(dict.fromkeys(node.driver for node in nodes if node.driver)),
        "Software": ", ".join(dict.fromkeys(software)),
        "Held against": ", ".join(dict.fromkeys(filter(None, against))),
        "Command": run.order.command,
    }
    return {name: text for name, text in facts.items() if text}
