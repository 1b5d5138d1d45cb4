"""Allowing for the look of our renderings.

All of them resemble each other far more than any photograph, and a few names ("xbox", "cone",
"keyboard") resemble them all. Scores are therefore made relative to the mean and spread that each
class gets from renderings of unrelated shapes. This needs no labels, and holds for any vocabulary.
"""

from pathlib import Path

import numpy as np

from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import unit

STYLE = Path(__file__).with_name("style.safetensors")
MEASURED_ON = "84da77759a756f3d"  # the fingerprint of siglip-views
COLOUR_CENTRING = 0.6  # coloured pictures are nearer to photographs, so part of their mean stays
LOGIT_SPREAD = 1.8  # of every class's logit over unrelated shapes
_LOGIT_SCALE = 100  # from cosines to logits


class Style:
    """The look of our renderings to one image model. For any other, it changes nothing."""

    def __init__(self, fingerprint: str) -> None:
        self.applies = fingerprint == MEASURED_ON
        self._arrays = storage.read(STYLE, "style")[1] if self.applies else {}

    def views(self, embeddings: np.ndarray, coloured: bool) -> np.ndarray:
        """[V, d] embeddings without what all renderings share. They have no part along the grey mean."""
        if not self.applies:
            return embeddings
        axis = unit(self._arrays["grey"])
        centring = COLOUR_CENTRING if coloured else 0.0
        centred = embeddings - centring * self._arrays["coloured"]
        return unit(centred - np.outer(centred @ axis, axis))

    def classes(self, embeddings: np.ndarray) -> np.ndarray:
        """[K, d] unit class embeddings whose scores all spread alike."""
        if not self.applies or len(embeddings) < 2:
            return embeddings
        axis = unit(self._arrays["grey"])
        spread = self._arrays["spread"].astype(np.float32)
        own = embeddings - embeddings.mean(0)
        own -= np.outer(own @ axis, axis)
        wanted = LOGIT_SPREAD / _LOGIT_SCALE * np.linalg.norm(spread)
        own *= wanted / (np.linalg.norm(own @ spread.T, axis=1, keepdims=True) + 1e-6)
        # The rest of the unit length goes along the axis that no view has a part in.
        rest = np.sqrt((1 - (own * own).sum(1)).clip(0))
        return unit(own + np.outer(rest, axis)).astype(np.float32)
