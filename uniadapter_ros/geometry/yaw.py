"""Boxes whose yaw stays put.

The tightest box around a mug or a bowl turns with every bit of noise, since all its yaws are nearly as tight.
"""

import numpy as np

from uniadapter_ros.geometry.boxes import Box, yaw_rotation

_TURNS = np.radians(np.arange(0, 90, 5))  # from the tightest yaw; a quarter turn gives the same box
_LOOSER = 0.15  # a yaw whose footprint is larger by this share counts 1/e as much
_DISTINCT = 0.5  # agreement among the yaws from which an object's own shape alone decides
_CONVENTION = 6.0  # how strongly a less distinct one is drawn to the frame's axes
# Width over length from which a footprint has no long side: by agreement, from round to cornered.
_SQUARE = ((0.6, 0.85), (0.75, 0.93))
_FURTHEST_LEFT = np.radians(113)  # the x axis flips here, where objects are seldom set down on purpose
# An earlier yaw stays while its footprint is at most so many times the new one: likewise by agreement.
_HELD = ((0.6, 0.85), (1.35, 1.05))
_LEAST_HELD_LENGTH = 0.7  # over its width; a box any shorter turns to its long side


def steady_box(xyz: np.ndarray, tightest: Box) -> Box:
    """An upright box around [n, 3] +Z up points that changes little when they do.

    Its x axis runs along its long side. That of a round or square object is near the frame's own.
    """
    footprint = np.ascontiguousarray(xyz[:, :2].T)
    agreement = _agreement(footprint, tightest)
    yaw = np.angle(agreement + _CONVENTION * max(_DISTINCT - abs(agreement), 0)) / 4
    box = _box_at(footprint, yaw, tightest)
    length, width, _ = box.size
    if np.interp(abs(agreement), *_SQUARE) * width > length:
        if yaw + np.pi / 2 < _FURTHEST_LEFT:
            yaw += np.pi / 2
        else:
            yaw -= np.pi / 2
        box = _box_at(footprint, yaw, tightest)
    return box


def held_box(xyz: np.ndarray, box: Box, earlier: Box) -> Box:
    """`box`, of [n, 3] +Z up points, turned no further from the same object's earlier box than it must be."""
    footprint = np.ascontiguousarray(xyz[:, :2].T)
    held = _box_at(footprint, _yaw(earlier), box)
    agreement = _agreement(footprint, box)
    fits = held.size[:2].prod() <= np.interp(abs(agreement), *_HELD) * box.size[:2].prod()
    if fits and held.size[0] > _LEAST_HELD_LENGTH * held.size[1]:
        return held
    if box.rotation[:, 0] @ earlier.rotation[:, 0] < 0:
        return Box(box.centre, box.rotation * [-1, -1, 1], box.size)
    return box


def _agreement(footprint: np.ndarray, box: Box) -> complex:
    """The mean of four times each yaw, weighted by how tight it is. It is near 1 long if one stands out."""
    yaws = _yaw(box) + _TURNS
    low, high = _bounds(footprint, yaws)
    areas = (high - low).prod(0).clip(1e-12)
    weights = np.exp((1 - areas / areas.min()) / _LOOSER)
    return complex(weights @ np.exp(4j * yaws) / weights.sum())


def _yaw(box: Box) -> float:
    return float(np.arctan2(box.rotation[1, 0], box.rotation[0, 0]))


def _bounds(footprint: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest of [2, n] places along and across each yaw, both [2, yaws]."""
    angles = np.concatenate([yaws, yaws + np.pi / 2])
    along = np.column_stack([np.cos(angles), np.sin(angles)]).astype(footprint.dtype) @ footprint
    return along.min(1).reshape(2, -1).astype(float), along.max(1).reshape(2, -1).astype(float)


def _box_at(footprint: np.ndarray, yaw: float, like: Box) -> Box:
    """The box of [2, n] places at this yaw, with the top and bottom of `like`."""
    low, high = (bound[:, 0] for bound in _bounds(footprint, np.array([yaw])))
    rotation = yaw_rotation(yaw)
    centre = rotation @ [*(low + high) / 2, like.centre[2]]
    return Box(centre, rotation, np.array([*(high - low), like.size[2]]))
