"""An object's points in a fixed frame, compact enough to keep for thousands of objects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.neighbours import REFERENCE, spacing
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.sampling import random_order
from uniadapter_ros.objects.observation import Observation, Sample

_COARSER = 1.15  # the step by which voxels grow until few enough are filled
_SPACING_IN_VOXELS = 3  # at first, when two surfaces are joined
_CELL_STRIDES = np.array([1, 1 << 20, 1 << 40])  # give each voxel a number of its own


@dataclass(frozen=True, eq=False)
class Surface:
    """At most REFERENCE points, shuffled so that any prefix is a fair sample."""

    unit_xyz: np.ndarray  # [n, 3] float16, about `centre` and within the unit sphere
    rgb: np.ndarray | None  # [n, 3] uint8
    centre: np.ndarray  # [3]
    radius: float  # metres
    spacing: float  # metres between a point and its fourth nearest

    @classmethod
    def of(cls, observation: Observation) -> "Surface":
        """The observation's points, in the frame of its pose."""
        sample = observation.sample
        rgb = None if sample.rgb is None else (255 * sample.rgb + 0.5).astype(np.uint8)
        step = sample.spacing * sample.radius
        return cls(sample.xyz.astype(np.float16), rgb, observation.centre, sample.radius, step)

    def __len__(self) -> int:
        return len(self.unit_xyz)

    def points(self, most: int | None = None) -> np.ndarray:
        """The [n, 3] first of its points, or all, in the fixed frame."""
        return self.centre + self.radius * self.unit_xyz[:most].astype(np.float64)

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, 3]: the least and the greatest of each coordinate."""
        columns = np.ascontiguousarray(self.unit_xyz.T, np.float32)
        return self.centre + self.radius * np.array([columns.min(1), columns.max(1)])

    @property
    def area(self) -> float:
        """The area, in the measure of `Sample.area`."""
        return self.spacing**2 * len(self)

    def sample(self) -> Sample:
        rgb = None if self.rgb is None else self.rgb / np.float32(255)
        return Sample(self.unit_xyz.astype(np.float32), rgb, self.radius, None, self.spacing / self.radius)

    def observation(self, frame: str) -> Observation:
        """An observation as if it had been seen whole, in a cloud of this fixed frame."""
        sample = self.sample()
        box = Box(self.centre + self.radius * sample.box.centre, sample.box.rotation, sample.sides)
        return Observation(self.points(), self.rgb, len(self), Pose(frame=frame), sample, self.centre, box)

    def moved(self, pose: Pose) -> "Surface":
        turned = self.unit_xyz.astype(np.float64) @ pose.rotation.T
        return replace(self, unit_xyz=turned.astype(np.float16), centre=pose.apply(self.centre))

    def shifted(self, shift: np.ndarray) -> "Surface":
        return replace(self, centre=self.centre + shift)

    def thinned(self, most: int) -> "Surface":
        if len(self) <= most:
            return self
        rgb = None if self.rgb is None else self.rgb[:most].copy()
        step = self.spacing * float(np.sqrt(len(self) / most))
        return replace(self, unit_xyz=self.unit_xyz[:most].copy(), rgb=rgb, spacing=step)

    def part(self, rows: np.ndarray) -> "Surface":
        """The points at these rows, which must not all be equal."""
        rgb = None if self.rgb is None else self.rgb[rows]
        return _from_points(self.points()[rows], rgb)

    def joined(self, other: "Surface", rows: np.ndarray) -> "Surface":
        """With the other's points at these rows, and an even density. Colour stays if both have it."""
        xyz = np.concatenate([self.points(), other.points()[rows]])
        kept = _one_a_voxel(xyz, max(self.spacing, other.spacing) / _SPACING_IN_VOXELS)
        kept = kept[random_order(len(kept), REFERENCE)]
        if self.rgb is None or other.rgb is None:
            return _from_points(xyz[kept], None)
        return _from_points(xyz[kept], np.concatenate([self.rgb, other.rgb[rows]])[kept])


def _from_points(xyz: np.ndarray, rgb: np.ndarray | None) -> Surface:
    centre = xyz.mean(0)
    radius = float(np.linalg.norm(xyz - centre, axis=1).max())
    unit_xyz = ((xyz - centre) / radius).astype(np.float32)
    return Surface(unit_xyz.astype(np.float16), rgb, centre, radius, radius * spacing(unit_xyz))


def _one_a_voxel(xyz: np.ndarray, side: float) -> np.ndarray:
    """The rows of at most REFERENCE points, in voxels of at least this side."""
    offsets = xyz - xyz.min(0)
    while True:
        cells = (offsets / side).astype(np.int64)
        _, rows = np.unique(cells @ _CELL_STRIDES, return_index=True)
        if len(rows) <= REFERENCE:
            return rows
        side *= _COARSER
