"""The object within a 2D box, which also holds its support and whatever lies behind it."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.estimates import median, thinned
from uniadapter_ros.geometry.pinhole import Pinhole
from uniadapter_ros.geometry.planes import Plane
from uniadapter_ros.objects.cutout import Cutout

_MARGIN = 4  # pixels around the box, in which the background is seen to go on
_MARGIN_SHARE = 0.1  # more, as a share of its longer side
_MIDDLE = 0.5  # the weight from which a pixel counts as in the middle of the box
_LINK = 6.0  # pixel widths
_LINK_SHARE = 0.025  # of the box's longer side, if that is more
_LEAST_PIECE = 8  # points
_LEAST_RAISED = 0.1  # share of a box's pixels; with fewer above the support, its object is flat
_ENCLOSED = 0.85  # share of a cluster in the box, for one that ends there
_REACH = 0.35  # of the box's longer side, from the object to such a cluster that is part of it
_COMPARED = 200  # points of each cluster
_MOST_SHARED = 0.5  # of an object's points; if a smaller box takes more, both show the same object


def framed_object(cloud: Cloud, rows: np.ndarray, camera: Pinhole, planes: Sequence[Plane]) -> np.ndarray:
    """The measured ones of a box's rows that show its object. `planes` may lie under or behind it."""
    if not len(rows):
        return rows
    cutout = Cutout(cloud, rows, camera, _MARGIN, _MARGIN_SHARE)
    own = cutout.inside & cutout.measured
    if not own.any():
        return rows[:0]
    weights = _centrality(cutout.inside)
    core = own & (weights >= _MIDDLE * weights[own].max())
    pixel = median(cutout.depth[core]) / camera.focal
    free = cutout.measured
    for ground in sorted(cutout.backdrops(planes, core, pixel), key=lambda each: -each.share):
        heights = ground.plane.heights(cutout.xyz)
        before = free & (heights > ground.noise)
        if np.count_nonzero(before & own) >= _LEAST_RAISED * np.count_nonzero(own):
            free = before
        elif free is cutout.measured:  # it lies flat on that plane
            return cutout.rows[own & (heights > -ground.noise)]
    xyz = cutout.xyz.reshape(-1, 3)
    pixels = np.flatnonzero(free)
    link = pixel * max(_LINK, _LINK_SHARE * cutout.side)
    parts = [pixels[members] for members in clusters(xyz.take(pixels, 0), link, _LEAST_PIECE)]
    inside = cutout.inside.ravel()
    # The object fills the middle of its box, and unlike the background it ends there.
    best = max(parts, key=lambda part: weights.take(part).sum() * inside[part].mean() ** 3, default=None)
    if best is None or not inside[best].any():
        return cutout.rows[own]
    others = [part for part in parts if part is not best and inside[part].mean() > _ENCLOSED]
    reach = _REACH * cutout.side * pixel
    chosen = np.concatenate([best, *(part for part in others if _gap(xyz, part, best) < reach)])
    return cutout.rows.take(np.sort(chosen[inside[chosen]]))


def without_shared_points(objects: Sequence[np.ndarray], total: int) -> list[np.ndarray]:
    """Where touching objects lie in overlapping boxes, the smaller keeps the rows that both have."""
    taken = np.zeros(total, bool)
    own = list(objects)
    for number in np.argsort([len(rows) for rows in objects], kind="stable"):
        rows = objects[number]
        shared = taken[rows]
        if np.count_nonzero(shared) < _MOST_SHARED * len(rows):
            own[number] = rows[~shared]
        taken[rows] = True
    return own


def _gap(xyz: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """About the least distance between two sets of rows of [n, 3] points."""
    return float(cdist(xyz[thinned(first, _COMPARED)], xyz[thinned(second, _COMPARED)]).min())


def _centrality(inside: np.ndarray) -> np.ndarray:
    """For each pixel, 1 in the middle of the box, falling to 0 at its sides."""
    profiles = []
    for within in (inside.any(1), inside.any(0)):
        first, last = np.flatnonzero(within)[[0, -1]]
        offsets = (np.arange(within.size) - (first + last) / 2) / ((last - first) / 2 + 1)
        profiles.append((1 - offsets**2).clip(0))
    return np.outer(*profiles)
