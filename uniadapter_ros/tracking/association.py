"""Which of a frame's objects is which of the earlier ones: by position and size, helped by upstream ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.tracking import change

# A pair's cost is its distance, in radii of the larger object, plus the log ratio of the radii.
_UNMATCHED = 1.5  # what it costs to leave an object without a partner
_FORBIDDEN = 1e9
_MOST_MISMATCH = 1.0  # the log ratio of the radii from which two objects are no pair
_SAME_ID = 0.3  # an id carries an object any distance, unless another clearly stands where it stood
_OTHER_ID = 0.1  # added to the cost
_FRAGMENT = 1.4  # the cost of a part of an object, which lies within _FRAGMENT_REACH of its centre
_FRAGMENT_REACH = 1.2
_FRAGMENT_TRIES = 4  # for each object
_REPEAT = 1e-3  # the cost up to which a later part of a frame only repeats an object

Pair = tuple[int, int]  # indices into the new objects and the earlier ones


class Association(NamedTuple):
    pairs: list[Pair]
    renumbered: bool  # upstream's ids have shown that they do not stay with their objects


def separations(new: Sequence[Observation], old: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
    """Two [new, old] arrays: the distances between centres in radii, and the log ratios of the radii."""
    radii = np.array([[each.sample.radius] for each in new]) + np.finfo(float).tiny
    old_radii = np.array([each.sample.radius for each in old]) + np.finfo(float).tiny
    distances = cdist([each.centre for each in new], [each.centre for each in old])
    return distances / np.maximum(radii, old_radii), np.abs(np.log(radii) - np.log(old_radii))


def associate(
    new: Sequence[Observation], old: Sequence[Observation], taken: np.ndarray, mode: str, trusted: bool
) -> Association:
    """Pair new objects with old ones. `mode` is `track_ids`; [old] `taken` marks those of this very frame."""
    distance, mismatch = separations(new, old)
    ids = np.array([[each.id or ""] for each in new])
    old_ids = np.array([each.id or "" for each in old])
    both_named = (ids != "") & (old_ids != "")
    same_id = both_named & (ids == old_ids)

    cost = np.where(mismatch < _MOST_MISMATCH, distance + mismatch, _FORBIDDEN)
    barred = taken & (distance + mismatch > _REPEAT)
    if mode == "upstream":
        cost[same_id] = 0
        barred |= both_named & ~same_id
    elif trusted:
        cost = np.where(same_id, np.minimum(cost, _SAME_ID), cost + _OTHER_ID)
    cost[barred] = _FORBIDDEN
    pairs = _with_fragments(cost, (distance < _FRAGMENT_REACH) & ~barred, new, old)

    renamed = [pair for pair in pairs if both_named[pair] and not same_id[pair]]
    if mode != "auto" or not renamed:
        return Association(pairs, False)
    # Renumbering shows as an unchanged object under another's id, or most under new ones.
    still = [row for row, column in renamed if change.unchanged(old[column], new[row])]
    if same_id[still].any() or 2 * len(still) > len(pairs):
        return Association(pairs, True)
    if trusted:
        pairs = sorted(set(pairs) - set(renamed))
    return Association(pairs, False)


def _with_fragments(
    cost: np.ndarray, close: np.ndarray, new: Sequence[Observation], old: Sequence[Observation]
) -> list[Pair]:
    """What is left unmatched may be a fragment of an object that is being hidden, or the reverse."""
    pairs = _cheapest(cost)
    close[[row for row, _ in pairs]] = False
    close[:, [column for _, column in pairs]] = False
    if not close.any():
        return pairs
    for row, column in np.argwhere(close)[: _FRAGMENT_TRIES * len(new)].tolist():
        if change.nested(old[column], new[row]):
            cost[row, column] = _FRAGMENT
    return _cheapest(cost)


def _cheapest(cost: np.ndarray) -> list[Pair]:
    rows, columns = linear_sum_assignment(np.minimum(cost, _UNMATCHED))
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if cost[pair] < _UNMATCHED]
