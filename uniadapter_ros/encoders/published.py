"""Loading and running the ten published encoders."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uniadapter_ros.encoders.base import Checkpoint, Viewpoints
from uniadapter_ros.encoders.catalog import PUBLISHED, PatchModel
from uniadapter_ros.encoders.devices import dtypes_to_try
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.fast_path import MIN_INT8_COSINE, FastEncoder, check_agreement
from uniadapter_ros.encoders.layers import Lookup, Weights, lookup_in
from uniadapter_ros.encoders.openshape import OpenShape
from uniadapter_ros.encoders.probes import probe_objects
from uniadapter_ros.encoders.transformer import PatchTransformer
from uniadapter_ros.encoders.ulip import Ulip
from uniadapter_ros.encoders.uni3d import Uni3D
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.sampling import farthest_points
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import checkpoints, hub

_FEWEST_POINTS = 1024  # the fewest that the papers evaluate on; sparser clouds repeat points
_FAR = 1e3  # where padding points lie, out of every group
_LAST_SHARES = (0.1, 0.4)  # of the tokens, that merging leaves for the last block; tried in turn
_CPU_TOKENS = 1024  # tokens a pass; larger batches fall out of the processor's cache

_log = logging.getLogger(__name__)


def network_of(model: PatchModel, lookup: Lookup) -> PatchTransformer:
    """The plain float32 network."""
    family = {"uni3d": Uni3D, "ulip2": Ulip, "openshape": OpenShape}[model.family]
    return family(model, Weights(lookup)).requires_grad_(False)


def used_tensors(model: PatchModel, lookup: Lookup) -> dict[str, Tensor]:
    """Just the tensors that `model` needs, with their sizes checked."""
    used = {}

    def record(key: str, shape: tuple[int, ...]) -> Tensor:
        used[key] = lookup(key, shape)
        return torch.empty(shape)

    with torch.device("meta"):  # builds the network without allocating it
        network_of(model, record)
    return used


def read(model: PatchModel, checkpoint: str) -> Checkpoint:
    """From the published file, or a local one in its layout."""
    advice = "Download it on another machine and give its path as `checkpoint`."
    path = Path(checkpoint).expanduser() if checkpoint else hub.download(model.file, advice)
    tensors = _unwrapped(checkpoints.load_checkpoint(path, model.file.sha256))
    try:
        return Checkpoint(str(path), used_tensors(model, lookup_in(tensors)))
    except ModelError as error:
        fitting = [other.name for other in PUBLISHED if _fits(other, tensors)]
        hint = f"The right file is {model.file.url}"
        if fitting:
            hint = f"It fits {fitting[0]}: set encoder to that."
        raise ModelError(f"{path} is not a checkpoint of {model.name}: {error}. {hint}") from error


def _fits(model: PatchModel, tensors: Mapping[str, Tensor]) -> bool:
    try:
        return bool(used_tensors(model, lookup_in(tensors)))
    except ModelError:
        return False


def _unwrapped(stored: Any) -> dict[str, Tensor]:
    if not isinstance(stored, Mapping):
        return {}
    inner = next((stored[k] for k in ("module", "state_dict") if isinstance(stored.get(k), Mapping)), stored)
    return {
        str(key).removeprefix("module.").removeprefix("pc_encoder."): value
        for key, value in inner.items()
        if isinstance(value, Tensor)
    }


def network_inputs(
    network: PatchTransformer, clouds: list[np.ndarray], length: int = 0
) -> tuple[Tensor, Tensor]:
    """[B, N, 6] points, padded to at least `length`, and their [B, G, 3] centres.

    Sampling is a chain of tiny dependent steps, so it runs on the CPU, one cloud a thread.
    """
    clouds = [np.resize(cloud, (max(len(cloud), _FEWEST_POINTS), 6)) for cloud in clouds]
    points = np.full((len(clouds), max(length, *map(len, clouds)), 6), _FAR, np.float32)

    def sample(row: int) -> np.ndarray:
        points[row, : len(clouds[row])] = clouds[row]
        xyz = np.ascontiguousarray(clouds[row][:, :3])
        return xyz[farthest_points(xyz, network.model.groups, network.excluded)]

    with ThreadPoolExecutor() as pool:
        centres = [sample(0)] if len(clouds) == 1 else list(pool.map(sample, range(len(clouds))))
    return torch.from_numpy(points), torch.from_numpy(np.stack(centres))


class PublishedEncoder(FastEncoder):
    model: PatchModel
    _network: PatchTransformer

    def __init__(self, model: PatchModel, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        self.dimension = model.dimension
        self._last_share = 1.0
        if self.device.type == "cpu":
            self.batch_size = min(self.batch_size, _CPU_TOKENS // model.groups)
        self._probes = [_turned(cloud[: model.points], model.up) for cloud in probe_objects()]
        plain = network_of(model, lookup_in(checkpoint.tensors))
        # In float32 the fast path is the same function, which one shape shows as well as three.
        exact = dtypes_to_try(settings.precision, self.device) == [torch.float32]
        checked = self._probes[:1] if exact else self._probes
        expected = self._choose(settings.precision, plain, lambda: self.encode(checked))
        if self.dtype == torch.int8:
            self._try_merging(expected)

    @property
    def thinned(self) -> bool:
        return self._last_share < 1

    @property
    def recipe(self) -> str:
        return f"{super().recipe} {self._last_share}" if self.thinned else super().recipe

    def _try_merging(self, expected: np.ndarray) -> None:
        """Tokens are merged too, as far as int8's own limit still holds."""
        for share in _LAST_SHARES:
            self._last_share = share
            try:
                check_agreement(self.encode(self._probes), expected, MIN_INT8_COSINE)
            except ModelError as error:
                _log.debug("%s does not merge down to %s of its tokens: %s", self.model.name, share, error)
            else:
                return
        self._last_share = 1.0

    def _example(self) -> Sequence[Tensor]:
        return network_inputs(self._network, self._probes[:2], self.model.points)

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        if self.dtype == torch.int8:
            # Each alone: rounding would magnify the last bits by which a batch differs from one cloud.
            merges = self.thinned and not parts
            shares = np.geomspace(1, self._last_share, self.model.depth).tolist() if merges else []
            outputs = [
                self._network(*network_inputs(self._network, [cloud]), parts, shares) for cloud in clouds
            ]
            return self._embeddings(torch.cat(outputs))
        if self._graphs and not parts and max(map(len, clouds)) <= self.model.points:
            return self._embeddings(self._graphs(*network_inputs(self._network, clouds, self.model.points)))
        inputs = (tensor.to(self.device) for tensor in network_inputs(self._network, clouds))
        return self._embeddings(self._network(*inputs, parts))


def _turned(cloud: np.ndarray, up: str) -> np.ndarray:
    """An [n, 6] cloud with +Z up, turned so that `up` is."""
    return cloud[:, [1, 2, 0, 3, 4, 5]] if up == "y" else cloud


build = PublishedEncoder
