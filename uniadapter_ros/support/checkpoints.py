"""Reading checkpoint files without running code from them."""

import argparse
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support.hub import file_digest
from uniadapter_ros.support.torch_version import check_unpickling


def load_checkpoint(path: Path, sha256: str | None = None) -> Any:
    """The contents of a safetensors or PyTorch file. `sha256` is that of the published file, if known."""
    import torch

    if not path.is_file():
        raise ModelError(f"there is no checkpoint file at {path}")
    if path.suffix != ".safetensors":
        check_unpickling(path, pinned=sha256 is not None and file_digest(path) == sha256)
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        with torch.serialization.safe_globals(_plain_data_types()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is not a checkpoint, or holds objects other than tensors and plain data, "
            "which are not loaded because they could run code"
        ) from error
    except Exception as error:  # each layer of either format fails with its own type
        cause = type(error).__name__
        raise ModelError(f"{path} is damaged or cut short ({cause}): download it again") from error


def _plain_data_types() -> list[Any]:
    """What ULIP's training script stores beside the weights."""
    scalar = np.float64(0).__reduce__()[0]
    return [
        argparse.Namespace,
        (scalar, "numpy.core.multiarray.scalar"),
        (scalar, "numpy._core.multiarray.scalar"),
        np.dtype,
        *(type(np.dtype(name)) for name in ("float64", "float32", "int64")),
    ]
