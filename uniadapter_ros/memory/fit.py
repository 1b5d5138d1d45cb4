"""Whether a view shows a remembered object, judged by their surfaces where they stand."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from uniadapter_ros.memory.rays import Rays
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.recognition.remembered import Remembered

PROBES = 128  # points of one surface that are looked for in the other
NESTED = 0.85  # share of a surface that must lie on another to be a part of it
DRIFT = 0.15  # metres by which the poses of two visits may disagree

_NOISE = 0.006  # metres
_OVERLAP = 0.3  # share of either surface that two views from different sides must have in common
TOUCHING = 0.04  # and of both; a mug lies within the tolerance of its table, but on little of it
_BLIND_OVERLAP = 0.5  # the same where the sensor's place is not known
_CONFLICT = 0.2  # share of a surface that may stand where the other view saw none
_BEHIND = 0.8  # share of each surface that the other must meet or hide, for two opposite sides of one solid
_RECOLOURED = 40  # of 255, in a channel of the mean colour of what they have in common
_DIMMED = 1.5  # the ratio of brightness that light or exposure may explain
_LEAST_COMMON = 8  # probes that a colour can be judged on
_ALIGNING_STEPS = 6
_CLOSEST = 0.85  # share of the pairs of points that an alignment rests on
GOOD = 0.75  # overlap below which a misplaced surface is looked for
_MISPLACED = 0.7  # the score of a surface that had to be aligned, over one that did not


class Fit(NamedTuple):
    """How a view lies on a remembered surface."""

    known: float  # share of the view that lies on the remembered surface
    covered: float  # share of that surface that the view shows
    conflict: bool  # they cannot be one unmoved object
    same: bool  # they are taken for one object
    shift: np.ndarray | None = None  # [3] that had to be added to the view
    recoloured: bool = False  # what they have in common differs in colour

    @property
    def lesser_share(self) -> float:
        return min(self.known, self.covered)

    @property
    def greater_share(self) -> float:
        return max(self.known, self.covered)

    @property
    def is_plain(self) -> bool:
        """Whether it is too good to have come about by chance."""
        return self.same and self.greater_share >= GOOD and self.lesser_share >= _OVERLAP

    @property
    def score(self) -> float:
        """How good it is, from 0 to 1. A speck on a large object scores less than that object's own view."""
        overlap = (self.known + self.covered + 2 * self.lesser_share) / 4
        return overlap if self.shift is None else _MISPLACED * overlap


class _Contact(NamedTuple):
    """The probes of one surface, on another."""

    xyz: np.ndarray  # [m, 3]
    near: np.ndarray  # [m]: whether each lies on it
    partners: np.ndarray  # [m]: the row of its nearest point there

    @property
    def share(self) -> float:
        return int(np.count_nonzero(self.near)) / len(self.near)


def fit(view: Surface, vantage: np.ndarray | None, remembered: Remembered) -> Fit:
    """The fit in place, or a better one after a small shift. `vantage` is the [3] sensor, if known."""
    in_place = _fit_in_place(view, vantage, remembered)
    if in_place.same and in_place.greater_share >= GOOD:
        return in_place
    shift = _alignment(view, remembered.surface)
    if shift is None:
        return in_place
    aligned = _fit_in_place(view.shifted(shift), None if vantage is None else vantage + shift, remembered)
    if aligned.same and aligned.greater_share >= GOOD and aligned.lesser_share >= TOUCHING:
        return aligned._replace(shift=shift)
    return in_place


def _fit_in_place(view: Surface, vantage: np.ndarray | None, remembered: Remembered) -> Fit:
    surface = remembered.surface
    new = contact(view, surface)
    old = contact(surface, view)
    if _recoloured(view, surface, new):
        return Fit(new.share, old.share, conflict=True, same=False, recoloured=True)
    overlap = max(new.share, old.share)
    if overlap >= NESTED:
        return Fit(new.share, old.share, conflict=False, same=True)
    if not box_overlap(view, surface):
        return Fit(new.share, old.share, conflict=False, same=False)
    if min(new.share, old.share) < TOUCHING:
        overlap = 0.0
    if vantage is None or remembered.vantage is None:
        conflict = min(_intruding(new, surface), _intruding(old, view)) > _CONFLICT
        return Fit(new.share, old.share, conflict, same=not conflict and overlap >= _BLIND_OVERLAP)
    margin = max(tolerance(view), tolerance(surface))
    now = _rays(view, *vantage).judge(old.xyz, margin)
    then = _rays(remembered.view, *remembered.vantage).judge(new.xyz, margin)
    conflict = bool(max(np.mean(now.passed & ~old.near), np.mean(then.passed & ~new.near)) > _CONFLICT)
    opposite = bool(min(np.mean(now.hidden | old.near), np.mean(then.hidden | new.near)) >= _BEHIND)
    return Fit(new.share, old.share, conflict, same=not conflict and (overlap >= _OVERLAP or opposite))


def tolerance(surface: Surface) -> float:
    """The metres within which a point lies on this surface."""
    return surface.spacing + _NOISE


def contact(probed: Surface, other: Surface, probes: int | None = PROBES) -> _Contact:
    """Look for this many of one surface's points, or for all, on the other."""
    xyz = probed.points(probes)
    distances, partners = _tree(other).query(xyz, distance_upper_bound=tolerance(other))
    return _Contact(xyz, np.isfinite(distances), partners)


def box_overlap(first: Surface, second: Surface) -> float:
    """The volume that their bounding boxes share, over the volume that they fill."""
    margin = np.array([[-1], [1]]) * max(tolerance(first), tolerance(second))
    one = first.bounds + margin
    other = second.bounds + margin
    shared = (np.minimum(one[1], other[1]) - np.maximum(one[0], other[0])).clip(0).prod()
    return float(shared / (np.ptp(one, axis=0).prod() + np.ptp(other, axis=0).prod() - shared))


@lru_cache(256)
def _tree(surface: Surface) -> cKDTree:
    return cKDTree(surface.points(), balanced_tree=False, compact_nodes=False)


@lru_cache(64)
def _rays(view: Surface, *vantage: float) -> Rays:
    return Rays(np.array(vantage), view.points())


def _alignment(view: Surface, surface: Surface) -> np.ndarray | None:
    """The [3] shift, of at most DRIFT, that best lays the smaller of the two on the larger."""
    smaller, larger = sorted([view, surface], key=lambda each: each.area)
    excess = np.maximum(larger.bounds[0] - smaller.bounds[0], smaller.bounds[1] - larger.bounds[1])
    if excess.max() > DRIFT + smaller.radius / 2:
        return None
    probes = smaller.points(PROBES // 2)
    tree = _tree(larger)
    shift = larger.centre - smaller.centre
    if np.linalg.norm(shift) > DRIFT:
        shift = np.zeros(3)
    for _ in range(_ALIGNING_STEPS):
        distances, partners = tree.query(probes + shift)
        closest = distances.argsort()[: int(_CLOSEST * len(probes)) + 1]
        shift = (tree.data[partners[closest]] - probes[closest]).mean(0)
    if np.linalg.norm(shift) > DRIFT:
        return None
    return shift if smaller is view else -shift


def _recoloured(view: Surface, surface: Surface, new: _Contact) -> bool:
    if view.rgb is None or surface.rgb is None or np.count_nonzero(new.near) < _LEAST_COMMON:
        return False
    now = view.rgb[: len(new.near)][new.near].mean(0)
    then = surface.rgb[new.partners[new.near]].mean(0)
    light = np.clip((now.sum() + 1) / (then.sum() + 1), 1 / _DIMMED, _DIMMED)
    return bool(np.abs(now - light * then).max() > _RECOLOURED)


def _intruding(probes: _Contact, other: Surface) -> float:
    """The share of probes that lie within the other's bounds, but not on it."""
    low, high = other.bounds
    return float(np.mean(((probes.xyz > low) & (probes.xyz < high)).all(1) & ~probes.near))
