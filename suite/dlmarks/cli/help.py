"""The layout of --help: commands by their job, options by their subject, and then examples."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import click

from dlmarks.cli.examples import EXAMPLES
from dlmarks.dimensions import SWEPT

# In the order of `dlmarks --help`, each with what it does in one line.
JOBS: dict[str, dict[str, str]] = {
    "Measure speed": {
        "plan": "Show what a run would do, download and take in time.",
        "run": "Build what is missing, verify, time and print the result.",
        "reproduce": "Repeat an earlier run, and compare the two.",
        "list": "List the studies, networks, GPUs and stacks.",
    },
    "Read results": {
        "report": "Make tables, figures or a web page from results.",
        "compare": "Tell whether one run is slower than another.",
        "share": "Write a run as one file that names no machine.",
    },
    "Check a machine": {
        "doctor": "Find what stops a run here, and say how to mend it.",
        "accept": "Test whether a node or a whole cluster is healthy.",
        "test-gpu": "Check on a GPU that dlmarks measures what it says.",
        "audit": "Prove, with no GPU, that the images will run on one.",
    },
    "Run on a Slurm cluster": {
        "submit": "Build here, and run on the cluster's nodes.",
        "status": "Show how far a submitted run has got.",
        "resubmit": "Submit what a run still lacks.",
        "cancel": "Cancel a submitted run's jobs.",
    },
    "Prepare images, or work offline": {
        "build": "Download and build the images, and time nothing.",
        "bundle": "Pack images and dlmarks into one file.",
        "load": "Take in images that were built elsewhere.",
        "render": "Write each image's Dockerfile and Singularity.def.",
    },
    "Bring your own code": {
        "exec": "Run any command in a framework's image.",
        "lock": "Choose the versions of a stack's packages afresh.",
        "reference": "Compute the results that a network is verified against.",
        "schema": "Print the JSON Schema of network or study files.",
    },
    "Set up and tidy": {
        "completion": "Let the Tab key complete commands and names.",
        "install-apptainer": "Install Apptainer, with no root.",
        "clean": "Show what dlmarks keeps on disk, or free it.",
    },
}

_SLURM = "partition nodelist account constraint time gres cores memory sbatch"
_EXPECTED = "limits expect tolerance expect-gpus expect-link-width"
# The flags under each heading, in their order. A flag that is under none comes first.
_SECTIONS = {
    "What to run": "study network framework batch quick data image-folder trust-remote-code",
    "Where to run it": "gpu driver cpu-baseline threads ranks scaling nodes",
    "How a step is run": " ".join(each.name for each in SWEPT)
    + " tuned workers largest-batch ignore-memory",
    "How long to measure": "repeats target budget sustain timeout baseline-limit time-mismatches",
    "Which software": "runtime stack image python pip cuda cudnn common-with base",
    "Slurm": f"{_SLURM} every loaded wait dry-run",
    "What passes": _EXPECTED,
    "General": "debug help",
}
_OWN_SECTIONS = {
    "accept": {
        "What to test": "gpu minutes passive check ranks timeout rehearse",
        "What passes": _EXPECTED,
        "Slurm": _SLURM,
        "Which software": "runtime stack python base driver",
        "General": "debug help",
    },
    "report": {
        "Reading another tool's table": "unit set",
        "What passes": _EXPECTED,
        "General": "debug help",
    },
}
_FIRST = "Options"
# A shorter list is easier to read in one piece.
_MOST_UNDER_ONE_HEADING = 10
# A longer list of choices moves from beside the flag into its text, where it can wrap.
_WIDEST_FLAG = 40
# Such as [0<x<=1000000.0], which helps nobody until an error says it.
_RANGE = re.compile(r"\s*\[[\d.<=]*x[<>][\d.=]*\]$")


class Command(click.Command):
    @classmethod
    def like(cls, plain: click.Command) -> "Command":
        """The same command, with this layout and its examples."""
        name = str(plain.name)
        summaries = (commands[name] for commands in JOBS.values() if name in commands)
        return cls(
            name,
            context_settings=plain.context_settings,
            callback=plain.callback,
            params=plain.params,
            help=plain.help,
            short_help=next(summaries, None),
            epilog="\n\n".join(filter(None, [plain.epilog, examples_of(name)])),
            hidden=plain.hidden,
        )

    def sections(self, ctx: click.Context) -> dict[str, list[click.Option]]:
        """The options under their headings."""
        shown = (p for p in self.get_params(ctx) if isinstance(p, click.Option) and not p.hidden)
        options = {max(option.opts, key=len).lstrip("-"): option for option in shown}
        is_long = len(options) > _MOST_UNDER_ONE_HEADING
        headings: Mapping[str, str] = _OWN_SECTIONS.get(str(self.name), _SECTIONS)
        named = {
            heading: [options.pop(flag) for flag in flags.split() if flag in options]
            for heading, flags in (headings.items() if is_long else ())
        }
        everything = {_FIRST: list(options.values()), **named}
        return {heading: listed for heading, listed in everything.items() if listed}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in self.sections(ctx).items():
            with formatter.section(heading):
                formatter.write_dl([_row(option, ctx) for option in options], col_max=22)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Not indented, so that "Examples:" is a heading like the others."""
        if self.epilog:
            formatter.write_paragraph()
            formatter.write_text(self.epilog)


class Group(Command, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, summaries in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])
        super().format_options(ctx, formatter)


def examples_of(name: str) -> str:
    # After \b, click leaves a paragraph's lines as they are.
    return "\n".join(["\b", "Examples:", *_example_lines(name)]) if name in EXAMPLES else ""


def _example_lines(name: str) -> Iterator[str]:
    for purpose, line in EXAMPLES[name].items():
        yield f"  # {purpose}"
        yield f"  {line}"


def _row(option: click.Option, ctx: click.Context) -> tuple[str, str]:
    record = option.get_help_record(ctx)
    assert record
    flag, text = record[0], _RANGE.sub("", record[1])
    choices: Any = getattr(option.type, "choices", None)
    if choices and len(flag) > _WIDEST_FLAG:
        return f"{flag.partition(' [')[0]} NAME", f"One of {', '.join(choices)}. {text}"
    return flag, text
