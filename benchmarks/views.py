"""The views encoders with no hub: an image model of the real one's shape, with random weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.encoders import random_weights
from benchmarks.timing import Row, side_by_side
from uniadapter_ros.encoders.base import Checkpoint
from uniadapter_ros.encoders.catalog import MODELS
from uniadapter_ros.encoders.layers import lookup_in
from uniadapter_ros.encoders.probes import SENSOR, probe_objects
from uniadapter_ros.encoders.views import ViewsEncoder
from uniadapter_ros.encoders.vision import size_near, vision_network
from uniadapter_ros.settings import Settings

KINDS = ("siglip", "clip")
VIT_B_16 = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
}


def stand_in(kind: str, sizes: dict[str, Any] = VIT_B_16) -> Checkpoint:
    activation = "quick_gelu" if kind == "clip" else "gelu_pytorch_tanh"
    config = {"model_type": kind, "projection_dim": 512, "vision_config": {**sizes, "hidden_act": activation}}
    random = random_weights()
    tensors: dict[str, Tensor] = {}
    vision_network(
        config, lambda key, shape: tensors.setdefault(key, random(key, shape)), size_near(config, 0)
    )
    return Checkpoint("stand-in", tensors, {"config": config})


def encoder_of(checkpoint: Checkpoint, **settings: Any) -> ViewsEncoder:
    model = MODELS[f"{checkpoint.facts['config']['model_type']}-views"]
    return ViewsEncoder(model, checkpoint, Settings(**settings))


def single_views(count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Coloured clouds that take one picture each, and their viewpoints."""
    return [probe_objects()[0]] * count, [SENSOR] * count


def rows(device: str, batches: Sequence[int] = (1, 16), sizes: dict[str, Any] = VIT_B_16) -> Iterator[Row]:
    """The baseline is our own eager float32 pass on one picture, which needs no transformers."""
    checkpoint = stand_in("siglip", sizes)
    encoder = encoder_of(checkpoint, device=device)
    plain = vision_network(checkpoint.facts["config"], lookup_in(checkpoint.tensors), encoder.size).to(device)
    picture = np.random.default_rng(0).random((encoder.size, encoder.size, 3), np.float32)

    @torch.inference_mode()
    def baseline() -> Tensor:
        return plain(torch.from_numpy(picture).permute(2, 0, 1)[None].to(device)).cpu()

    for batch in batches:
        actions: dict[str, Callable[[], object]] = {
            "the model alone": partial(encoder.see, [picture] * batch),
            "with rendering": partial(encoder.encode, *single_views(batch)),
            "from photos": partial(encoder.embed_photos, [picture] * batch),
        }
        eager, *times = side_by_side(baseline, *actions.values(), rounds=3 if device == "cpu" else 20)
        for what, seconds in zip(actions, times, strict=True):
            title = f"{encoder.description}, {what}, batch {batch}, per picture"
            yield Row(title, seconds / batch, eager, "eager float32 pass")
