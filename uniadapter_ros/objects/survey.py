"""A scene's large planes, and which of them things stand on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uniadapter_ros.geometry.estimates import scene_sample, spread
from uniadapter_ros.geometry.planes import Plane, large_planes
from uniadapter_ros.objects.support import Support, support_on

SAMPLE = 12_000  # points

_GLANCE = 1500  # of those points, enough to tell shares
_THICKNESS = 0.015  # of a plane, over the spread of a scene whose scale is not known
_LEAST_SHARE = 0.04  # of the scene, for a plane
_LEVEL = np.cos(np.radians(25))
_FEET = (1.5, 6.0)  # thicknesses above a surface, between which the things that stand on it show
_INSET = 3.0  # thicknesses within its outline; nearer the edge are walls and things beside it
_LEAST_FEET = 0.0008  # share of the scene
_RAISED = 0.2  # metres from the floor up to the lowest table


@dataclass(frozen=True, eq=False)
class Face:
    """One side of a large plane."""

    plane: Plane
    sample: np.ndarray  # of the whole scene
    thickness: float

    @cached_property
    def heights(self) -> np.ndarray:
        return self.plane.heights(self.sample)

    @cached_property
    def share(self) -> float:
        """The share of the scene that lies in it."""
        return float(np.mean(np.abs(self.heights) < self.thickness))

    @cached_property
    def support(self) -> Support | None:
        return support_on(self.plane, self.sample, self.thickness)

    @cached_property
    def load(self) -> float:
        """The share of the scene that is the feet of things on it."""
        if self.support is None:
            return 0
        low, high = np.multiply(_FEET, self.thickness)
        feet = self.sample.compress((self.heights > low) & (self.heights < high), 0)
        return np.count_nonzero(self.support.beyond(feet) < -_INSET * self.thickness) / len(self.sample)

    @property
    def carries(self) -> bool:
        """Whether anything stands on it."""
        return self.load > _LEAST_FEET


class Survey:
    """The planes of [n, 3] points. Nothing is worked out until it is asked for."""

    def __init__(self, xyz: np.ndarray, thickness: float | None = None) -> None:
        self._xyz = xyz
        self._thickness = thickness

    @cached_property
    def sample(self) -> np.ndarray:
        return scene_sample(self._xyz, SAMPLE)

    @cached_property
    def thickness(self) -> float:
        """The thickness of a plane, noise included."""
        return self._thickness or max(_THICKNESS * spread(self.sample[:_GLANCE]), 1e-9)

    def facing(self, point: np.ndarray) -> list[Face]:
        """The sides that are seen from this point, largest first."""
        return [front if front.plane.heights(point) > 0 else back for front, back in self._sides]

    def level(self, up: np.ndarray) -> list[Face]:
        """The tops of the roughly level planes, largest first."""
        return [side for sides in self._sides for side in sides if side.plane.normal @ up > _LEVEL]

    def floor(self, up: np.ndarray) -> Face | None:
        """The lowest level surface."""
        return max(self.level(up), key=lambda each: each.heights[:_GLANCE].mean(), default=None)

    def table(self, up: np.ndarray) -> Face | None:
        """The largest level surface that things stand on. One above the floor comes first."""
        floor = self.floor(up)
        if floor is None:
            return None
        level = sorted(self.level(up), key=lambda each: floor.plane.heights(each.plane.point) < _RAISED)
        return next((each for each in level if each.carries), level[0])

    @cached_property
    def _sides(self) -> list[tuple[Face, Face]]:
        if not len(self.sample):
            return []
        return [
            (
                Face(plane, self.sample, self.thickness),
                Face(Plane(plane.point, -plane.normal), self.sample, self.thickness),
            )
            for plane in large_planes(self.sample, self.thickness, _LEAST_SHARE)
        ]
