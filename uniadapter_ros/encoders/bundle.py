"""A bundle: encoders' weights, class embeddings and settings in one file, for a robot offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uniadapter_ros.encoders.base import Checkpoint
from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage
from uniadapter_ros.support.overwrite import overwrite

KIND = "bundle"

Member = tuple[str, Checkpoint]  # a model's name, and its weights


def check_target(path: Path) -> None:
    """Refuse, before any long work, to replace a file that is not a bundle."""
    if path.exists():
        try:
            storage.read(path, KIND)
        except StorageError as error:
            raise StorageError(f"{error}. It is not overwritten: choose another name") from error


def write(path: Path, members: Sequence[Member], settings: Mapping[str, Any]) -> None:
    """Matrices are stored in float16, as Uni3D publishes them."""
    entries = []
    arrays = {}
    for number, (name, checkpoint) in enumerate(members):
        entries.append(
            {"encoder": name, "facts": checkpoint.facts, "classes": list(checkpoint.class_embeddings)}
        )
        arrays[f"{number}/class_embeddings"] = np.stack(list(checkpoint.class_embeddings.values()))
        for key, tensor in checkpoint.tensors.items():
            arrays[f"{number}/weights/{key}"] = (tensor.half() if tensor.ndim > 1 else tensor.float()).numpy()
    overwrite(path, KIND, {"encoders": entries, "settings": settings}, arrays)


def read(path: Path) -> tuple[list[Member], dict[str, Any]]:
    """The encoders, and the settings."""
    header, arrays = storage.read(path, KIND)
    if header["version"] == 1:  # one encoder, described by the header itself
        header = {**header, "encoders": [header]}
        arrays = {f"0/{key}": array for key, array in arrays.items()}
    members = []
    for number, entry in enumerate(header["encoders"]):
        classes = dict(zip(entry["classes"], arrays[f"{number}/class_embeddings"], strict=True))
        prefix = f"{number}/weights/"
        tensors = {
            key.removeprefix(prefix): torch.from_numpy(array)
            for key, array in arrays.items()
            if key.startswith(prefix)
        }
        members.append((entry["encoder"], Checkpoint(str(path), tensors, entry["facts"], classes)))
    return members, header["settings"]
