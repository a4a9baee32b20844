"""For a name in a zoo, the function that a user would have written."""

import difflib
import inspect
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence, Tuple

import numpy as np

from .. import seeded
from ..adapter import CaseError, Unsupported
from ..messages import ModelSource
from ..seeded import Array

_SIDE, _TOKENS, _FRAMES = 224, 128, 16
_OWN_FUNCTION = "; give it its inputs in a function of your own, as FILE.py:FUNCTION"


def function_for(source: ModelSource, folder: Path) -> Callable[[int], Any]:
    if source["zoo"] == "hf":
        return partial(_hugging_face, folder, source["runs_remote_code"])
    build = {"torchvision": _torchvision, "timm": _timm, "keras": _keras}[str(source["zoo"])]
    return partial(build, source["entry"])


def unknown(what: str, name: str, known: Iterable[str]) -> CaseError:
    spellings = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower(), list(spellings), n=1, cutoff=0.4)
    hint = f"; did you mean '{spellings[nearest[0]]}'?" if nearest else ""
    return CaseError(f"{what} '{name}'{hint}")


def images(shape: Sequence[int], channel_axis: int = 1) -> Array:
    """Noise with a colour for each sample. Noise alone looks all alike once it is pooled."""
    colours = [length if n in (0, channel_axis) else 1 for n, length in enumerate(shape)]
    return seeded.uniform(0, "images", shape, 0.7) + seeded.uniform(0, "colours", colours, 0.7)


def _torchvision(name: str, batch: int) -> Tuple[Any, ...]:
    from torchvision import models

    if name not in models.list_models():
        raise unknown("torchvision has no model", name, models.list_models())
    builder = models.get_model_builder(name)
    family = builder.__module__.split(".")[2]
    if family in ("detection", "optical_flow", "quantization"):
        raise Unsupported(f"{name} is among torchvision's {family} models" + _OWN_FUNCTION)
    options = {"weights_backbone": None} if family == "segmentation" else {}
    size: Any = models.get_model_weights(name).DEFAULT.transforms.keywords.get("crop_size") or _SIDE
    if family == "vision_transformer":  # its default weights may be for a larger image
        size = _SIDE
    sides = (_FRAMES, *size) if family == "video" else (size, size)
    return builder(weights=None, **options), images((batch, 3, *sides))


def _timm(name: str, batch: int) -> Tuple[Any, ...]:
    import timm

    if not timm.is_model(name):
        raise unknown("timm has no model", name, timm.list_models())
    model = timm.create_model(name, pretrained=False)
    return model, images((batch, *model.pretrained_cfg["input_size"]))


def _keras(name: str, batch: int) -> Tuple[Any, ...]:
    from keras import applications

    builders = {n: f for n, f in vars(applications).items() if inspect.isfunction(f)}
    if name not in builders:
        raise unknown("keras.applications has no model", name, builders)
    parameters = inspect.signature(builders[name]).parameters
    options = {"classifier_activation": None} if "classifier_activation" in parameters else {}
    model = builders[name](weights=None, **options)
    shape = [length or _SIDE for length in model.input_shape[1:]]
    pixels = images((batch, *shape), channel_axis=3)
    scales_them = any(
        type(x).__name__ in ("Rescaling", "Normalization") for x in model._flatten_layers()
    )
    return model, 128 + 48 * pixels if scales_them else pixels


def _hugging_face(folder: Path, trusts: bool, batch: int) -> Tuple[Any, ...]:
    import torch

    model = _transformer(folder, trusts)
    config, takes = model.config, inspect.signature(model.forward).parameters
    inputs = {}
    if "pixel_values" in takes:
        vision = (
            getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
        )
        size = getattr(vision, "image_size", None) or _SIDE
        sides = (size, size) if isinstance(size, int) else size
        inputs["pixel_values"] = images((batch, getattr(vision, "num_channels", 3), *sides))
    text = config.get_text_config()
    if "input_ids" in takes:
        inputs["input_ids"] = _tokens("input", batch, text)
    if not inputs:
        raise Unsupported(f"{type(model).__name__} takes neither text nor images" + _OWN_FUNCTION)
    if config.is_encoder_decoder and "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = _tokens("decoder", batch, text)
    text.use_cache = False

    def next_token_loss(outputs: Any) -> Any:
        rows = outputs.logits.flatten(0, -2)
        labels = (torch.arange(len(rows), device=rows.device) * 61 + 1) % rows.shape[1]
        return torch.nn.functional.cross_entropy(rows, labels)

    return model, inputs, next_token_loss if model.get_output_embeddings() is not None else None


def _transformer(folder: Path, trusts: bool) -> Any:
    import transformers

    written, _ = transformers.PretrainedConfig.get_config_dict(str(folder))
    remote = written.get("auto_map", {}) if trusts else {}
    if "auto_map" in written and not (
        trusts or written.get("model_type") in transformers.CONFIG_MAPPING
    ):
        raise CaseError("the model brings code of its own; --trust-remote-code lets that run")
    config = transformers.AutoConfig.from_pretrained(str(folder), trust_remote_code=trusts)
    name = (config.architectures or [""])[0]
    auto = next((key for key, code in remote.items() if str(code).endswith("." + name)), None)
    if not auto and hasattr(transformers, name):
        return getattr(transformers, name)(config)
    builder = getattr(transformers, auto or "AutoModel")
    return builder.from_config(config, trust_remote_code=trusts)


def _tokens(name: str, batch: int, config: Any) -> Array:
    # Some models count their positions from after the padding token.
    length = min(_TOKENS, (getattr(config, "max_position_embeddings", None) or 2 * _TOKENS) - 2)
    tokens = seeded.stream(0, name).randint(0, config.vocab_size, (batch, length), dtype=np.int64)
    # BART classifies by its end token.
    end = getattr(config, "eos_token_id", None)
    if isinstance(end, int) and end < config.vocab_size:
        tokens[tokens == end] = (end + 1) % config.vocab_size
        tokens[:, -1] = end
    return tokens
