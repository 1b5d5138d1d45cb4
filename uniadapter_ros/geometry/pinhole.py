"""The camera that took an organised cloud, whichever frame its points are now in."""

from dataclasses import dataclass

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud, is_measured
from uniadapter_ros.geometry.planes import Plane

_FITTED = 256  # points
_LEAST_POINTS = 24
_MISFIT = 0.05  # the typical error of a point's pixel, over the spread of the pixels; lenses distort less
_FLAT = 1e-10  # the share of variance off a plane, under which the points say nothing of the camera
_LEAST_NEARNESS = 1e-3  # the points' spread over their depth, under which they show no perspective


@dataclass(frozen=True, eq=False)
class Pinhole:
    """A point's depth is its height above `lens`, and a pixel there is depth / `focal` wide."""

    lens: Plane
    focal: float


def pinhole_of(cloud: Cloud) -> Pinhole | None:
    """The camera, by the direct linear transform. None if the grid only folds a list of points into rows."""
    if cloud.grid is None or not len(cloud):
        return None
    rows = np.random.default_rng(0).integers(len(cloud), size=16 * _FITTED)
    rows = rows[is_measured(cloud.xyz.take(rows, 0))][:_FITTED]
    if len(rows) < _LEAST_POINTS:
        return None
    xyz = cloud.xyz[rows].astype(np.float64)
    pixels = np.column_stack(np.divmod(cloud.cells_of(rows), cloud.grid[1])).astype(np.float64)
    origin = xyz.mean(0)
    xyz -= origin
    pixels -= pixels.mean(0)
    variances = np.linalg.eigvalsh(xyz.T @ xyz / len(xyz))
    if variances[0] <= _FLAT * variances[2]:
        return None
    # With the centroid's depth as the unit, pixel * (1 + ahead . xyz) = sideways . xyz + shift is linear.
    scale = np.sqrt(variances[2])
    points = np.column_stack([xyz / scale, np.ones(len(xyz))])
    blank = np.zeros_like(points)
    system = np.block(
        [[points, blank, -pixels[:, :1] * points[:, :3]], [blank, points, -pixels[:, 1:] * points[:, :3]]]
    )
    solution = np.linalg.lstsq(system, pixels.T.ravel(), rcond=None)[0]
    misfit = np.abs(system @ solution - pixels.T.ravel()).mean()
    ahead = solution[8:]
    nearness = np.linalg.norm(ahead)
    any_behind = (points[:, :3] @ ahead <= -1).any()
    if misfit >= _MISFIT * pixels.std() or any_behind or nearness < _LEAST_NEARNESS:
        return None
    axis = ahead / nearness
    focal = np.linalg.norm(np.cross(solution[4:7], axis)) / nearness
    if focal >= 1:
        return Pinhole(Plane(origin - axis * scale / nearness, axis), float(focal))
    return None
