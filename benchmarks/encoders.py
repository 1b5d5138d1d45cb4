"""The published encoders against our own rendering of the authors' forward pass.

That baseline is eager, float32, layer by layer as published, one cloud at a time. It is given our
compiled sampler and fused attention, so it is if anything faster than the authors' code.
Weights are random. Trained ones may allow less merging of tokens, so int8 is also timed without it.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.timing import Row, side_by_side
from uniadapter_ros.encoders import published
from uniadapter_ros.encoders.base import Checkpoint, probe_clouds
from uniadapter_ros.encoders.catalog import PUBLISHED, PatchModel
from uniadapter_ros.encoders.layers import Lookup, lookup_in
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import unit

MODELS = {model.name: model for model in PUBLISHED}
FAMILIES = (
    "uni3d-ti",
    "uni3d-s",
    "uni3d-b",
    "openshape-vitg14",
    "openshape-vitb32",
    "ulip2-xyz",
    "ulip2-xyzrgb",
)


def random_weights() -> Lookup:
    """Makes up each tensor that is asked for, such that activations stay near unit size."""
    generator = torch.Generator().manual_seed(0)

    def random(key: str, shape: tuple[int, ...]) -> Tensor:
        values = 2 * torch.rand(shape, generator=generator, device="cpu") - 1
        if len(shape) > 1:
            return values * math.sqrt(3 / math.prod(shape[1:]))
        return 0.1 * values + key.endswith(("weight", "running_var"))

    return random


def stand_in(model: PatchModel) -> Checkpoint:
    """Random weights of the right shapes."""
    return Checkpoint("stand-in", published.used_tensors(model, random_weights()))


class Plain:
    """The baseline."""

    def __init__(self, model: PatchModel, checkpoint: Checkpoint, device: str) -> None:
        self._network, self._device = (
            published.network_of(model, lookup_in(checkpoint.tensors)).to(device),
            device,
        )

    @torch.inference_mode()
    def encode(self, clouds: np.ndarray) -> np.ndarray:
        inputs = (published.network_inputs(self._network, [cloud]) for cloud in clouds)
        return unit(
            np.array(
                [self._network(*(x.to(self._device) for x in pair))[0, 0].cpu().numpy() for pair in inputs]
            )
        )


def rows(
    device: str = "cpu",
    names: Sequence[str] = FAMILIES,
    batches: Sequence[int] = (1,),
    points: Sequence[int] = (1024,),
) -> Iterator[Row]:
    for name in names:
        checkpoint = stand_in(MODELS[name])
        plain = Plain(MODELS[name], checkpoint, device)
        encoders = [published.build(MODELS[name], checkpoint, Settings(device=device))]
        if encoders[0].thinned:
            encoders.append(copy.copy(encoders[0]))
            encoders[-1]._last_share = 1.0
        for clouds in (probe_clouds(batch, count) for batch in batches for count in points):
            actions = [partial(each.encode, clouds) for each in encoders]
            expected = plain.encode(clouds[:1])
            baseline, *times = side_by_side(
                partial(plain.encode, clouds), *actions, rounds=3 if device == "cpu" else 20
            )
            for encoder, seconds in zip(encoders, times, strict=True):
                cosine = (encoder.encode(clouds[:1]) * expected).sum()
                what = f"{encoder.description}, {len(clouds)} x {clouds.shape[1]} points, per object"
                yield Row(
                    what,
                    seconds / len(clouds),
                    baseline / len(clouds),
                    f"plain forward pass (cosine {cosine:.5f})",
                )
