"""The part of an organised cloud around one object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud, is_measured
from uniadapter_ros.geometry.estimates import median, thinned
from uniadapter_ros.geometry.pinhole import Pinhole
from uniadapter_ros.geometry.planes import Plane

_LEAST_AROUND = 0.08  # share of the pixels around an object that must show its support
_MOST_UNDER = 0.3  # share of the object's middle that may lie under its support
_NOISE = 4.5  # median deviations within which a support's points lie: three standard deviations
_THINNEST = 1.5  # pixel widths, of a support with no noise
_SEARCHED = 10.0  # pixel widths from a plane, within which the surface near an object is sought
_JUDGED = 500  # pixels


@dataclass(frozen=True, eq=False)
class Ground:
    """A support or a wall, as it lies around one object."""

    plane: Plane
    noise: float  # its points lie no further from it
    share: float  # of the pixels around the object


class Cutout:
    """The [h, w] pixels around some rows of a cloud, with a margin."""

    def __init__(
        self, cloud: Cloud, rows: np.ndarray, camera: Pinhole, margin: float, share: float = 0
    ) -> None:
        """The margin is so many pixels, and this share of the object's longer side."""
        assert cloud.grid
        height, width = cloud.grid
        pixels = cloud.cells_of(rows)
        down = pixels // width
        across = pixels - down * width
        top = down.min()
        left = across.min()
        bottom = down.max() + 1
        right = across.max() + 1
        self.side = int(max(bottom - top, right - left))  # of the object, in pixels
        margin = int(margin + share * self.side)
        top = max(top - margin, 0)
        left = max(left - margin, 0)
        window = slice(top, min(bottom + margin, height)), slice(left, min(right + margin, width))
        self.rows = cloud.rows_in(window)
        self.xyz = cloud.xyz.take(self.rows, 0)
        self.measured = is_measured(self.xyz) & (self.rows >= 0)
        self.inside = np.zeros(self.rows.shape, bool)
        self.inside[down - top, across - left] = True
        self.depth = camera.lens.heights(self.xyz).astype(np.float32, copy=False)
        self.focal = camera.focal

    def ground(self, planes: Sequence[Plane], core: np.ndarray, pixel: float) -> Ground | None:
        """The one of its `backdrops` that shows most."""
        return max(self.backdrops(planes, core, pixel), key=lambda each: each.share, default=None)

    def backdrops(self, planes: Sequence[Plane], core: np.ndarray, pixel: float) -> Iterator[Ground]:
        """The planes that show around the object and have its `core` before them, as they lie just here."""
        if not planes or not len(around := self._some(self.measured & ~self.inside)):
            return
        own = self._some(core)
        reach = _SEARCHED * pixel
        for plane in planes:
            heights = plane.heights(around)
            heights = heights[np.abs(heights) < reach]
            share = len(heights) / len(around)
            if share <= _LEAST_AROUND:
                continue
            if np.count_nonzero(plane.heights(own) < -reach) >= _MOST_UNDER * len(own):
                continue
            offset = median(heights)
            noise = max(_NOISE * median(np.abs(heights - offset)), _THINNEST * pixel)
            here = Plane(plane.point + offset * plane.normal, plane.normal)
            yield Ground(here, min(noise, reach), share)

    def _some(self, chosen: np.ndarray) -> np.ndarray:
        """An even part of the points at the chosen pixels."""
        pixels = np.flatnonzero(chosen)
        return self.xyz.reshape(-1, 3).take(thinned(pixels, _JUDGED), 0)
