"""Boxes that stand on their support.

A sensor above an object misses its foot, and removing the support takes a little more.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.support import Support

_HIDDEN = 0.035  # metres of an object's foot that may go unseen
_HIDDEN_SHARE = 0.15  # more, as a share of its height
_SUNK = 0.02  # metres under the support that noise may put an object


def stands_on(box: Box, support: Support) -> bool:
    gap = _gap(box, support)
    over = support.beyond(box.centre[None])[0] < box.size[0]
    return bool(over and -_SUNK < gap < _HIDDEN + _HIDDEN_SHARE * box.size[2] and gap + box.size[2] > 0)


def set_down(objects: Sequence[Observation], supports: Sequence[Support]) -> list[Observation]:
    """Each with its box drawn down to the support that it stands on, unless it lies on another object."""
    boxes = [each.box for each in objects if each.box]
    if not supports or not boxes:
        return list(objects)
    centres = np.array([box.centre for box in boxes])
    rotations = np.array([box.rotation for box in boxes])
    halves = np.array([box.size for box in boxes]) / 2

    def lowered(box: Box) -> Box:
        support = next((each for each in supports if stands_on(box, each)), None)
        if support is None:
            return box
        gap = _gap(box, support)
        up = box.rotation[:, 2]
        foot = box.centre - up * (box.size[2] + gap) / 2
        offsets = np.einsum("ni,nij->nj", foot - centres, rotations)
        beneath = (np.abs(offsets) < halves).all(1) & (offsets[:, 2] + box.size[2] / 2 > halves[:, 2])
        if gap > _SUNK / 2 and beneath.any():
            return box
        return Box(box.centre - up * gap / 2, box.rotation, box.size + np.array([0, 0, gap]))

    return [replace(each, box=lowered(each.box)) if each.box else each for each in objects]


def _gap(box: Box, support: Support) -> float:
    """The distance from the middle of the box's base straight down to the support."""
    return float(support.plane.heights(box.centre) / (support.normal @ box.rotation[:, 2]) - box.size[2] / 2)
