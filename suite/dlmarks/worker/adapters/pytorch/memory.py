"""Patterns over nearly all of a device's free memory, and the rate of copies within it."""

import statistics
import time
from itertools import count, cycle
from typing import Any, Iterator, List, Optional, Tuple

import torch

from ...adapter import CaseError
from ...channel import Channel
from ...messages import Json
from ...tasks.health import MemoryJob
from .devices import free_bytes, open_confirmed, scrambled, timer_on

_WORD = 8
_CHUNK_ON_A_GPU, _CHUNK_ON_A_CPU = 256 << 20, 32 << 20
# For the expected words, their comparison, and the kernels that CUDA loads at their first use.
_SPARE_CHUNKS = 3
_ALTERNATING = 0x5555555555555555
# What is written is one of these, or scrambled words; and then its inverse.
_CONSTANTS = (0, _ALTERNATING)
_BANDWIDTH_SHARE, _LONGEST_BANDWIDTH_S = 0.2, 5

# A constant or None, a salt, and whether it is inverted.
Pattern = Tuple[Optional[int], int, bool]


def patterns() -> Iterator[List[Pattern]]:
    """Round after round. Scrambled words find an address that leads to another's cell."""
    for salt in count():
        yield [(word, salt, inverted) for word in (None, *_CONSTANTS) for inverted in (False, True)]


def words_of(pattern: Pattern, chunk: Any, number: int) -> Any:
    constant, salt, inverted = pattern
    if constant is not None:
        return torch.full_like(chunk, ~constant if inverted else constant)
    words = scrambled(len(chunk), number * len(chunk) + salt, chunk.device)
    return words.bitwise_not_() if inverted else words


def write(chunks: List[Any], pattern: Pattern) -> None:
    for number, chunk in enumerate(chunks):
        chunk.copy_(words_of(pattern, chunk, number))


def wrong_words(chunks: List[Any], pattern: Pattern) -> Any:
    """Of each chunk. All were written before, so none is read from a cache."""
    counts = [torch.count_nonzero(c != words_of(pattern, c, n)) for n, c in enumerate(chunks)]
    return torch.stack(counts)


def run(job: MemoryJob, channel: Channel) -> None:
    device = open_confirmed(job, channel)
    free = free_bytes(device)
    room = job["host_bytes"] if free is None or job["shares_host_memory"] else free
    chunks = _allocated(room, _CHUNK_ON_A_CPU if free is None else _CHUNK_ON_A_GPU, device)
    found: Json = {"bytes": _WORD * sum(map(len, chunks)), "patterns": 0, "wrong": 0}
    channel.send(phase="testing memory", health=found)
    timed_s = min(_BANDWIDTH_SHARE * job["seconds"], _LONGEST_BANDWIDTH_S)
    deadline = time.monotonic() + job["seconds"] - timed_s
    for patterns_of_round in patterns():
        for pattern in patterns_of_round:
            write(chunks, pattern)
            found["wrong"] += int(wrong_words(chunks, pattern).sum())
            found["patterns"] += 1
        channel.send(health=found)
        if time.monotonic() > deadline:
            break
    pairs = cycle(zip(chunks[::2], chunks[1::2]))
    timer = timer_on(lambda: torch.Tensor.copy_(*next(pairs)), device)
    samples = timer.measure(0, timed_s)
    # A copy reads each byte and writes it.
    rate = 2 * _WORD * len(chunks[0]) / statistics.median(samples["samples_ms"]) / 1e6
    channel.send(health=dict(found, gb_per_s=rate, other_load=samples["other_load"]))


def _allocated(room: int, size: int, device: Any) -> List[Any]:
    chunks: List[Any] = []
    try:
        while len(chunks) < room // size - _SPARE_CHUNKS:
            chunks.append(torch.empty(size // _WORD, dtype=torch.int64, device=device))
    except RuntimeError as error:
        # Not all that is free can be had.
        if "out of memory" not in str(error):
            raise
        del chunks[-_SPARE_CHUNKS:]
        torch.cuda.empty_cache()
    if len(chunks) < 2:
        raise CaseError(f"only {room >> 20} MiB of memory are free")
    return chunks
