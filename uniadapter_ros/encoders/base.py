"""What every encoder offers."""

import hashlib
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uniadapter_ros import __version__
from uniadapter_ros.encoders.catalog import Model
from uniadapter_ros.encoders.devices import dtype_name, is_out_of_memory, pick_device
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import CloudError, ModelError
from uniadapter_ros.settings import PARTS, Settings
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.classes import class_key

Clouds = Sequence[np.ndarray] | np.ndarray
Viewpoints = Sequence[np.ndarray | None]

_USUAL_TEMPERATURE = 0.01  # CLIP's
_HASHED_VALUES = 1021  # of each tensor, roughly

_log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    """An encoder's tensors and JSON-able facts, as read from a download or a bundle."""

    origin: str
    tensors: Mapping[str, Tensor]
    facts: dict[str, Any] = field(default_factory=dict)
    class_embeddings: dict[str, np.ndarray] = field(default_factory=dict)  # need no text model


class Encoder(ABC):
    """Maps clouds into the space of a text model. It knows no vocabulary."""

    dimension: int
    reads_photos = False

    def __init__(self, model: Model, checkpoint: Checkpoint, settings: Settings) -> None:
        self.model = model
        self.device = pick_device(settings.device)
        self.dtype = torch.float32
        self.batch_size = settings.batch_size
        self.fingerprint = _fingerprint(model.name, checkpoint.tensors)
        self.known_classes = checkpoint.class_embeddings
        # softmax(cosines / temperature) is a probability.
        self.temperature: float = checkpoint.facts.get("temperature", _USUAL_TEMPERATURE)
        # The only classes that a supervised encoder knows; empty for an open vocabulary.
        self.trained_on = frozenset(map(class_key, checkpoint.facts.get("classes", ())))
        self.known_templates = tuple(checkpoint.facts.get("templates", ()))
        self.weight_count = sum(tensor.numel() for tensor in checkpoint.tensors.values())
        self._lock = threading.Lock()

    @property
    def description(self) -> str:
        return f"{self.model.name} on {self.device} in {dtype_name(self.dtype)}"

    @property
    def recipe(self) -> str:
        """Everything, besides the cloud, that an embedding depends on."""
        return f"{__version__} {self.fingerprint} {self.description}"

    @cached_property
    def background(self) -> np.ndarray:
        """The [d] mean embedding of plain solids: what the embeddings of all objects share."""
        return self.encode(probe_clouds(8)).mean(0)

    def adjusted(self, class_embeddings: np.ndarray) -> np.ndarray:
        """The text model's [K, d] class embeddings, as this encoder's output should be scored against."""
        return class_embeddings

    def encode(self, clouds: Clouds, viewpoints: Viewpoints | None = None) -> np.ndarray:
        """[B, N, 6] clouds in the model's own frame and scale -> [B, d] unit embeddings.

        N may differ between clouds. A viewpoint is the sensor's position in the same frame.
        """
        vectors = [embedding.vector for embedding in self.embed(clouds, viewpoints)]
        return np.array(vectors, np.float32).reshape(len(vectors), self.dimension)

    def embed(
        self, clouds: Clouds, viewpoints: Viewpoints | None = None, parts: bool = False
    ) -> list[Embedding]:
        """As `encode`, but with each view apart, and with parts if asked for and the model has tokens."""
        clouds = [np.asarray(cloud, np.float32) for cloud in clouds]
        for cloud in clouds:
            if cloud.ndim != 2 or cloud.shape[1] != 6 or not len(cloud) or not np.isfinite(cloud).all():
                raise CloudError(f"an encoder takes finite [N, 6] clouds; got shape {cloud.shape}")
        if viewpoints is None:
            viewpoints = [None] * len(clouds)
        embeddings: list[Embedding] = []
        while len(embeddings) < len(clouds):
            batch = slice(len(embeddings), len(embeddings) + self.batch_size)
            with self._lock, torch.inference_mode():
                try:
                    embeddings += self._embed(clouds[batch], viewpoints[batch], parts)
                except RuntimeError as error:
                    self._shrink(len(clouds[batch]), error)
        return embeddings

    def embed_photos(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        """Square [S, S, 3] photographs, of any sizes -> [B, d] unit embeddings."""
        raise ModelError(f"{self.model.name} does not read photographs")

    def _embeddings(self, output: Tensor) -> list[Embedding]:
        """From a network's [B, 1 + P, d]: for each cloud the whole, then its parts."""
        return [
            Embedding(self.fingerprint, rows[:1].copy(), rows[1:].copy() if len(rows) > 1 else None)
            for rows in unit(output.float().cpu().numpy())
        ]

    def _shrink(self, failed: int, error: Exception) -> None:
        """Halve the batch of `failed` objects if `error` is a lack of memory. Any other is raised."""
        if not is_out_of_memory(error):
            raise error
        if failed == 1:
            raise ModelError(
                f"{self.device} has too little memory for {self.model.name}: choose a smaller encoder"
            ) from error
        self.batch_size = failed // 2
        _log.warning("out of memory on %s: batches are now %d objects", self.device, self.batch_size)

    @abstractmethod
    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        """One batch, of any length."""


def part_tokens(tokens: Tensor) -> Tensor:
    """[B, T, C] -> [B, PARTS, C]: Point-Cache's k-means centres of each cloud's tokens."""
    from scipy.cluster.vq import kmeans

    rows = np.nan_to_num(tokens.float().cpu().numpy())
    # A cloud with too few distinct tokens gives fewer centres; they are repeated.
    centres = [np.resize(kmeans(x, PARTS, iter=1, seed=1)[0], (PARTS, x.shape[1])) for x in rows]
    return torch.from_numpy(np.stack(centres)).to(tokens.device)


def probe_clouds(count: int, points: int = 1024) -> np.ndarray:
    """[count, points, 6] varied grey solids, the same on every call, for warm-up and checks."""
    rng = np.random.default_rng(0)
    rays = rng.normal(size=(count, points, 3))
    power = rng.choice([1.0, 2.0, 12.0], (count, 1, 1))  # pointed, round or boxy
    xyz = rays / (np.abs(rays) ** power).sum(-1, keepdims=True) ** (1 / power)
    xyz *= rng.uniform(0.15, 1, (count, 1, 3))
    xyz /= np.linalg.norm(xyz, axis=-1).max(1)[:, None, None]
    return np.concatenate([xyz, np.full_like(xyz, 0.4)], -1).astype(np.float32)


def _fingerprint(name: str, tensors: Mapping[str, Tensor]) -> str:
    """A hash of a spread of values from every tensor, rounded as a bundle rounds them."""
    total = hashlib.sha256(name.encode())
    for key in sorted(tensors):
        values = tensors[key].flatten()
        total.update(values[:: max(1, len(values) // _HASHED_VALUES)].half().numpy().tobytes())
    return total.hexdigest()[:16]
