"""A Docker container's standard streams."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.models.containers import Container
from docker.utils.socket import STDERR, frames_iter


@contextmanager
def attach(
    container: Container, *, with_stdin: bool
) -> Iterator[tuple[socket.socket, Iterator[tuple[bool, bytes]]]]:
    """Yields the connection and its output as (is standard error, data)."""
    streams = {"stdin": int(with_stdin), "stdout": 1, "stderr": 1, "stream": 1}
    channel: Any = container.attach_socket(params=streams)
    try:
        with socket.socket(fileno=os.dup(channel.fileno())) as connection:
            connection.settimeout(None)
            frames = frames_iter(connection, tty=False)  # type: ignore[no-untyped-call]
            yield connection, ((stream == STDERR, data) for stream, data in frames)
    finally:
        channel.close()


def forward_stdin(connection: socket.socket) -> None:
    def copy() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=copy, daemon=True).start()
