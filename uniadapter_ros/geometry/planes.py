"""The large planes of a scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uniadapter_ros.geometry.estimates import median

_LEAST_POINTS = 10  # of a plane
_CANDIDATES = 12  # a guess is made from a point and the nearest two of this many others
_POINTS_A_GUESS = 8  # more guesses can find smaller planes, which need more points to be told from chance
_REFITS = 3
_DEVIATIONS = 3.7  # median distances from a plane within which its points lie: 2.5 standard deviations


@dataclass(frozen=True, eq=False)
class Plane:
    """The points p with (p - point) . normal = 0."""

    point: np.ndarray
    normal: np.ndarray

    @classmethod
    def through(cls, xyz: np.ndarray) -> "Plane":
        """The least-squares plane of [n, 3] points."""
        point = np.einsum("ij->j", xyz) / len(xyz)
        offsets = xyz - point
        return cls(point, np.linalg.eigh(offsets.T @ offsets)[1][:, 0])

    @cached_property
    def axes(self) -> np.ndarray:
        """[3, 2] directions within it, which with the normal are right-handed."""
        x, y, z = self.normal
        first = np.array([0, -z, y] if abs(x) < 0.7 else [z, 0, -x])
        first = first / np.linalg.norm(first)
        return np.column_stack([first, np.cross(self.normal, first)])

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        """The signed distances of [..., 3] points from it, in their own precision."""
        kind = np.result_type(xyz, np.float32)
        return xyz @ self.normal.astype(kind) - kind.type(self.point @ self.normal)

    def places(self, xyz: np.ndarray) -> np.ndarray:
        """[n, 2]: where points lie on it, seen from above."""
        return xyz @ self.axes - self.point @ self.axes

    def facing(self, direction: np.ndarray) -> "Plane":
        """The same plane, with its normal on the side that `direction` points to."""
        return Plane(self.point, self.normal * np.copysign(1, self.normal @ direction))

    def refitted(self, xyz: np.ndarray, thickness: float) -> "Plane":
        """The plane of those [n, 3] points that lie on this one, in a band that narrows to their noise."""
        plane = self
        for _ in range(_REFITS):
            distances = np.abs(plane.heights(xyz))
            near = distances[distances < thickness]
            if len(near) < _LEAST_POINTS:
                break
            band = min(thickness, _DEVIATIONS * median(near))
            plane = Plane.through(xyz.compress(distances <= band, 0))
        return plane.facing(self.normal)


def large_planes(sample: np.ndarray, thickness: float, share: float, guesses: int = 160) -> Iterator[Plane]:
    """The planes that each hold this share of a scene's sample, largest first, by RANSAC."""
    points = sample[: _POINTS_A_GUESS * guesses]
    least = max(share * len(points), _LEAST_POINTS)
    if len(points) < least:
        return
    centred = (points - points[0]).clip(-1e9, 1e9).astype(np.float32)
    anchors, normals = _guesses(centred, guesses)
    heights = normals @ centred.T - np.einsum("ij,ij->i", anchors, normals)[:, None]
    holds = (np.abs(heights) < thickness).astype(np.float32)
    free = np.ones(len(points), bool)
    while len(holds) and (counts := holds @ free.astype(np.float32)).max() >= least:
        guessed = holds[counts.argmax()] > 0
        plane = Plane.through(points.compress(guessed & free, 0))
        plane = plane.refitted(points.compress(free, 0), thickness)
        yield plane
        free &= ~guessed & (np.abs(plane.heights(points)) > thickness)


def _guesses(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A point and a normal for each triple. Points that lie near each other more often share a plane."""
    drawn = xyz.take(np.random.default_rng(0).integers(len(xyz), size=(count, 1 + _CANDIDATES)), 0)
    anchors = drawn[:, 0]
    offsets = drawn[:, 1:] - anchors[:, None]
    nearest = np.einsum("ijk,ijk->ij", offsets, offsets).argsort(1)
    each = np.arange(count)
    normals = np.cross(offsets[each, nearest[:, 0]], offsets[each, nearest[:, 1]]).astype(np.float64)
    lengths = np.linalg.norm(normals, axis=1)
    proper = lengths > 0
    return anchors[proper], (normals[proper] / lengths[proper, None]).astype(np.float32)
