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
        """From a vision_msgs/BoundingBox3D. An orientation left at zero means no rotation."""
        centre, size, turn = (
            bbox.center.position,
            bbox.size,
            [getattr(bbox.center.orientation, axis) for axis in "xyzw"],
        )
        rotation = Rotation.from_quat(turn).as_matrix() if any(turn) else np.eye(3)
        return cls(np.array([centre.x, centre.y, centre.z]), rotation, np.array([size.x, size.y, size.z]))

    @property
    def quaternion(self) -> tuple[float, ...]:
        """x, y, z, w."""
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
    cos, sin = np.cos(yaw), np.sin(yaw)
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    centre, size = rotation @ (low + high) / 2, high - low
    if size[1] > size[0]:
        return Box(centre, rotation[:, [1, 0, 2]] * [1, -1, 1], size[[1, 0, 2]])
    return Box(centre, rotation, size)


@kernel
def _tightest(xyz: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    x, y = xyz[:, 0].copy(), xyz[:, 1].copy()
    best, best_cost = 0.0, np.float32(np.inf)
    low, high = np.full(3, np.float64(xyz[:, 2].min())), np.full(3, np.float64(xyz[:, 2].max()))
    for step, steps in ((9.0, 5), (3.0, 1), (1.0, 1)):
        middle = best
        for n in range(-steps, steps + 1):
            yaw = middle + np.radians(n * step)
            cos, sin = np.float32(np.cos(yaw)), np.float32(np.sin(yaw))
            u0 = v0 = np.float32(np.inf)
            u1 = v1 = np.float32(-np.inf)
            for i in range(len(x)):
                u, v = cos * x[i] + sin * y[i], cos * y[i] - sin * x[i]
                u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
            cost = (u1 - u0) * (v1 - v0)
            if cost < best_cost:
                best, best_cost = yaw, cost
                low[0], low[1], high[0], high[1] = u0, v0, u1, v1
    return best, low, high
