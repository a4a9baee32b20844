"""The real worker and PyTorch, with faults planted beneath the loads of `dlmarks accept`.

`pretence.PLANTED` maps a fault to where it strikes: a rank, a first core, or a GPU's UUID.
"""

import itertools
import os
import signal
import time

import pretence
from dlmarks_worker import main as worker

LARGE = 1 << 20


def wrap(owner, name, after=None, before=None):
    real, calls = getattr(owner, name), itertools.count(1)

    def wrapped(*arguments, **named):
        number = next(calls)
        if before:
            before(number, *arguments)
        result = real(*arguments, **named)
        if after:
            after(number, result, *arguments)
        return result

    setattr(owner, name, wrapped)


def flip_last_bit(tensor):
    """The lowest of one value, which no tolerance would notice."""
    values = tensor.view(-1).view(torch.uint8)
    values[len(values) // 16 * 8] ^= 1


def product_bit():
    wrap(torch, "mm", after=lambda number, result, *_: number == 4 and flip_last_bit(result))


def memory_bit():
    wrap(torch.Tensor, "copy_", after=lambda n, result, *_: n == 7 and flip_last_bit(result))


def copied_bit():
    """In the first copy, which is from the host to the first GPU."""
    from dlmarks_worker.adapters.pytorch import links

    wrap(links, "wrong_words", before=lambda n, target, salt: n == 1 and flip_last_bit(target))


def wrong_sum():
    """Once, in the first result of the largest size."""
    large = itertools.count(1)

    def spoil(_, result, tensor, *rest):
        if len(tensor) > LARGE and next(large) == 1:
            tensor[5] += 1

    wrap(torch.distributed, "all_reduce", after=spoil)


def wrong_summand():
    wrap(torch.distributed, "all_reduce", before=lambda _, t, *a: len(t) > LARGE and t[5].add_(1))


def slow_rank():
    wrap(
        torch.distributed, "all_reduce", before=lambda _, t, *a: len(t) > LARGE and time.sleep(1.5)
    )


def hang():
    wrap(torch.distributed, "all_reduce", before=lambda n, *_: n == 9 and time.sleep(600))


def freeze():
    stop = lambda n, *_: n == 9 and os.kill(os.getpid(), signal.SIGSTOP)  # noqa: E731
    wrap(torch.distributed, "all_reduce", before=stop)


def crash():
    die = lambda n, *_: n == 9 and os.kill(os.getpid(), signal.SIGSEGV)  # noqa: E731
    wrap(torch.distributed, "all_reduce", before=die)


def wrong_layer():
    wrap(torch.nn.Linear, "forward", after=lambda _, result, *a: result.data.mul_(1.5))


LOADS = {
    "burn": (product_bit,),
    "memory": (memory_bit,),
    "links": (copied_bit,),
    "collectives": (wrong_sum, wrong_summand, slow_rank, hang, freeze, crash),
    None: (wrong_layer,),
}


def work(job, channel, real=worker._work):
    global torch
    import torch

    place = job.get("rank", job.get("gpu_uuid", job["cpus"][0]))
    for fault in LOADS[job.get("load")]:
        if pretence.PLANTED.get(fault.__name__) in (place, "anywhere"):
            fault()
    real(job, channel)


worker._work = work
# It starts the worker.
import pretend_gpu  # noqa: E402, F401
