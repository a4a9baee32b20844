"""What a step over several ranks must give, and which such steps cannot be verified."""

from collections.abc import Sequence
from typing import Any

from dlmarks.planning.plan import Case
from dlmarks.provisioning.references import Reference, sample_counts

# Of the batch A, A, A, B, which the reference holds for a network with batch norm.
_WHOLE_BATCH = 4


def obstacle_to(case: Case, reference: Reference | None) -> str | None:
    """Why the case is unsupported, if it is."""
    if case.nodes > 1 and not case.stack.family.spans_nodes:
        return "only PyTorch runs on several nodes"
    if case.batch % case.ranks:
        return f"a batch of {case.batch} cannot be split evenly over {case.ranks} ranks"
    share = case.batch // case.ranks
    if reference and _normalises_by_rank(case, reference) and share % _WHOLE_BATCH:
        return (
            f"batch norm is verified only where each rank has a multiple of {_WHOLE_BATCH} "
            f"samples, and here it has {share}"
        )
    return None


def expected_of(case: Case, reference: Reference) -> dict[str, Any]:
    """Unless batch norm mixes the samples, splitting a batch changes nothing.

    With it, the first rank gets A alone and the others A, A, A, B: if all had the same, each
    would have the right gradients without any all-reduce.
    """
    if not _normalises_by_rank(case, reference):
        return reference.expected(case.batch)
    share = case.batch // case.ranks
    mixed = reference.expected(share)
    first = reference.samples[0]
    alone = _twice(first) | {"inference": _twice(first["inference"])}
    shares = [alone, *[mixed] * (case.ranks - 1)]
    whole: dict[str, Any] = _over_ranks([{key: each[key] for key in alone} for each in shares])
    return whole | {
        "statistics": first["statistics"],
        "counts": [share, 0, *sample_counts(share) * (case.ranks - 1)],
        "route": "by-rank",
    }


def _normalises_by_rank(case: Case, reference: Reference) -> bool:
    return case.ranks > 1 and case.step != "forward" and reference.whole_batch is not None


def _twice(sample: dict[str, Any]) -> dict[str, Any]:
    """With logits for both of a batch's samples, of which the second has no rows."""
    carried = {"carried": _twice(sample["carried"])} if "carried" in sample else {}
    return sample | carried | {"logits": [sample["logits"]] * 2}


def _over_ranks(shares: Sequence[Any]) -> Any:
    """The ranks' logits in a row, and the mean of all else."""
    if isinstance(shares[0], dict):
        return {
            key: [row for share in shares for row in share[key]]
            if key == "logits"
            else _over_ranks([share[key] for share in shares])
            for key in shares[0]
        }
    if isinstance(shares[0], list):
        return [_over_ranks(values) for values in zip(*shares, strict=True)]
    return sum(shares) / len(shares)
