"""Shell completion: the command that turns it on, and the values that click cannot know."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    add_completion_class,
    get_completion_class,
)

from dlmarks.checks.topics import TOPICS, as_argument
from dlmarks.cli.choices import NearestChoice
from dlmarks.dimensions import CPU, SWEPT

if TYPE_CHECKING:
    from dlmarks.catalog.lookup import Kind

_PUBLISHED = "published:"
_BREAKS = (":", "=")


@click.command()
@click.argument("shell", type=NearestChoice("bash", "zsh", "fish"))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that lets the Tab key complete dlmarks' command lines.

    It completes commands, options and paths, and the names of studies, networks, frameworks,
    stacks and GPUs. The dlmarks command must be on your PATH.
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "dlmarks", "_DLMARKS_COMPLETE").source())


@add_completion_class
class _Bash(BashComplete):
    """Bash splits published:NAME and --study=NAME into three words, and replaces only the last."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        words: list[str] = []
        for word in (*args, incomplete):
            if words and word and (word in _BREAKS or words[-1].endswith(_BREAKS)):
                words[-1] += word
            else:
                words.append(word)
        found = super().get_completions(words[:-1], words[-1])
        kept = "".join(words[-1].rpartition("=")[2].rpartition(":")[:2])
        return [CompletionItem(item.value.removeprefix(kept), item.type) for item in found]


class _Suggested(click.types.StringParamType):
    """Any text, which is checked later. The names are read only when Tab is pressed."""

    def __init__(
        self, names: Callable[[], Iterable[str]] = tuple, *, otherwise: str | None = None
    ) -> None:
        self._names = names
        # What the shell completes where no name fits: a "file" or a "dir".
        self._otherwise = otherwise

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        if found := [name for name in self._names() if name.startswith(incomplete.lower())]:
            return [CompletionItem(name) for name in found]
        return [CompletionItem(incomplete, type=self._otherwise)] if self._otherwise else []


class _Source(click.types.StringParamType):
    """Mostly a path, so a published table is offered only once its name has been begun."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        tables = _shipped("published table") if incomplete.startswith("pub") else []
        names = [_PUBLISHED + name for name in tables]
        found = [CompletionItem(name) for name in names if name.startswith(incomplete)]
        return found or [CompletionItem(incomplete, type="file")]


def _shipped(kind: "Kind") -> list[str]:
    from dlmarks.catalog.lookup import shipped

    return list(shipped(kind))


def _gpus(*others: str) -> list[str]:
    from dlmarks.catalog.lookup import shipped_gpus

    return [*others, *(gpu.name for gpu in shipped_gpus())]


def _frameworks() -> Iterable[str]:
    from dlmarks.catalog.framework import FRAMEWORK_NAMES

    return FRAMEWORK_NAMES


def _runtimes() -> Iterable[str]:
    from dlmarks.planning.request import RUNTIMES

    return RUNTIMES


def _scalings() -> Iterable[str]:
    from dlmarks.planning.request import SCALINGS

    return SCALINGS


_FILE, _FOLDER = _Suggested(otherwise="file"), _Suggested(otherwise="dir")
# By an option's flag or an argument's name, in whichever command.
_TYPES: dict[str, click.types.StringParamType] = {
    "--study": _Suggested(partial(_shipped, "study"), otherwise="file"),
    "--network": _Suggested(partial(_shipped, "network"), otherwise="file"),
    "--stack": _Suggested(partial(_shipped, "stack"), otherwise="file"),
    "--framework": _Suggested(_frameworks),
    "--runtime": _Suggested(_runtimes),
    "--scaling": _Suggested(_scalings),
    "--check": _Suggested(lambda: map(as_argument, TOPICS)),
    "--base": _Suggested(lambda: ["bootstrap"], otherwise="file"),
    "--common-with": _Suggested(_gpus),
    **dict.fromkeys(["--gpu", "--baseline"], _Suggested(partial(_gpus, CPU))),
    **dict.fromkeys(["--python", "--image", "--pip", "command"], _FILE),
    **dict.fromkeys(["--data", "--image-folder"], _FOLDER),
    **dict.fromkeys(["sources", "source", "old", "new", "--expect"], _Source()),
    **{f"--{each.name}": _Suggested(partial(tuple, each.choices)) for each in SWEPT},
}


def suggest_values(command: click.Command) -> None:
    """For its parameters that take any text. Paths and choices complete by themselves."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _TYPES.get(parameter.opts[0], parameter.type)
