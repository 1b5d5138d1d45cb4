"""Removing from a mask what is not its object: the support, and whatever lies across a depth edge.

A mask is trusted in its core and doubted along its border. A pixel of the border stays if it lies near the
core in depth, or stands out in front of what surrounds the mask, as a handle or a chair's leg does.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.estimates import median
from uniadapter_ros.geometry.pinhole import Pinhole
from uniadapter_ros.geometry.planes import Plane
from uniadapter_ros.objects.cutout import Cutout

_BORDER = 0.016  # radians: 9 pixels of a VGA depth camera
_NARROWEST_BORDER = 5  # pixels
_LEAST_CORE = 0.1  # share of a mask; a thinner one gets a narrower border
_SLOPE = 1.0  # depth over width, up to which the border continues the core's surface
_STEP = 3.0  # pixel widths in front of the surroundings at which a part stands out
_CLIFF = 6.0  # pixel widths of depth between neighbours, at an edge
_OWN = 0.5  # share of a smooth surface in the mask, under which it is another thing's
_WHOLE = 0.97  # likewise, from which one that reaches the core is all the object's
_ALL_FLAT = 0.6  # share of the core that lies in the support, for an object that is flat
_FLAT = 0.15  # share of a mask that does so clear of the rest, for one that has a flat part
_GAP = 1.0  # in depth, over the object's side in the picture, beyond which lies something else
_STRAY_GAP = 0.25  # likewise, where very little lies beyond
_STRAYS = 0.03  # share of the points


def without_leaks(cloud: Cloud, rows: np.ndarray, camera: Pinhole, planes: Sequence[Plane]) -> np.ndarray:
    """The measured ones of a mask's rows that show its object. `planes` are those it may stand on."""
    border = max(round(_BORDER * camera.focal), _NARROWEST_BORDER)
    cutout = Cutout(cloud, rows, camera, border)
    own = cutout.inside & cutout.measured
    if not own.any():
        return rows[:0]
    core = _core(cutout.inside, own, border)
    pixel = median(cutout.depth[core]) / camera.focal
    ground = cutout.ground(planes, core, pixel)
    if ground is None:
        return cutout.rows[_attached(cutout, own, cutout.measured, border, pixel)]
    lying = cutout.measured & (np.abs(ground.plane.heights(cutout.xyz)) <= ground.noise)
    raised = own & ~lying
    is_flat = np.count_nonzero(core & lying) > _ALL_FLAT * np.count_nonzero(core)
    if is_flat:  # only the mask says where it ends
        return cutout.rows[(own & lying) | _attached(cutout, own, cutout.measured, border, pixel)]
    raised = _attached(cutout, raised, cutout.measured & ~lying, border, pixel)
    return cutout.rows[raised | _flat_parts(cutout, own & lying, raised, border)]


def without_far_parts(cloud: Cloud, rows: np.ndarray, camera: Pinhole) -> np.ndarray:
    """The rows, less what lies far behind or before their bulk, as a wall seen through a handle does."""
    if not len(rows):
        return rows
    depths = camera.lens.heights(cloud.xyz.take(rows, 0))
    ordered = np.sort(depths)
    side = max(cloud.extent_of(rows)) * ordered[len(rows) // 2] / camera.focal
    steps = np.diff(ordered)
    gaps = np.flatnonzero(steps > _STRAY_GAP * side)
    beyond = np.minimum(gaps + 1, len(rows) - gaps - 1)
    gaps = gaps[(steps[gaps] > _GAP * side) | (beyond < _STRAYS * len(rows))]
    if not len(gaps):
        return rows
    bulk = max(np.split(ordered, gaps + 1), key=len)
    return rows[(depths >= bulk[0]) & (depths <= bulk[-1])]


def _core(inside: np.ndarray, own: np.ndarray, border: int) -> np.ndarray:
    """[h, w]: the `own` pixels that lie further than the border inside the mask."""
    while border:
        core = own & _within(inside, border, np.logical_and)
        if np.count_nonzero(core) >= _LEAST_CORE * np.count_nonzero(own):
            return core
        border = 2 * border // 3
    return own.copy()


def _flat_parts(cutout: Cutout, lying: np.ndarray, raised: np.ndarray, border: int) -> np.ndarray:
    """[h, w]: the pixels in the support that are the object's.

    Depth cannot tell a blade or a bowl's bottom from the support. But a leak keeps near to the rest.
    """
    clear = lying & ~_within(cutout.inside & cutout.measured & ~lying, border, np.logical_or)
    if not clear.any():
        return clear
    if np.count_nonzero(clear) < _FLAT * np.count_nonzero(lying | raised):
        lying = lying & (cutout.depth <= cutout.depth[raised].max(initial=0))  # or it is seen through a hole
    return lying & _within(clear & lying, border, np.logical_or)


def _attached(cutout: Cutout, own: np.ndarray, solid: np.ndarray, border: int, pixel: float) -> np.ndarray:
    """Those `own` pixels whose depth lets them be part of the object. `solid` is all but the support."""
    depth = cutout.depth
    far = np.float32(np.inf)
    # Just behind an edge lie the background and the points that a camera smears between the two.
    behind_edge = depth > _within(np.where(cutout.measured, depth, far), 1, np.minimum) + _CLIFF * pixel
    surfaces, shares = _surfaces(cutout.inside, solid & ~behind_edge)
    own = own & (shares >= _OWN).take(surfaces)
    core = _core(cutout.inside, own & ~behind_edge, border)
    if not core.any():
        return own
    reach = _SLOPE * border * pixel
    nearest = _within(np.where(core, depth, far), border + 1, np.minimum)
    furthest = _within(np.where(core, depth, -far), border + 1, np.maximum)
    continues = (depth > nearest - reach) & (depth < furthest + reach)
    around = _within(np.where(solid & ~cutout.inside, depth, far), border, np.minimum)
    stands_out = (depth < around - _STEP * pixel) & ~behind_edge
    whole = (shares >= _WHOLE) & (np.bincount(surfaces[core], minlength=len(shares)) > 0)
    return own & (continues | stands_out | whole.take(surfaces))


def _surfaces(inside: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each pixel's smooth surface, and the share of each that lies inside the mask.

    Neither number 0, of the other pixels, nor the surface with most of the mask counts as another thing's.
    """
    surfaces, count = ndimage.label(smooth)
    held = np.bincount(surfaces[inside], minlength=count + 1)
    held[0] = 0
    shares = held / np.bincount(surfaces.ravel()).clip(1)
    doubtful = [0, held.argmax()]
    shares[doubtful] = shares[doubtful].clip(_OWN)
    return surfaces, shares


def _within(image: np.ndarray, radius: int, combine: Callable[..., np.ndarray]) -> np.ndarray:
    """Each pixel combined with all in the square about it. Several times quicker than scipy's filters."""
    height, width = image.shape
    side = 2 * radius + 1
    # Rows are padded with their ends and laid end to end, so that every step runs over contiguous memory.
    padded = np.empty((height + side, width + 2 * radius), image.dtype)
    rows = padded[radius : radius + height]
    rows[:, :radius] = image[:, :1]
    rows[:, radius:-radius] = image
    rows[:, -radius:] = image[:, -1:]
    padded[:radius] = rows[0]
    padded[radius + height :] = rows[-1]
    values = padded.ravel()
    for stride in (padded.shape[1], 1):
        covered = 1
        while covered < side:
            step = min(covered, side - covered)
            values = combine(values[: -step * stride], values[step * stride :])
            covered += step
    return values[: height * padded.shape[1]].reshape(height, -1)[:, :width]
