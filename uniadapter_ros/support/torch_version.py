"""What an old torch must not be asked to do. A robot keeps the torch that it came with."""

from pathlib import Path

from uniadapter_ros.errors import ModelError

# Before this release, a crafted file could run code in spite of weights_only=True (CVE-2026-24747).
_SAFE = "2.10"
# From this one on, the loader can be told the few other types that published files hold.
_ABLE = "2.6.0a0"
_REMEDY = "or make a bundle on a workstation with `uniadapter prepare`"


def check_unpickling(path: Path, pinned: bool = False) -> None:
    """Raise if torch cannot read a PyTorch file safely. A `pinned` one has the published checksum."""
    import torch

    if torch.__version__ < (_ABLE if pinned else _SAFE):
        raise ModelError(
            f"torch {torch.__version__} cannot read {path} safely: use torch {_SAFE} or later, {_REMEDY}"
        )


def check_model_folder(folder: Path) -> None:
    """transformers unpickles a model's weights if they do not also come as safetensors."""
    if not any(folder.glob("model*.safetensors")):
        for path in folder.glob("pytorch_model*.bin"):
            check_unpickling(path)


def check_transformers() -> None:
    """transformers turns an old torch off, and then fails as if there were none."""
    import torch
    import transformers

    if not transformers.is_torch_available():
        raise ModelError(
            f"torch {torch.__version__} is too old for transformers {transformers.__version__}, which "
            f"runs the text and image models: use torch {_SAFE} or later, {_REMEDY}"
        )
