"""What, besides its device, stack, network and batch, tells one case from another.

A field of `Dimensions` is all that a dimension needs. Cases, their stored keys and a report's
settings inherit it, and flags, jobs, columns and titles are made from `DIMENSIONS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from dlmarks.kind import Traits, traits_of

Value = TypeVar("Value")

# The name of the device that is no GPU.
CPU = "cpu"
PRECISIONS = ("fp32", "tf32", "bf16", "fp16")
MODES = ("standard", "compiled")
Step = Literal["forward", "forward-backward", "forward-backward-update", "prefill", "decode"]
Feed = Literal["resident", "host"]
STEPS: tuple[Step, ...] = get_args(Step)
TRAINING_STEPS = ("forward-backward", "forward-backward-update")
SERVING_STEPS = ("prefill", "decode")
FEEDS: tuple[Feed, ...] = get_args(Feed)


class Dimension(NamedTuple):
    name: str
    # It describes every case that was stored before the dimension existed.
    default: Any
    # How a title gives a value other than the default: a template, or words for some values.
    words: str | Mapping[str, str] = "{}"
    # The values that it can have. With none, it is a whole number.
    choices: tuple[str, ...] = ()
    # With help, it has a flag of its name that can repeat, and a plan has a case for each value.
    help: str | None = None
    # Whether it spreads the same work over more of a machine. Times that differ in any other
    # dimension are never compared.
    is_scale: bool = False

    def phrase(self, value: Any) -> str | None:
        if value == self.default:
            return None
        return self.words.format(value) if isinstance(self.words, str) else self.words.get(value)


def dimension(default: Value, **facts: Any) -> Value:
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class Dimensions:
    precision: str = dimension(
        "fp32",
        choices=PRECISIONS,
        help="fp32, the default; tf32; or mixed with fp32, bf16 or fp16.",
    )
    mode: str = dimension(
        "standard",
        choices=MODES,
        help="standard, the default: PyTorch eager, tf.function, jax.jit. compiled: "
        "torch.compile, XLA.",
    )
    # Each rank's own. None on a GPU, where it is no part of what is measured.
    threads: int | None = dimension(None, is_scale=True)
    ranks: int = dimension(1, words="{} ranks", is_scale=True)
    # That the ranks are spread over.
    nodes: int = dimension(1, words="on {} nodes", is_scale=True)
    # The kind of measurement.
    task: str = dimension("network", words={"largest-batch": "largest-batch"})
    step: str = dimension(
        "forward-backward",
        words={"forward-backward-update": "with update"}
        | {name: name for name in ("forward", *SERVING_STEPS)},
        choices=STEPS,
        help="forward, forward-backward or forward-backward-update, in place of the study's; "
        "for a language model also prefill or decode.",
    )
    feed: str = dimension(
        "resident",
        words={"host": "host-fed"},
        choices=FEEDS,
        help="resident, or host to copy the input in every step.",
    )
    # None where a network has no tokens, or is no decoder and keeps its file's length.
    sequence: int | None = dimension(
        None, words="{} tokens", help="The tokens in a sample of text, in place of the study's."
    )
    sharding: str = dimension(
        "none",
        words={"full": "sharded"},
        choices=("none", "full"),
        help="full spreads a language model's weights over its --ranks, and none copies them. "
        "By default they are copied if they fit.",
    )
    # Of real data. None leaves their number to dlmarks.
    loader_workers: int | None = dimension(None, words="workers={}")

    @property
    def traits(self) -> Traits:
        return traits_of(self.task)


DIMENSIONS = tuple(Dimension(f.name, f.default, **f.metadata) for f in fields(Dimensions))
SWEPT = tuple(each for each in DIMENSIONS if each.help)
NAMES = tuple(each.name for each in DIMENSIONS)
WORK = tuple(each.name for each in DIMENSIONS if not each.is_scale)

# Getters, since a large report calls them for every cell.
work_of = attrgetter(*WORK)
# What must be equal for two cases to be one, even on hosts with different cores.
all_but_threads = attrgetter(*(name for name in NAMES if name != "threads"))


def dimensions_of(case: Dimensions) -> dict[str, Any]:
    return {name: getattr(case, name) for name in NAMES}


def phrases_of(case: Dimensions, *but: str) -> list[str]:
    """What sets it apart from a plain case, in words."""
    found = (each.phrase(getattr(case, each.name)) for each in DIMENSIONS if each.name not in but)
    return list(filter(None, found))
