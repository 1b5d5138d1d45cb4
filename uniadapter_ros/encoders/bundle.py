"""A bundle: an encoder's weights, class embeddings and settings in one file, for a robot offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uniadapter_ros.encoders.base import Checkpoint
from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage

KIND = "bundle"


def check_target(path: Path) -> None:
    """Refuse, before any long work, to replace a file that is not a bundle."""
    if path.exists():
        try:
            storage.read(path, KIND)
        except StorageError as error:
            raise StorageError(f"{error}. It is not overwritten: choose another name") from error


def write(path: Path, encoder: str, checkpoint: Checkpoint, settings: Mapping[str, Any]) -> None:
    """Matrices are stored in float16, as Uni3D publishes them."""
    arrays = {
        f"weights/{key}": (tensor.half() if tensor.ndim > 1 else tensor.float()).numpy()
        for key, tensor in checkpoint.tensors.items()
    }
    arrays["class_embeddings"] = np.stack(list(checkpoint.class_embeddings.values()))
    header = {"encoder": encoder, "facts": checkpoint.facts, "settings": settings}
    storage.write(path, KIND, {**header, "classes": list(checkpoint.class_embeddings)}, arrays)


def read(path: Path) -> tuple[str, Checkpoint, dict[str, Any]]:
    """The encoder's name, its checkpoint, and the settings."""
    header, arrays = storage.read(path, KIND)
    classes = dict(zip(header["classes"], arrays.pop("class_embeddings"), strict=True))
    tensors = {key.removeprefix("weights/"): torch.from_numpy(a) for key, a in arrays.items()}
    return header["encoder"], Checkpoint(str(path), tensors, header["facts"], classes), header["settings"]
