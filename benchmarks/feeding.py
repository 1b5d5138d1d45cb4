"""How fast the CPU can feed a GPU: each encoder with a network that returns at once.

python -m benchmarks.feeding
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks import encoders, views
from benchmarks.timing import Row, show, side_by_side
from uniadapter_ros.encoders import published
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.encoders.fast_path import FastEncoder
from uniadapter_ros.encoders.graphs import FixedBatches
from uniadapter_ros.settings import Settings

_CPU = torch.device("cpu")
_PHOTO = 300  # pixels across


def rows(batches: Sequence[int] = (1, 16), rounds: int = 5) -> Iterator[Row]:
    """The times include every copy on the CPU's side, and the threads that a GPU's encoder uses."""
    model = replace(encoders.MODELS["uni3d-ti"], depth=1)  # every Uni3D samples alike
    points = published.build(model, encoders.stand_in(model), Settings(device="cpu", precision="float32"))
    _answer_at_once(points, max(batches), 1, model.dimension)
    shallow = views.stand_in("siglip", {**views.VIT_B_16, "num_hidden_layers": 1})
    pictures = views.encoder_of(shallow, device="cpu", precision="float32")
    _answer_at_once(pictures, max(batches), pictures.dimension)
    photo = np.random.default_rng(0).integers(1, 256, (_PHOTO, _PHOTO, 3), np.uint8)
    for batch in batches:
        actions: dict[str, Callable[[], object]] = {
            "sampling 1,024 points": partial(points.encode, probe_clouds(batch)),
            "sampling 10,000 points": partial(points.encode, probe_clouds(batch, 10_000)),
            "rendering a coloured view": partial(pictures.encode, *views.single_views(batch)),
            "resizing a photo": partial(pictures.embed_photos, [photo] * batch),
        }
        for what, seconds in zip(actions, side_by_side(*actions.values(), rounds=rounds), strict=True):
            yield Row(f"{what}, batch {batch}, per object", seconds / batch)


def _answer_at_once(encoder: FastEncoder, batch_size: int, *shape: int) -> None:
    """Make it act as on a GPU, with fixed buffers, but with no network behind them."""

    def network(first: Tensor, *_: Tensor) -> Tensor:
        return torch.ones(len(first), *shape)

    encoder._graphs = FixedBatches(network, encoder._example(), batch_size, _CPU)
    encoder.batch_size = batch_size
    encoder.device = torch.device("cuda")


if __name__ == "__main__":
    show(rows())
