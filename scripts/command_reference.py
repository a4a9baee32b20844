"""Writes the command reference to the file named, from the same definitions as --help."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from markdown.extensions.toc import slugify

from dlmarks.cli.examples import EXAMPLES
from dlmarks.cli.help import JOBS, Command
from dlmarks.cli.main import cli

INTRODUCTION = """\
# Commands

<!-- Generated from the code by `make docs`. Edit the commands' help, and not this file. -->

`dlmarks COMMAND --help` prints the same text. Every command takes `--debug`, which adds a
traceback to an error. Options marked \\* can be given more than once."""
# Options are listed once if there are this many, and this many commands have them all.
LEAST_SHARED = 3
# A longer list of choices gets spaces, so that it can wrap.
WIDEST = 40

# A flag, with those values that follow one in the help's sentences.
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*( (cpu|gpu|csv)\b)?")

# An option's heading in --help, and its line in the page.
Listed = tuple[str, str]


def prose(text: str) -> str:
    """Help text as Markdown, in which a flag is code and a star is no emphasis."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = (FLAG.sub(r"`\g<0>`", part.replace("*", r"\*")) for part in parts[::2])
    return "".join(parts)


def in_words(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def options_of(command: Command) -> Iterator[Listed]:
    context = click.Context(command)
    for heading, options in command.sections(context).items():
        for option in options:
            record = option.get_help_record(context)
            if record and {"--debug", "--help"}.isdisjoint(option.opts):
                # The ranges of numbers are left to the errors, as in --help.
                text = re.sub(r"\s*\[[\d.<=]*x[<>][\d.=]*\]$", "", record[1])
                flag = record[0].replace("|", " | ") if len(record[0]) > WIDEST else record[0]
                yield heading, f"- `{flag}`: {prose(text)}"


def shared_groups(options: dict[str, list[Listed]]) -> dict[tuple[str, ...], list[Listed]]:
    users = defaultdict(list)
    for name, listed in options.items():
        for _, line in listed:
            users[line].append(name)
    groups: dict[tuple[str, ...], list[Listed]] = {}
    for names in map(tuple, users.values()):
        groups[names] = [each for each in options[names[0]] if tuple(users[each[1]]) == names]
    return {
        names: listed
        for names, listed in groups.items()
        if min(len(names), len(listed)) >= LEAST_SHARED
    }


def title_of(names: tuple[str, ...]) -> str:
    if len(names) > LEAST_SHARED:
        return f"Options of {in_words([*names[:2], 'others'])}"
    return f"Options of {in_words(names)}"


def description(command: Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        first, *lines = (line.strip() for line in paragraph.splitlines())
        yield ", ".join(f"`{line}`" for line in lines) if first == "\b" else prose(paragraph)


def command_section(
    command: Command, own: list[Listed], shared: list[tuple[str, ...]]
) -> Iterator[str]:
    name = str(command.name)
    pieces = command.collect_usage_pieces(click.Context(command))
    yield f"### dlmarks {name}"
    if arguments := [piece for piece in pieces if piece != "[OPTIONS]"]:
        yield f"`dlmarks {name} {' '.join(arguments)}`"
    yield from description(command)
    examples = (f"# {purpose}\n{line}" for purpose, line in EXAMPLES[name].items())
    yield "\n".join(["```sh", *examples, "```"])
    if own:
        yield "\n".join(line for _, line in own)
    if shared:
        links = (f"[{t.lower()}](#{slugify(t, '-')})" for t in map(title_of, shared))
        yield f"It takes {in_words(f'the {link}' for link in links)}."


def shared_section(names: tuple[str, ...], listed: list[Listed]) -> Iterator[str]:
    yield f"### {title_of(names)}"
    if len(names) > LEAST_SHARED:
        yield f"These apply to {in_words(f'`{name}`' for name in names)}."
    lines = defaultdict(list)
    for heading, line in listed:
        lines[heading if len(names) > LEAST_SHARED else ""].append(line)
    for heading, under in lines.items():
        if heading not in ("", "Options"):
            yield f"#### {heading}"
        yield "\n".join(under)


def blocks() -> Iterator[str]:
    commands = {
        name: command
        for name, command in cli.commands.items()
        if isinstance(command, Command) and not command.hidden
    }
    options = {name: list(options_of(command)) for name, command in commands.items()}
    groups = shared_groups(options)
    shared_lines = {line for listed in groups.values() for _, line in listed}
    yield INTRODUCTION
    for job, names in JOBS.items():
        yield f"## {job}"
        for name in names:
            own = [each for each in options[name] if each[1] not in shared_lines]
            yield from command_section(commands[name], own, [g for g in groups if name in g])
    yield "## Shared options"
    for group, listed in groups.items():
        yield from shared_section(group, listed)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n\n".join(blocks()) + "\n")
