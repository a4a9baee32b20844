"""The few numbers that stand for a step's results, and the float64 reference made of them."""

import math
from typing import List, Sequence

import numpy as np

from . import seeded
from .adapter import Adapter, Outputs
from .messages import Json, NetworkJob
from .seeded import Array
from .sketch import sketch

# A sample with more logits than this is known by their sketch.
MAX_COPIED_LOGITS = 4096
_THREE_TO_ONE = (3, 1)


def compute_reference(adapter: Adapter, job: NetworkJob) -> Json:
    adapter.control(rate=0, dropout=False)
    samples = [_observe(adapter, job, counts) for counts in ((1, 0), (0, 1))]
    if not seeded.nodes_of(job["network"], "batch-norm"):
        return {"samples": samples}
    # No batch holds the second sample alone, so only its inference is of use.
    samples[1] = {key: samples[1][key] for key in ("loss", "inference")}
    return {"samples": samples, "whole_batch": _observe(adapter, job, _THREE_TO_ONE)}


def _observe(adapter: Adapter, job: NetworkJob, counts: Sequence[int]) -> Json:
    network = job["network"]
    has_statistics = bool(seeded.nodes_of(network, "batch-norm"))
    adapter.restore()
    adapter.load(seeded.known_batch(job["seed"], network, counts))
    observed: Json = {}
    if has_statistics or network["training"]["l2"]:
        observed["inference"] = _loss_and_logits(adapter, adapter.forward(), counts)
    outputs = adapter.step()
    observed.update(_loss_and_logits(adapter, outputs, counts))
    gradients = adapter.gradients(outputs)
    observed["gradients"] = {name: sketch(gradient).tolist() for name, gradient in gradients}
    if has_statistics:
        observed["statistics"] = batch_statistics(adapter, job, sum(counts)).tolist()
    if seeded.carrying_nodes(network):
        observed["carried"] = _loss_and_logits(adapter, adapter.step(), counts)
    return observed


def _loss_and_logits(adapter: Adapter, outputs: Outputs, counts: Sequence[int]) -> Json:
    logits = adapter.to_host(outputs.logits)
    rows = [logits_digest(group[0]).tolist() for group in groups_of(logits, counts)]
    loss = float(adapter.to_host(outputs.loss))
    return {"loss": loss, "logits": rows if len(rows) > 1 else rows[0]}


def groups_of(logits: Array, counts: Sequence[int]) -> List[Array]:
    """The rows of each sample that the batch holds."""
    return [group for group in np.split(logits, np.cumsum(counts)) if len(group)]


def logits_digest(row: Array) -> Array:
    return sketch(row) if row.size > MAX_COPIED_LOGITS else row.reshape(-1)


def batch_statistics(adapter: Adapter, job: NetworkJob, batch_size: int) -> Array:
    """A sketch of the batch's means and deviations, worked back from one step's stored ones."""
    before = dict(seeded.named_statistics(job["seed"], job["network"]))
    after = dict(adapter.statistics())
    means, variances = [], []
    for node in seeded.nodes_of(job["network"], "batch-norm"):
        share = node["momentum"]
        mean, variance = (
            (after[name] - (1 - share) * before[name].astype(np.float64)) / share
            for name in (statistic["name"] for statistic in node["statistics"])
        )
        # Most frameworks store the unbiased variance, which depends on the batch size.
        count = batch_size * node["input"][1] * node["input"][2]
        variances.append(variance * (count - int(adapter.stores_unbiased_variance)) / count)
        means.append(mean)
    # Together, since means alone may all be near zero.
    deviations = np.sqrt(np.abs(np.concatenate(variances)))
    return sketch(np.concatenate([*means, deviations]))


def relative_error(found: Array, expected: Array, least_length: float = 0.0) -> float:
    """Relative L2 error; infinite for a wrong shape or a value that is not finite."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    if found.shape != expected.shape or not np.isfinite(found).all():
        return math.inf
    distance = float(np.linalg.norm(found - expected))
    length = max(float(np.linalg.norm(expected)), least_length)
    if length == 0:
        return math.inf if distance else 0.0
    return distance / length
