"""Bytes to and from the Docker daemon: a build context, and a container's standard streams."""

import os
import socket
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.models.containers import Container
from docker.utils.socket import STDERR, frames_iter


def stream_folder(folder: Path) -> Iterator[bytes]:
    """A tar of the folder's files. The SDK's own would write gigabytes to the system's /tmp."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        status = path.stat()
        member = tarfile.TarInfo(str(path.relative_to(folder)))
        member.size = status.st_size
        member.mode = 0o755 if status.st_mode & 0o100 else 0o644
        yield member.tobuf()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk
        # An empty chunk would end the HTTP body.
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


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
