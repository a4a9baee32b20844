"""The commands that only look: plan, list and schema."""

import json
from typing import TYPE_CHECKING, Any

import click

from dlmarks.cli.choices import NearestChoice, format_option
from dlmarks.cli.selection import plan_here, selecting_command

if TYPE_CHECKING:
    from dlmarks.planning.request import Request

_KINDS = ("stacks", "networks", "studies", "gpus", "published", "datasets")
# A longer one gets a line for each entry.
_WIDEST_LIST = 60


@selecting_command("plan")
@format_option("table", "json")
def plan(request: "Request", output_format: str) -> None:
    """Show what would run, and what that would cost in downloads, disk and time.

    It needs no GPU, engine or network, and changes nothing. What is already downloaded or built
    is not counted.
    """
    from dlmarks import json_keys
    from dlmarks.home import Home
    from dlmarks.planning.document import plan_document, plan_text
    from dlmarks.progress import Progress
    from dlmarks.provisioning.foresight import foresee
    from dlmarks.running.cost import cost_of
    from dlmarks.running.cost_text import cost_text

    made, machine = plan_here(request, Progress(), timed=True)
    as_run, store = foresee(made, machine, Home.from_environment())
    cost = cost_of(as_run, store, machine)
    if output_format == "json":
        click.echo(json.dumps(plan_document(made) | {"cost": json_keys.of_cost(cost)}, indent=2))
        return
    click.echo(plan_text(made))
    if made.cases:
        click.echo(f"\n{cost_text(cost, made, as_run)}")


@click.command("list")
@click.argument("kind", type=NearestChoice(*_KINDS), required=False)
@format_option("table", "json")
def list_(kind: str | None, output_format: str) -> None:
    """List the stacks, networks, studies, GPUs, tables and data sets."""
    from dlmarks.catalog.listing import listing
    from dlmarks.planning.document import fitted_table

    found = {name: listing(name) for name in ([kind] if kind else _KINDS)}
    if output_format == "json":
        click.echo(json.dumps({"format_version": 1, **found}, indent=2))
        return
    shown = {name: [_in_brief(name, row) for row in rows] for name, rows in found.items()}
    tables = [
        fitted_table(
            [[_text(value) for value in row.values()] for row in rows], [name, *list(rows[0])[1:]]
        )
        for name, rows in shown.items()
    ]
    click.echo("\n\n".join(tables))


@click.command()
@click.argument("kind", type=NearestChoice("network", "study"))
def schema(kind: str) -> None:
    """Print the JSON Schema of network or study files."""
    from dlmarks.catalog.schemas import json_schema

    click.echo(json_schema(kind))


def _in_brief(kind: str, row: dict[str, Any]) -> dict[str, Any]:
    """To fit 80 columns. What is left out can be read from the name, and is in the JSON."""
    if kind == "networks":
        return {key: value for key, value in row.items() if key != "title"}
    if kind != "stacks":
        return row
    return {
        "name": row["name"] + " (retired)" * row["retired"],
        "cuda": row["cuda"],
        "cudnn": row["cudnn"],
        "capability": row["cuda"] and f"{row['min_capability']}-{row['max_capability']}",
        "driver from": row["min_driver"],
    }


def _text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        words = [each if isinstance(each, str) else f"{each:g}" for each in value]
        return ("\n" if len(", ".join(words)) > _WIDEST_LIST else ", ").join(words) or None
    return f"{value:,}" if isinstance(value, int) else value
