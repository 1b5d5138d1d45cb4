"""Upright oriented boxes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.support.numerics import kernel


@dataclass(frozen=True)
class Box:
    """[3] centre, [3, 3] rotation whose columns are its axes, and [3] size. Its z axis is up."""

    centre: np.ndarray
    rotation: np.ndarray
    size: np.ndarray

    @classmethod
    def from_message(cls, bbox: Any) -> "Box":
        """The box of a vision_msgs/BoundingBox3D. An orientation left at zero means no rotation."""
        centre = bbox.center.position
        size = bbox.size
        turn = [getattr(bbox.center.orientation, axis) for axis in "xyzw"]
        rotation = Rotation.from_quat(turn).as_matrix() if any(turn) else np.eye(3)
        return cls(np.array([centre.x, centre.y, centre.z]), rotation, np.array([size.x, size.y, size.z]))

    @property
    def quaternion(self) -> tuple[float, ...]:
        """Its rotation as x, y, z, w."""
        return tuple(map(float, Rotation.from_matrix(self.rotation).as_quat()))

    def moved(self, pose: Pose) -> "Box":
        return Box(pose.apply(self.centre), pose.rotation @ self.rotation, self.size)

    @cached_property
    def corners(self) -> np.ndarray:
        """[8, 3]; corners whose indices differ in one bit share an edge."""
        signs = (np.arange(8)[:, None] >> np.arange(3) & 1) - 0.5
        return self.centre + signs * self.size @ self.rotation.T


EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]


def upright_box(xyz: np.ndarray) -> Box:
    """The box around +Z up points with the least footprint, to a degree; its x side is longest."""
    yaw, low, high = _tightest(xyz)
    rotation = yaw_rotation(yaw)
    centre = rotation @ (low + high) / 2
    size = high - low
    if size[1] > size[0]:
        return Box(centre, rotation[:, [1, 0, 2]] * [1, -1, 1], size[[1, 0, 2]])
    return Box(centre, rotation, size)


def yaw_rotation(yaw: float) -> np.ndarray:
    """[3, 3]: a turn about +Z, in radians."""
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _tightest(xyz: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The yaw of the least footprint, and the [3] least and greatest coordinates in axes turned by it."""
    axes = np.array(xyz.T, order="C")
    low = axes.min(1).astype(np.float64)
    high = axes.max(1).astype(np.float64)
    return _turn_tight(axes, low, high), low, high


@kernel
def _turn_tight(axes: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The best yaw for [3, n] coordinates. The bounds along and across it go into `low` and `high`."""
    best = 0.0
    least_area = np.float32(np.inf)
    step = np.pi / 20
    steps = 5
    for _ in range(3):  # in steps of 9, 3 and 1 degrees
        middle = best
        for n in range(-steps, steps + 1):
            yaw = middle + n * step
            cos = np.float32(np.cos(yaw))
            sin = np.float32(np.sin(yaw))
            u0 = v0 = np.float32(np.inf)
            u1 = v1 = np.float32(-np.inf)
            for i in range(axes.shape[1]):
                u = cos * axes[0, i] + sin * axes[1, i]
                v = cos * axes[1, i] - sin * axes[0, i]
                u0 = u if u < u0 else u0
                u1 = u if u > u1 else u1
                v0 = v if v < v0 else v0
                v1 = v if v > v1 else v1
            area = (u1 - u0) * (v1 - v0)
            if area < least_area:
                best = yaw
                least_area = area
                low[0], low[1] = u0, v0
                high[0], high[1] = u1, v1
        step /= 3
        steps = 1
    return best
