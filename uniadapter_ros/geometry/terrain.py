"""Heights above a floor that is not quite a plane. In a scan of a room it may bend by decimetres."""

import numpy as np
from scipy import ndimage

from uniadapter_ros.geometry.planes import Plane

_CELL = 0.15  # metres
_REACH = 200  # cells from the middle of the map to its edge
_SLOPE = 0.22  # the floor is no steeper
_SPREAD = 15  # cells over which low ground shows that something higher is not the floor
_NOISE = 0.02  # metres
_MOST_BENT = 0.6  # metres off the plane


def heights_above(floor: Plane, xyz: np.ndarray) -> np.ndarray:
    """The heights of [n, 3] points, each over the nearest floor that is seen."""
    heights = floor.heights(xyz).astype(np.float64)
    cells = np.floor(floor.places(xyz) / _CELL).clip(-_REACH, _REACH).astype(int).T
    rows, columns = cells - cells.min(1, keepdims=True)
    lowest = np.full((rows.max() + 1, columns.max() + 1), np.inf)
    near = np.abs(heights) < _MOST_BENT
    np.minimum.at(lowest, (rows[near], columns[near]), heights[near])
    # A narrow pit is a reflection, or noise.
    lowest = np.maximum(lowest, np.minimum(ndimage.grey_closing(lowest, 3), 0))
    cone = -_SLOPE * _CELL * np.hypot(*np.ogrid[-1:2, -1:2])
    highest = lowest
    for _ in range(_SPREAD):
        highest = ndimage.grey_erosion(highest, structure=cone)
    is_floor = (lowest < _MOST_BENT) & (lowest <= np.maximum(highest, 0) + _NOISE)
    if not is_floor.any():
        return heights
    nearest = ndimage.distance_transform_edt(~is_floor, return_distances=False, return_indices=True)
    return heights - lowest[tuple(nearest)][rows, columns]
