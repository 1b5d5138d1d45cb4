"""Reading checkpoint files without running code from them, and what that asks of torch."""

import argparse
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support.hub import file_digest

# Before this release, a crafted file could run code in spite of weights_only=True (CVE-2026-24747).
_SAFE_TORCH = "2.10"
# From this one on, the loader can be told the few other types that published files hold.
_ABLE_TORCH = "2.6.0a0"
_REMEDY = "or make a bundle on a workstation with `uniadapter prepare`"


def load_checkpoint(path: Path, sha256: str | None = None) -> Any:
    """The contents of a safetensors or PyTorch file. `sha256` is that of the published file, if known."""
    import torch

    if not path.is_file():
        raise ModelError(f"there is no checkpoint file at {path}")
    if path.suffix != ".safetensors":
        _check_pickle(path, sha256)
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


def unpickles_safely() -> bool:
    """Whether this torch may be given a PyTorch file that no checksum vouches for."""
    import torch

    return torch.__version__ >= _SAFE_TORCH


def check_transformers_has_torch() -> None:
    """transformers turns an old torch off, and then fails as if there were none."""
    import torch
    import transformers

    if not transformers.is_torch_available():
        raise ModelError(
            f"transformers {transformers.__version__} does not work with torch {torch.__version__}: "
            f"upgrade torch, or run: pip install 'transformers<5', {_REMEDY}"
        )


def _check_pickle(path: Path, sha256: str | None) -> None:
    import torch

    if unpickles_safely():
        return
    if torch.__version__ >= _ABLE_TORCH and sha256 and file_digest(path) == sha256:
        return
    raise ModelError(
        f"torch {torch.__version__} cannot read {path} safely: use torch {_SAFE_TORCH} or later, {_REMEDY}"
    )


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
