"""The encoder whose weights ship with the package."""

from pathlib import Path

import numpy as np
import torch

from uniadapter_ros.encoders.base import Checkpoint, Encoder, Viewpoints, part_tokens, probe_clouds
from uniadapter_ros.encoders.builtin_network import BuiltinNetwork, describe
from uniadapter_ros.encoders.catalog import BUILTIN_WEIGHTS, Model
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import storage
from uniadapter_ros.vocabulary.classes import class_key


def read(model: Model, checkpoint: str) -> Checkpoint:
    """The shipped weights, or others that the training recipe wrote."""
    path = Path(checkpoint).expanduser() if checkpoint else BUILTIN_WEIGHTS
    facts, arrays = storage.read(path, "encoder")
    classes = dict(zip(map(class_key, facts["classes"]), arrays.pop("class_embeddings"), strict=True))
    return Checkpoint(str(path), {k: torch.from_numpy(a) for k, a in arrays.items()}, facts, classes)


class BuiltinEncoder(Encoder):
    """The small supervised point network. It is always float32, being too small to gain from less."""

    def __init__(self, model: Model, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        self.dimension = len(checkpoint.tensors["head.2.bias"])
        self._network = BuiltinNetwork(self.dimension).eval()
        self._network.load_state_dict(checkpoint.tensors)
        self._network.to(self.device)
        self.encode(probe_clouds(1))

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        tokens = self._network.tokens(*(tensor.to(self.device) for tensor in describe(clouds)))
        groups = [tokens, *(part_tokens(tokens).split(1, 1) if parts else ())]
        return self._embeddings(torch.stack([self._network.project(group) for group in groups], 1))


build = BuiltinEncoder
