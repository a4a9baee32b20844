"""PyTorch fed by its DataLoader, whose workers are processes."""

import multiprocessing.util
import tempfile
from functools import partial
from typing import Any, Callable, Iterable, Iterator, List, Tuple, cast

import torch
from torch.utils.data import DataLoader

from ...adapter import Outputs
from ...data.batches import Batches
from ...data.fed import FedAdapter, Loaded
from ...data.images import Images
from .adapter import PyTorchAdapter
from .model import PyTorchModelAdapter


class FedPyTorchAdapter(FedAdapter, PyTorchAdapter):
    takes_channels_first = True
    _averages: List[Any]

    def loader_of(self, batches: Batches) -> Callable[[], Iterator[Loaded]]:
        is_kept = bool(self.workers)
        return partial(iter, self._loader(batches, batch_size=None, persistent_workers=is_kept))

    def stream_of(self, images: Images) -> Iterator[Loaded]:
        return iter(self._loader(images, batch_size=self._batch_size))

    def _loader(self, dataset: Any, **settings: Any) -> Iterable[Loaded]:
        if self.workers:
            settings["multiprocessing_context"] = "fork"
            _shorten_path_of_sockets()
        loader = DataLoader(dataset, num_workers=self.workers, pin_memory=self._on_gpu, **settings)
        return cast(Iterable[Loaded], loader)

    def _moved(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        inputs, labels = (part.to(self.device, non_blocking=True) for part in (inputs, labels))
        if inputs.dim() == 4 and self.takes_channels_first:
            inputs = inputs.permute(0, 3, 1, 2)
            if self.layout != "NHWC":
                inputs = inputs.contiguous()
            if inputs.shape[1] == 1:
                # With one channel both layouts are the same bytes, and only the strides tell.
                inputs = self._laid_out(inputs.reshape(-1).view(inputs.shape))
        return inputs, labels

    def _reset_optimiser_and_dropout(self) -> None:
        self._optimiser.state.clear()
        torch.manual_seed(self._seed)

    def _infer_carrying(self, inputs: Any, labels: Any) -> Outputs:
        self._set_training(True)
        with torch.no_grad():
            return Outputs(*self._loss_and_logits(inputs, labels))

    def average_weights(self, share: float) -> None:
        with torch.no_grad():
            if share == 1:
                self._averages = [weight.clone() for weight in self._parameters]
            torch._foreach_lerp_(self._averages, self._parameters, share)

    def swap_with_average(self) -> None:
        with torch.no_grad():
            for weight, average in zip(self._parameters, self._averages):
                held = weight.clone()
                weight.copy_(average)
                average.copy_(held)


def _shorten_path_of_sockets() -> None:
    """A worker's socket may have a path of 107 bytes, which a deep DLMARKS_HOME would exceed."""
    usual, tempfile.tempdir = tempfile.tempdir, "/proc/self/cwd"
    multiprocessing.util.get_temp_dir()  # is made once, and forked workers inherit it
    tempfile.tempdir = usual


class FedPyTorchModelAdapter(FedPyTorchAdapter, PyTorchModelAdapter):
    pass


ADAPTER, MODEL_ADAPTER = FedPyTorchAdapter, FedPyTorchModelAdapter
