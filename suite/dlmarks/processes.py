"""Child processes that never outlive their call, and logs that never outgrow a limit."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dlmarks.diagnosis import diagnose
from dlmarks.errors import DlmarksError
from dlmarks.files import write_atomically

_KEPT_AT_EACH_END = 256 * 1024
_POLL_S = 0.2
# A process that is stuck in the driver of a dead GPU cannot be killed, and is left behind.
_KILL_WAIT_S = 120


class Output:
    """What a process printed. Of a flood, the start and the end are kept."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._left_out = 0

    def write(self, data: bytes) -> None:
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - _KEPT_AT_EACH_END)
        del self._tail[:excess]
        self._left_out += excess

    def text(self) -> str:
        gap = f"\n[{self._left_out} bytes left out]\n".encode() if self._left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def last_lines(self, count: int = 1) -> str:
        lines = [line.strip()[:300] for line in self.text().splitlines() if line.strip()]
        return "\n".join(lines[-count:])

    def failure(
        self, seen: str, log: Path, fix: str | None = None, kind: type[DlmarksError] = DlmarksError
    ) -> DlmarksError:
        """An error that quotes the end of this output and points to the whole of it."""
        cause = self.last_lines(3)
        if fault := diagnose(cause, self.text(), on_gpu=False):
            cause, fix = f"{fault.cause}\n{self.last_lines()}", fault.fix
        try:
            write_atomically(log, self.text())
        except OSError:
            return kind(seen, cause=cause, fix=fix)
        return kind(seen, cause=cause, fix=fix, log=log)


@dataclass(frozen=True)
class Exit:
    """How a process ended. As in a shell, death by signal N is code 128 + N."""

    code: int
    timed_out: bool = False
    out_of_memory: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    environment: Mapping[str, str] | None = None
    folder: Path | None = None


class Deadline:
    """Passes after `timeout_s`, or as soon as `stop` is set."""

    def __init__(self, timeout_s: float | None, stop: threading.Event | None = None) -> None:
        self._at = time.monotonic() + timeout_s if timeout_s else float("inf")
        self._stop = stop

    def has_passed(self) -> bool:
        return time.monotonic() >= self._at or bool(self._stop and self._stop.is_set())


def run_captured(
    command: Command,
    output: Output,
    timeout_s: float | None = None,
    stop: threading.Event | None = None,
) -> Exit:
    deadline = Deadline(timeout_s, stop)
    kills_before = kernel_oom_kills()
    with _started(command, captured=True) as process:
        timed_out = not _drain(process, output, deadline)
    code = _shell_code(process.returncode)
    return Exit(code, timed_out, was_oom_killed(code, kills_before))


def run_attached(command: Command) -> Exit:
    """Runs with the caller's standard streams."""
    with _started(command, captured=False) as process:
        process.wait()
    return Exit(_shell_code(process.returncode))


@contextmanager
def _started(command: Command, *, captured: bool) -> Iterator["subprocess.Popen[bytes]"]:
    # An interactive child needs the terminal; any other gets a group that can be killed whole.
    own_group = captured or not os.isatty(0)
    try:
        process = subprocess.Popen(
            command.argv,
            env=command.environment,
            cwd=command.folder,
            stdin=subprocess.DEVNULL if captured else None,
            stdout=subprocess.PIPE if captured else None,
            stderr=subprocess.STDOUT if captured else None,
            start_new_session=own_group,
        )
    except OSError as error:
        raise DlmarksError(f"cannot start {command.argv[0]}: {error.strerror}") from error
    with ExitStack() as stack:
        try:
            if process.stdout:
                stack.enter_context(process.stdout)
            if own_group:
                stack.enter_context(_guarded(process.pid))
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if own_group else os.kill)(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_KILL_WAIT_S)


@contextmanager
def _guarded(group: int) -> Iterator[None]:
    """Kills the group if this process is killed, which closes the guard's input.

    An orphaned build would otherwise write into the folder that the next one starts afresh.
    """
    script = f"read -r _; kill -9 -{group}"
    with subprocess.Popen(
        ["/bin/sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def _drain(process: "subprocess.Popen[bytes]", output: Output, deadline: Deadline) -> bool:
    """Copies output until the process ends (True) or the deadline passes (False)."""
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while not deadline.has_passed():
            has_ended = process.poll() is not None
            # A leftover grandchild may hold the pipe, and write to it, for ever. So after the
            # end it is read once more, which takes all that a pipe can hold.
            if selector.select(0 if has_ended else _POLL_S):
                chunk = os.read(process.stdout.fileno(), 1 << 20)
                output.write(chunk)
                if not chunk:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            if has_ended:
                return True
    return False


def _shell_code(returncode: int | None) -> int:
    if returncode is None:
        return 128 + signal.SIGKILL
    return returncode if returncode >= 0 else 128 - returncode


def was_oom_killed(code: int, kills_before: int) -> bool:
    return code == 128 + signal.SIGKILL and kernel_oom_kills() > kills_before


def kernel_oom_kills() -> int:
    with suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0
