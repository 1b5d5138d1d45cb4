"""The box outside which objects do not count."""

from dataclasses import dataclass

import numpy as np

from uniadapter_ros.geometry.estimates import thinned
from uniadapter_ros.geometry.pose import Pose

_AVERAGED = 256  # points that give an object's middle


@dataclass(frozen=True)
class Workspace:
    """A box along the axes of the fixed frame. With no limits, everything is in it."""

    limits: tuple[float, ...]  # the least x, y and z, then the greatest
    pose: Pose  # from a cloud's frame into that of the limits

    def holds(self, xyz: np.ndarray, margin: float = 0) -> np.ndarray:
        """For each of [n, 3] points, whether it lies in the box, grown by a margin."""
        held = np.ones(len(xyz), bool)
        with np.errstate(all="ignore"):
            for axis in range(len(self.limits) // 2):
                places = xyz @ self.pose.rotation[axis] + self.pose.translation[axis]
                held &= (places >= self.limits[axis] - margin) & (places <= self.limits[axis + 3] + margin)
        return held

    def counts(self, xyz: np.ndarray, rows: np.ndarray) -> bool:
        """Whether the middle of the object at these rows lies in it."""
        if not self.limits:
            return True
        if not len(rows):
            return False
        return bool(self.holds(xyz[thinned(rows, _AVERAGED)].mean(0, keepdims=True))[0])
