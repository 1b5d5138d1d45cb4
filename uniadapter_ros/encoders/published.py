"""Loading and running the ten published encoders."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uniadapter_ros.encoders.base import Checkpoint, Encoder, Viewpoints, probe_clouds
from uniadapter_ros.encoders.catalog import PUBLISHED, PatchModel
from uniadapter_ros.encoders.devices import MIN_COSINE, is_out_of_memory, pick_dtype
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.graphs import FixedBatches
from uniadapter_ros.encoders.layers import Lookup, Weights, lookup_in
from uniadapter_ros.encoders.openshape import OpenShape
from uniadapter_ros.encoders.transformer import PatchTransformer
from uniadapter_ros.encoders.ulip import Ulip
from uniadapter_ros.encoders.uni3d import Uni3D
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.sampling import farthest_points
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import checkpoints, hub

_FEWEST_POINTS = 1024  # the fewest that the papers evaluate on; sparser clouds repeat points
_FAR = 1e3  # where padding points lie, out of every group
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
        hint = (
            f"It fits {fitting[0]}: set encoder to that."
            if fitting
            else f"The right file is {model.file.url}"
        )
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
        centres = list((pool.map if len(clouds) > 1 else map)(sample, range(len(clouds))))
    return torch.from_numpy(points), torch.from_numpy(np.stack(centres))


class PublishedEncoder(Encoder):
    """Runs the fast path if, at start-up, it reproduces the plain one."""

    model: PatchModel

    def __init__(self, model: PatchModel, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        self.dimension = model.dimension
        if self.device.type == "cpu":
            self.batch_size = min(self.batch_size, _CPU_TOKENS // model.groups)
        plain = network_of(model, lookup_in(checkpoint.tensors))
        self._graphs: FixedBatches | None = None
        self.fast = False
        try:
            self._network = plain.to(self.device)
        except RuntimeError as error:
            self._shrink(1, error)
        probe = probe_clouds(1, 2048)
        expected = self.encode(probe)
        try:
            self._accelerate(pick_dtype(settings.precision, self.device), probe, expected)
        except (RuntimeError, ModelError) as error:
            _log.warning("the fast path of %s failed, so the plain one is used: %s", model.name, error)
            self._network, self._graphs, self.dtype = plain, None, torch.float32

    @property
    def description(self) -> str:
        return super().description + ("" if self.fast else ", plain path")

    def _accelerate(self, dtype: torch.dtype, probe: np.ndarray, expected: np.ndarray) -> None:
        self._network, self.dtype = self._network.accelerated(dtype), dtype
        if self.device.type == "cuda":
            self._graphs = self._captured(probe)
        for size in self._graphs.sizes if self._graphs else [1]:
            cosine = float((self.encode(probe.repeat(size, 0)) @ expected[0]).min())
            if not cosine >= MIN_COSINE:
                raise ModelError(f"its cosine to float32 is {cosine:.4f}; try precision float32")
        self.fast = True

    def _captured(self, probe: np.ndarray) -> FixedBatches | None:
        """Graphs of the largest batch that fits. With none, the fast path still beats the plain one."""
        examples = network_inputs(self._network, list(probe), self.model.points)
        while True:
            try:
                with torch.inference_mode():
                    return FixedBatches(self._network, examples, self.batch_size, self.device)
            except RuntimeError as error:
                if self.batch_size == 1 or not is_out_of_memory(error):
                    _log.warning("%s runs without CUDA graphs: %s", self.model.name, error)
                    return None
                self._shrink(self.batch_size, error)

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        if self._graphs and not parts and max(map(len, clouds)) <= self.model.points:
            return self._embeddings(self._graphs(*network_inputs(self._network, clouds, self.model.points)))
        inputs = (tensor.to(self.device) for tensor in network_inputs(self._network, clouds))
        return self._embeddings(self._network(*inputs, parts))


build = PublishedEncoder
