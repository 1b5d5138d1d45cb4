"""Boxes whose yaw stays put.

The tightest box around a mug or a bowl turns with every bit of noise, since all its yaws are nearly as tight.
"""

import numpy as np

from uniadapter_ros.geometry.boxes import Box

_TURNS = np.radians(np.arange(0, 90, 5))  # from the tightest yaw; a quarter turn gives the same box
_LOOSER = 0.08  # a yaw whose footprint is larger by this share counts 1/e as much
_DISTINCT = 0.6  # agreement among the yaws from which an object's own shape alone decides
_CONVENTION = 1.5  # how strongly a less distinct one is drawn to the frame's axes
_SQUARE = 0.85  # width over length, from which a footprint has no long side
_FURTHEST_LEFT = np.radians(113)  # the x axis flips here, where objects are seldom set down on purpose
_HELD = 1.15  # an earlier yaw stays while its footprint is at most this many times the new one


def steady_box(xyz: np.ndarray, tightest: Box) -> Box:
    """An upright box around [n, 3] +Z up points that changes little when they do.

    Its x side is the longest. That of a round object lies along the frame's x axis.
    """
    footprint = np.ascontiguousarray(xyz[:, :2].T)
    yaws = _yaw(tightest) + _TURNS
    low, high = _bounds(footprint, yaws)
    areas = (high - low).prod(0)
    if areas.min() <= 0:
        return tightest
    weights = np.exp((1 - areas / areas.min()) / _LOOSER)
    agreement = weights @ np.exp(4j * yaws) / weights.sum()
    yaw = np.angle(agreement + _CONVENTION * max(_DISTINCT - abs(agreement), 0)) / 4
    box = _box_at(footprint, yaw, tightest)
    length, width, _ = box.size
    if _SQUARE * width > length:
        yaw += np.pi / 2 if yaw + np.pi / 2 < _FURTHEST_LEFT else -np.pi / 2
        box = _box_at(footprint, yaw, tightest)
    return _squared(box)


def held_box(xyz: np.ndarray, box: Box, earlier: Box) -> Box:
    """`box`, of [n, 3] +Z up points, turned no further from the same object's earlier box than it must be."""
    footprint = np.ascontiguousarray(xyz[:, :2].T)
    held = _squared(_box_at(footprint, _yaw(earlier), box))
    if held.size[:2].prod() <= _HELD * box.size[:2].prod():
        return held
    if box.rotation[:, 0] @ earlier.rotation[:, 0] < 0:
        return Box(box.centre, box.rotation * [-1, -1, 1], box.size)
    return box


def _yaw(box: Box) -> float:
    return float(np.arctan2(box.rotation[1, 0], box.rotation[0, 0]))


def _bounds(footprint: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest of [2, n] places along and across each yaw, both [2, yaws]."""
    angles = np.concatenate([yaws, yaws + np.pi / 2])
    along = np.column_stack([np.cos(angles), np.sin(angles)]).astype(footprint.dtype) @ footprint
    return along.min(1).reshape(2, -1).astype(float), along.max(1).reshape(2, -1).astype(float)


def _box_at(footprint: np.ndarray, yaw: float, like: Box) -> Box:
    """With the top and bottom of `like`."""
    low, high = (bound[:, 0] for bound in _bounds(footprint, np.array([yaw])))
    cos, sin = np.cos(yaw), np.sin(yaw)
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    centre = rotation @ [*(low + high) / 2, like.centre[2]]
    return Box(centre, rotation, np.array([*(high - low), like.size[2]]))


def _squared(box: Box) -> Box:
    """Its x side lengthened, if need be, to be the longest."""
    length, width, height = box.size
    return box if length >= width else Box(box.centre, box.rotation, np.array([width, width, height]))
