"""On a CPU, Theano's max pool gives a window's whole gradient to each of its equal maxima.

After a pool whose windows overlap, neighbours are copies of one value, which would then get that
gradient several times. cuDNN gives it to one of them, as other frameworks do.
"""

from typing import Any, Sequence, Set

from theano import tensor
from theano.tensor.signal import pool

from ...messages import Json


class TieSharingMaxPool(pool.Pool):  # type: ignore[misc]
    """Equal maxima get equal shares of the gradient."""

    def L_op(self, inputs: Any, outputs: Any, gradients: Any) -> Any:
        values, *window = inputs
        sum_at_maxima = pool.DownsampleFactorMaxGradGrad(ignore_border=True)
        maxima = sum_at_maxima(values, outputs[0], tensor.ones_like(values), *window)
        return super().L_op(inputs, outputs, [gradients[0] / maxima])


def pools_of_copies(layers: Sequence[Json]) -> Set[str]:
    """The max pools that follow an overlapping one with no convolution between."""
    names: Set[str] = set()

    def gives_copies(sequence: Sequence[Json], copies: bool) -> bool:
        for node in sequence:
            if node["type"] == "max-pool":
                names.update([node["name"]] if copies else [])
                copies = copies or node["stride"] < node["kernel"]
            elif "branches" in node:
                of_branches = [gives_copies(branch, copies) for branch in node["branches"]]
                copies = any(of_branches) if node["type"] == "concat" else all(of_branches)
            elif node["type"] == "conv":
                copies = False
        return copies

    gives_copies(layers, False)
    return names
