"""PyTorch: torch.nn modules and torch.optim, eager or under torch.compile."""

import re
from typing import Any, Dict, List, Optional, Tuple

import torch
from torch import nn

from ... import seeded
from ...adapter import Adapter, CaseError, Named, Outputs
from ...messages import Json, NetworkJob
from ...seeded import Array, Batch
from . import settings
from .layers import Builder
from .llama import RotaryAttention

# What clip_grad_norm_ adds to the norm.
_CLIP_EPSILON = 1e-6


class PyTorchAdapter(Adapter):
    def __init__(self, job: NetworkJob) -> None:
        super().__init__(job)
        self.device, self.half = self._open_device(job), settings.half_type(self._precision)
        self._dtype = torch.float64 if job["precision"] == "fp64" else torch.float32
        self._parts = Builder(self._seed, self.device, self._dtype, self._compiles, bool(self.half))
        self._build()
        self._choose_options(job)
        if self._network.get("is_decoder"):
            self._note_attention_kernel(job["batch"] // job["ranks"])
        if self.layout == "NHWC":
            self._model.to(memory_format=torch.channels_last)
        self._parameters = list(self._weights.values())
        self._fill(self._state, self._seeded_state())
        self._optimiser: Any = None
        if self._updates:
            self._optimiser = _optimiser(
                self._training["optimiser"], self._parameters, fused=self._compiles
            )
        self._norm_before_clipping: Any = None
        self._objective, self._predict = self._loss_to_train_on, self._loss_and_logits
        if self._compiles:
            self._compile()

    def _compile(self) -> None:
        self._objective = settings.compiled(self._objective, self._cuda_graphs)
        self._predict = settings.compiled(self._predict, self._cuda_graphs)

    def _note_attention_kernel(self, batch: int) -> None:
        layers = (m for m in self._model.modules() if isinstance(m, RotaryAttention))
        kernels = (layer.kernel_name(batch, self.half, self._trains) for layer in layers)
        self.options["attention"] = ", ".join(dict.fromkeys(kernels))

    def _open_device(self, job: NetworkJob) -> Any:
        return settings.open_device(job)

    def _build(self) -> None:
        self._model = self._parts.sequence(self._network["layers"])
        self._weights, self._state = self._parts.weights, self._parts.statistics
        self.extra_work = sorted(self._parts.extra_work)

    def _seeded_weights(self) -> Named:
        return seeded.named_weights(self._seed, self._network)

    def _choose_options(self, job: NetworkJob) -> None:
        asked = job["options"]
        self.layout = str(asked.get("layout") or settings.faster_layout(job))
        if settings.has_choice_of_layout(job):
            self.options["layout"] = self.layout
            self.other_options.append({"layout": "NCHW" if self.layout == "NHWC" else "NHWC"})
        self._cuda_graphs = False
        if settings.can_use_cuda_graphs(job):
            self._cuda_graphs = self.options["cuda_graphs"] = bool(asked.get("cuda_graphs", True))
            self.other_options.append({"cuda_graphs": not self._cuda_graphs})
        # The first call warms up, the second records the graph, and the third replays it.
        self.settling_steps = 2 if self._cuda_graphs else 0
        # A replayed graph allocates nothing: its tensors lie in a pool that stays reserved.
        self.memory_method = "reserved" if self._cuda_graphs else "allocated"

    def _stage(self, batch: Batch) -> Tuple[Any, ...]:
        input_type = torch.int64 if "vocabulary" in self._network else self._dtype
        inputs = self._laid_out(torch.from_numpy(batch.inputs).to(input_type))
        return inputs, torch.from_numpy(batch.labels).long()

    def _laid_out(self, images: Any) -> Any:
        if self.layout == "NHWC":
            return images.contiguous(memory_format=torch.channels_last)
        return images

    def _to_device(self, batch: Tuple[Any, ...]) -> Tuple[Any, ...]:
        return tuple(tensor.to(self.device, copy=True) for tensor in batch)

    def _clear_carried_state(self, batch_size: int) -> None:
        for lstm in self._parts.lstms:
            lstm.state = None

    def _train(self, inputs: Any, labels: Any) -> Outputs:
        self._set_training(True)
        # Otherwise backward() would also add to the last step's gradients.
        for parameter in self._parameters:
            parameter.grad = None
        self._begin_step()
        loss, logits = self._objective(inputs, labels)
        if self._loss_scale == 1:
            loss.backward()
        else:
            (loss * self._loss_scale).backward()
            gradients = [p.grad for p in self._parameters if p.grad is not None]
            torch._foreach_div_(gradients, self._loss_scale)
        if self._optimiser:
            if self._training["clip_norm"]:
                self._norm_before_clipping = nn.utils.clip_grad_norm_(
                    self._parameters, self._training["clip_norm"]
                )
            self._optimiser.step()
        return Outputs(loss, logits)

    def _infer(self, inputs: Any, labels: Any) -> Outputs:
        self._set_training(False)
        self._begin_step()
        with torch.no_grad():
            return Outputs(*self._predict(inputs, labels))

    def _begin_step(self) -> None:
        if self._cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()

    def _loss_and_logits(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        if not self.half:
            logits = self._model(inputs)
            return self._loss(logits, labels), logits
        with torch.autocast(self.device.type, self.half):
            logits = self._model(inputs)
        return self._loss(logits.float(), labels), logits

    def _loss_to_train_on(self, inputs: Any, labels: Any) -> Tuple[Any, Any]:
        loss, logits = self._loss_and_logits(inputs, labels)
        for name, factor in self._training["l2"].items():
            loss = loss + factor / 2 * self._weights[name].pow(2).sum()
        return loss, logits

    def _loss(self, logits: Any, labels: Any) -> Any:
        if labels.dim() == 1:
            return nn.functional.cross_entropy(logits, labels)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return loss * labels.shape[1] if self._sums_tokens else loss

    def _set_training(self, training: bool) -> None:
        # Switching visits every module, which no timed step should pay for.
        if self._model.training != training:
            self._model.train(training)

    def control(self, rate: float, dropout: bool) -> None:
        for group in self._optimiser.param_groups if self._optimiser else ():
            group["lr"] = rate
        for node in seeded.nodes_of(self._network, "dropout"):
            self._parts.dropouts[node["name"]].set_rate(node["rate"] if dropout else 0.0)

    def restore(self) -> None:
        self._fill(self._state, self._seeded_state())
        if self._updates:
            self._fill(self._weights, self._seeded_weights())

    def _fill(self, tensors: Json, values: Named) -> None:
        for name, value in values:
            tensors[name].detach().copy_(torch.from_numpy(value))

    def wait(self, outputs: Outputs) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()

    def to_host(self, tensor: Any) -> Array:
        on_host = tensor.detach().cpu()
        return (on_host.float() if on_host.element_size() == 2 else on_host).numpy()

    def own_weights(self) -> Named:
        return ((name, self.to_host(weight)) for name, weight in self._weights.items())

    def own_gradients(self, outputs: Outputs) -> Named:
        # PyTorch clips in place, so that is undone here.
        norm = self.clipping_norm()
        excess = norm / self._training["clip_norm"] if norm else 1.0
        for name, parameter in self._weights.items():
            if parameter.grad is not None:
                gradient = self.to_host(parameter.grad)
                yield name, gradient * excess if excess > 1 else gradient

    def clipping_norm(self) -> Optional[float]:
        norm = self._norm_before_clipping
        return None if norm is None else float(norm) + _CLIP_EPSILON

    def statistics(self) -> Named:
        return ((name, self.to_host(value)) for name, value in self._state.items())

    def drop(self, name: str, values: Array) -> Array:
        self._set_training(True)
        dropout = self._parts.dropouts[name]
        return self.to_host(dropout(torch.from_numpy(values).to(self.device)))

    def products(self, rows: Array, images: Array, kernel: Array) -> Dict[str, Array]:
        flat, square, weight = (torch.from_numpy(a).to(self.device) for a in (rows, images, kernel))
        with settings.autocast(self.device, self.half):
            dense = nn.functional.linear(flat, weight)
            conv = nn.functional.conv2d(self._laid_out(square), weight[:, :, None, None])
        return {"dense": self.to_host(dense), "conv": self.to_host(conv)}

    def trace_count(self) -> int:
        if self._compiles and not settings.compiled_graphs():
            raise CaseError("torch.compile compiled nothing; is TORCHDYNAMO_DISABLE set?")
        return settings.compiled_graphs() if self._compiles else 0

    def device_of(self, outputs: Outputs) -> str:
        return "gpu" if outputs.logits.is_cuda else "cpu"

    def reset_device_memory(self) -> None:
        if self._on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def device_memory(self) -> Optional[int]:
        if not self._on_gpu:
            return None
        peak = (
            torch.cuda.max_memory_reserved if self._cuda_graphs else torch.cuda.max_memory_allocated
        )
        return int(peak())

    def parameter_count(self) -> int:
        return sum(p.numel() for p in self._model.parameters() if p.requires_grad)

    def libraries(self) -> Json:
        blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
        return {"framework": str(torch.__version__), "blas": blas.group(1) if blas else None}


def _optimiser(rule: Json, parameters: List[Any], fused: bool) -> Any:
    kind, rate = rule["type"], rule["rate"]
    if kind == "adadelta":
        return torch.optim.Adadelta(parameters, rate, rule["rho"], rule["epsilon"])
    kernels = {"fused": True} if fused else {}
    if kind in ("sgd", "momentum"):
        return torch.optim.SGD(parameters, rate, momentum=rule.get("momentum", 0), **kernels)
    betas = rule["beta1"], rule["beta2"]
    adam = torch.optim.AdamW if kind == "adamw" else torch.optim.Adam
    return adam(parameters, rate, betas, rule["epsilon"], rule.get("weight_decay", 0), **kernels)


ADAPTER = PyTorchAdapter
