"""What an encoder makes of one object."""

from dataclasses import dataclass

import numpy as np

from uniadapter_ros.support.numerics import unit


@dataclass(frozen=True, eq=False)
class Embedding:
    """Unit vectors in one encoder's space. They hold for any vocabulary."""

    fingerprint: str  # of that encoder
    views: np.ndarray  # [V, d]; a point encoder has one view
    parts: np.ndarray | None = None  # [P, d]
    photo: np.ndarray | None = None  # [d], if the encoder reads photographs and there was one

    @property
    def vector(self) -> np.ndarray:
        """The [d] unit mean of the views."""
        if len(self.views) == 1:
            return self.views[0]
        return unit(self.views.mean(0))
