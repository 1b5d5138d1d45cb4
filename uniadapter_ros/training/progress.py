"""Checkpoints from which a stopped training run continues."""

import io
from pathlib import Path
from typing import Any

import torch

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support import checkpoints, storage


class Progress:
    """The state of `parts` (anything with a state dict), for the run that `recipe` describes."""

    def __init__(self, path: Path, recipe: str, *parts: Any) -> None:
        self._path = path
        self._recipe = recipe
        self._parts = parts

    def resume(self) -> int:
        """Restore the parts, and return how far the run had come."""
        if not self._path.exists():
            return 0
        recipe, done, states = checkpoints.load_checkpoint(self._path)
        if recipe != self._recipe:
            raise UniAdapterError(
                f"{self._path} is from a run with other data or options: delete it to start again"
            )
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
        return int(done)

    def save(self, done: int) -> None:
        content = io.BytesIO()
        torch.save((self._recipe, done, [part.state_dict() for part in self._parts]), content)
        storage.replace_file(self._path, content.getvalue())
