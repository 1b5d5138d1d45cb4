"""The plane that objects stand on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from uniadapter_ros.geometry.estimates import median, spread
from uniadapter_ros.geometry.planes import Plane

_CELL = 0.15  # of the map on which a surface's patches are told apart, over the spread of its points
_CELL_POINTS = 6.0  # few points need larger cells: this over the root of their number
_REACH = 64  # cells from the middle to the edge of that map
_LEAST_POINTS = 10
_CHUNK = 2048  # points whose distances from every edge fit in the processor's cache
_FITTED = 2000  # points


@dataclass(frozen=True, eq=False)
class Support:
    """A table or floor, in the cloud's frame."""

    centre: np.ndarray  # [3]
    normal: np.ndarray  # [3], unit and upwards
    outline: np.ndarray  # [k, 3] corners of the convex hull of what is seen of it, anticlockwise from above

    @cached_property
    def plane(self) -> Plane:
        return Plane(self.centre, self.normal)

    def beyond(self, xyz: np.ndarray) -> np.ndarray:
        """How far outside the outline [n, 3] points lie, seen from above; negative within it."""
        outwards, offsets = self._edges
        kind = np.result_type(xyz, np.float32)
        outwards = outwards.astype(kind)
        offsets = offsets.astype(kind)[:, None]
        distances = np.empty(len(xyz), kind)
        for start in range(0, len(xyz), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            (outwards @ xyz[chunk].T - offsets).max(0, out=distances[chunk])
        return distances

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's [k, 3] unit direction outwards, and its [k] offset along that."""
        outwards = np.cross(np.roll(self.outline, -1, 0) - self.outline, self.normal)
        outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
        return outwards, np.einsum("ij,ij->i", outwards, self.outline)


def support_on(plane: Plane, sample: np.ndarray, thickness: float, whole: bool = False) -> Support | None:
    """The surface that a scene's sample shows on this plane, if any.

    Other things reach a table's height too, so only the largest patch counts, unless `whole`.
    """
    points = sample.compress(np.abs(plane.heights(sample)) < thickness, 0)
    if len(points) < _LEAST_POINTS:
        return None
    if not whole:
        points = points.compress(_largest_patch(plane.places(points)), 0)
    plane = plane.refitted(points[:_FITTED], thickness)
    places = plane.places(points)
    try:
        corners = places[ConvexHull(places).vertices]
    except QhullError:
        return None
    centre = (corners.min(0) + corners.max(0)) / 2
    return Support(plane.point + plane.axes @ centre, plane.normal, plane.point + corners @ plane.axes.T)


def _largest_patch(places: np.ndarray) -> np.ndarray:
    """For each of [n, 2] places, whether it belongs to the patch that holds most of them."""
    cell = spread(places[:_FITTED]) * max(_CELL, _CELL_POINTS / np.sqrt(len(places)))
    if not cell:
        return np.ones(len(places), bool)
    rows, columns = (
        (((side - median(side[:_FITTED])) / cell).clip(-_REACH, _REACH) + _REACH).astype(int)
        for side in places.T
    )
    taken = np.zeros((2 * _REACH + 1,) * 2, bool)
    taken[rows, columns] = True
    patches = ndimage.label(taken, np.ones((3, 3)))[0][rows, columns]
    return patches == np.bincount(patches).argmax()
