"""Where a sensor is, and which way is up."""

import math
from dataclasses import dataclass, field

import numpy as np

from uniadapter_ros.errors import CloudError

_SKEW = 0.02  # a rotation typed with two decimals is still one


@dataclass(frozen=True)
class Pose:
    """Takes points of a cloud's frame into a frame with +Z up, named `frame`."""

    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))
    frame: str = ""
    in_map: "Pose | None" = None  # the same sensor in a frame that outlasts `frame`, as map does odom
    exact: bool = True  # not if it rests on a transform from before the sensor moved on

    def __post_init__(self) -> None:
        rotation = np.asarray(self.rotation, np.float64)
        translation = np.asarray(self.translation, np.float64)
        if rotation.shape != (3, 3) or not np.abs(rotation @ rotation.T - np.eye(3)).max() < _SKEW:
            raise CloudError("a pose's rotation must be a 3 x 3 rotation matrix")
        if translation.shape != (3,) or not np.isfinite(translation).all():
            raise CloudError("a pose's translation must be three finite numbers")
        object.__setattr__(self, "rotation", rotation)
        object.__setattr__(self, "translation", translation)

    def after(self, other: "Pose") -> "Pose":
        """From `other`'s frame into this one's, if both are poses of one sensor at one moment."""
        rotation = self.rotation @ other.rotation.T
        return Pose(rotation, self.translation - rotation @ other.translation, self.frame)

    def then(self, other: "Pose") -> "Pose":
        """This, followed by `other`."""
        return Pose(other.rotation @ self.rotation, other.apply(self.translation), other.frame)

    def separation(self, other: "Pose") -> tuple[float, float]:
        """How far apart they are, in metres and in radians."""
        cosine = (np.vdot(self.rotation, other.rotation) - 1) / 2
        return math.dist(self.translation, other.translation), math.acos(min(max(cosine, -1), 1))

    def apply(self, xyz: np.ndarray) -> np.ndarray:
        """[..., 3] points, taken into `frame`."""
        return xyz @ self.rotation.T + self.translation

    def undo(self, xyz: np.ndarray) -> np.ndarray:
        """[..., 3] points, taken back out of `frame`."""
        return (xyz - self.translation) @ self.rotation
