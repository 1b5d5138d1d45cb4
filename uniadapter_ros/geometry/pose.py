"""Where a sensor is, and which way is up."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Pose:
    """Takes points of a cloud's frame into a frame with +Z up, named `frame`."""

    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))
    frame: str = ""
