"""What the worker needs from a framework to prefill and to decode."""

from abc import abstractmethod
from typing import Any, Iterator, Tuple

from .. import seeded
from ..adapter import Adapter, Outputs
from ..messages import Json, NetworkJob
from ..seeded import Array, Batch

_WINDOW = 4


def window_of(network: Json) -> int:
    """How many of the cache's last places are decoded, over and over."""
    return int(min(_WINDOW, network["input"][0]))


class Server(Adapter):
    """Comes before a framework's adapter among the bases. Its matrices have the case's precision.

    A prefill takes whole prompts, fills the cache and chooses each prompt's next token. A decoding
    step takes the tokens that the last one chose, adds them to the cache and chooses again.
    """

    def __init__(self, job: NetworkJob) -> None:
        self.decodes: bool = job["step"] == "decode"
        self._length: int = job["network"]["input"][0]
        self._first_decoded = self._length - window_of(job["network"])
        self._attentions = seeded.nodes_of(job["network"], "rotary-attention")
        super().__init__(job)

    def step(self) -> Outputs:
        logits = self._decode() if self.decodes else self._prefill(self._batch[0])
        # There is no loss, so it is the logits that must stay finite.
        return Outputs(logits, logits)

    def load(self, batch: Batch) -> None:
        if self.decodes:
            self.seek(self._first_decoded)
            self.feed(batch.inputs[:, self._first_decoded])
        else:
            super().load(batch)

    @abstractmethod
    def _prefill(self, prompts: Any) -> Any:
        """The last token's logits."""

    @abstractmethod
    def _decode(self) -> Any:
        """The logits. After the cache's last place it goes back to `_first_decoded`."""

    @abstractmethod
    def fill(self, prompts: Array, rows: Array) -> None:
        """Before decoding: row i of the cache gets the keys and values of prompt `rows[i]`."""

    @abstractmethod
    def seek(self, position: int) -> None:
        """Sets the place of the next token to be decoded."""

    @abstractmethod
    def feed(self, tokens: Array) -> None:
        """Replaces the chosen tokens."""

    @abstractmethod
    def chosen(self) -> Array:
        """The token of each row with the largest logit in the last step."""

    @abstractmethod
    def cached(self, row: int) -> Iterator[Tuple[Array, Array]]:
        """Each attention's keys and values, as heads x tokens x width."""
