"""How one observation of an object differs from another."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.neighbours import REFERENCE, has_neighbours
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.observation import Observation

_CHANGED = 0.12  # share of a surface that may come or go before it counts as another
_WITHIN = 0.06  # share of a surface that may lie outside one that contains it
_TOLERANCE = 1.25  # point spacings within which two surfaces coincide
_PROBES = 192  # points of a surface that are looked for in the other
_RECOLOURED = 0.1  # difference of the mean in a colour channel
_RESIZED = 0.05  # relative change of `size`; sampling alone moves it by 1%
_STRETCHED = 0.06  # change of a side of the box, over the longest side
_STRETCHED_SIZE = 0.02  # the change of `size` that must go with it, since one stray moves a box
_TURNED = 0.3  # change of a horizontal side between two views of one object
_TURNED_SIZE = 0.07

_STEP = 0.2  # share of a surface that an edge of shadow may pass over from one frame to the next
_STEP_SIZE = 0.2  # and the relative change of `size` that may go with it
_SMALLEST_FRAGMENT = 0.25  # of the whole's radius, unless it is most of the surface
_MOSTLY = 0.5
_DENSER = 2.0  # how many more points a fragment may have than its share of the whole's
_TOUCHING = 2.5  # tolerances within which the rest of an object begins


class _Overlay(NamedTuple):
    """Two surfaces in the scale of the first."""

    old: np.ndarray  # [n, 3]
    new: np.ndarray  # [m, 3]
    tolerance: float

    @classmethod
    def of(cls, old: Observation, new: Observation, in_place: bool) -> "_Overlay":
        """Where they stand, or else centre on centre, as if the object had moved."""
        ratio = new.sample.radius / old.sample.radius
        xyz = new.sample.xyz * np.float32(ratio)
        if in_place:
            xyz += ((new.centre - old.centre) / old.sample.radius).astype(np.float32)
        return cls(old.sample.xyz, xyz, _TOLERANCE * max(old.sample.spacing, new.sample.spacing * ratio))

    @property
    def lost(self) -> float:
        """The share of the old surface that the new one lacks."""
        return self._share_off(self.old[:_PROBES], self.new)

    @property
    def gained(self) -> float:
        """The share of the new surface that the old one lacks."""
        return self._share_off(self.new[:_PROBES], self.old)

    @property
    def loss_is_attached(self) -> bool:
        """Whether what is missing adjoins what is left, as it does behind something that hides it."""
        missing = self.old[~self._near(self.old, self.new)]
        return bool(has_neighbours(missing, self.new, _TOUCHING * self.tolerance, 1).any())

    def _share_off(self, probes: np.ndarray, surface: np.ndarray) -> float:
        return 1 - np.count_nonzero(self._near(probes, surface)) / len(probes)

    def _near(self, points: np.ndarray, surface: np.ndarray) -> np.ndarray:
        return has_neighbours(points, surface, self.tolerance, 1)


def unchanged(old: Observation, new: Observation) -> bool:
    """Whether both show the same surface, in the same size and colour. It may have moved."""
    return same_build(old, new) and _coincide(old, new, _CHANGED)


def same_build(old: Observation, new: Observation) -> bool:
    """Whether size and colour agree, as they do when an object turns."""
    if not _comparable(old, new):
        return False
    assert old.box and new.box
    noise = np.sqrt(REFERENCE / min(old.count, new.count, REFERENCE))
    growth = _growth(old, new) / noise
    if growth <= _STRETCHED_SIZE:
        return True
    stretch = np.abs(new.box.size - old.box.size).max() / old.box.size.max()
    return growth <= _RESIZED and stretch <= _STRETCHED


def surely_one(old: Observation, new: Observation) -> bool:
    """Whether two like views can be trusted to show one physical object, turned or seen from another side."""
    if not _comparable(old, new):
        return False
    assert old.box and new.box
    length, width, height = np.abs(new.box.size - old.box.size) / old.box.size.max()
    if height > _STRETCHED or max(length, width) > _TURNED:
        return False
    # The sides of a view change as the object turns. If it has not turned, it is another.
    return same_build(old, new) or (not _coincide(old, new, _WITHIN) and _growth(old, new) <= _TURNED_SIZE)


def drifted(old: Observation, new: Observation) -> bool:
    """Whether a little of the surface has come into view or gone out of it, and no more."""
    if not _comparable(old, new) or _growth(old, new) > _STEP_SIZE:
        return False
    overlay = _Overlay.of(old, new, in_place=True)
    smaller, larger = sorted([overlay.lost, overlay.gained])
    return smaller < _WITHIN and larger < _STEP


def nested(old: Observation, new: Observation) -> bool:
    """Whether one shows a part of the other, where it stands."""
    if not _comparable(old, new):
        return False
    overlay = _Overlay.of(old, new, in_place=True)
    return min(overlay.lost, overlay.gained) < _WITHIN


def is_fragment(part: Observation, whole: Observation) -> bool:
    """Whether `part` is what a sensor would see of `whole` with the rest hidden."""
    if not _comparable(whole, part):
        return False
    overlay = _Overlay.of(whole, part, in_place=True)
    left = 1 - overlay.lost
    speck = left < _MOSTLY and part.sample.radius < _SMALLEST_FRAGMENT * whole.sample.radius
    if speck or overlay.gained >= _WITHIN or part.count > _DENSER * left * whole.count:
        return False
    return overlay.loss_is_attached


def moved(observation: Observation, into: Pose) -> Observation:
    """The observation for comparing with those made in another fixed frame."""
    sample = observation.sample
    viewpoint = None if sample.viewpoint is None else into.rotation @ sample.viewpoint
    turned = replace(sample, xyz=(sample.xyz @ into.rotation.T).astype(np.float32), viewpoint=viewpoint)
    return replace(observation, sample=turned, centre=into.apply(observation.centre))


def _coincide(old: Observation, new: Observation, share: float) -> bool:
    """Whether each lacks less than this share of the other's surface, in place or moved."""
    overlays = (_Overlay.of(old, new, in_place) for in_place in (True, False))
    return any(overlay.lost < share and overlay.gained < share for overlay in overlays)


def _growth(old: Observation, new: Observation) -> float:
    return abs(float(np.log(new.sample.size / old.sample.size)))


def _comparable(old: Observation, new: Observation) -> bool:
    recoloured = np.abs(old.sample.colour - new.sample.colour).max() > _RECOLOURED
    return not (old.problem or new.problem or recoloured)
