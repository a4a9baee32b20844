"""The dlmarks command: its subcommands, its signals and its exit status."""

import errno
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn

import click

from dlmarks.cli import (
    accept,
    checks,
    cluster,
    completion,
    images,
    inspect,
    portable,
    report,
    run,
    share,
)
from dlmarks.cli.help import Command, Group, examples_of
from dlmarks.errors import DlmarksError, printable_lines

BAD_REQUEST = 2
_COMMANDS = (
    run.run,
    inspect.plan,
    report.report,
    report.compare,
    share.share,
    accept.accept,
    cluster.submit,
    cluster.status_,
    cluster.resubmit,
    cluster.cancel,
    cluster.work,
    images.build,
    checks.audit,
    checks.doctor,
    checks.test_gpu,
    images.render,
    run.exec_,
    inspect.list_,
    inspect.schema,
    portable.reproduce,
    portable.bundle,
    portable.load,
    portable.install_apptainer,
    portable.clean,
    images.lock,
    images.reference,
    completion.completion,
)


class _Stopped(BaseException):
    """A signal asked us to stop. Unwinding ends the worker and removes what is half made."""

    def __init__(self, number: int) -> None:
        self.number = number


@click.group(
    cls=Group,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples_of("dlmarks"),
)
@click.version_option(package_name="dlmarks", prog_name="dlmarks")
def cli() -> None:
    """Deep-learning benchmarks in containers, verified before they are timed.

    Downloads and images are kept in DLMARKS_HOME, by default ~/.cache/dlmarks.
    """


for _command in (cli, *_COMMANDS):
    click.option(
        "--debug", is_flag=True, expose_value=False, help="Show a traceback with any error."
    )(_command)
for _command in _COMMANDS:
    completion.suggest_values(_command)
    cli.add_command(Command.like(_command))


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _stop)
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(invoke(sys.argv[1:]))


def _fill_closed_streams() -> None:
    """Opened in order, each gets its stream's number, which a result's file would otherwise get."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115


def invoke(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    try:
        status = cli.main(arguments, "dlmarks", standalone_mode=False, obj=list(arguments))
    except click.ClickException as error:
        error.show(said := io.StringIO())
        click.echo(printable_lines(said.getvalue()), err=True, nl=False)
        return BAD_REQUEST
    except _Stopped as stop:
        click.echo(f"dlmarks: stopped by {signal.Signals(stop.number).name}", err=True)
        return 128 + stop.number
    except Exception as error:
        if "--debug" in arguments:
            traceback.print_exc()
        click.echo(f"dlmarks: error: {_explained(error)}", err=True)
        return BAD_REQUEST
    return int(status or 0)


def _stop(number: int, _: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    raise _Stopped(number)


def _explained(error: Exception) -> DlmarksError:
    if isinstance(error, DlmarksError):
        return error
    if isinstance(error, OSError) and error.errno:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        where = f": {error.filename}" if error.filename else ""
        return DlmarksError(
            os.strerror(error.errno) + where,
            fix="free some space, or move --out or DLMARKS_HOME" if is_full else None,
        )
    return DlmarksError(
        f"unexpected {type(error).__name__}: {error}",
        cause="a fault in dlmarks",
        fix="repeat the command with --debug, and report the traceback",
    )
