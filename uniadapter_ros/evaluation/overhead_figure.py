"""The picture of a scene from above."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from uniadapter_ros.evaluation.figures import plain_text
from uniadapter_ros.evaluation.overhead import Footprint, Overhead

_WRONG = "wrong name"
_RIGHT = "right name"
_UNSCORED = "not scored"
_COLOURS = {_WRONG: "#c2410c", _RIGHT: "#1d63b8", _UNSCORED: "#57606a"}  # in the order of their captions
_WIDTH = 9.0  # inches
_HEIGHTS = (3.5, 8.0)  # inches
_MOST_CAPTIONS = 100
_LONGEST_NAME = 20  # letters
_FONT = 9  # points
_LETTER = 0.62  # of the font's size, on average
_LINE = 1.5  # of the font's size, with the margin
_NEAR = (1, -1, 2, -2)  # places for a caption, in its own heights above an object's middle
_ON_OR_NEAR = (0, *_NEAR)
_ROOMY = 1.3  # caption heights; a smaller object would be hidden by a caption on it


def from_above(overhead: Overhead) -> Figure:
    """Each object's points and box, coloured by whether its name is right, and the sensor's path."""
    extent = np.ptp(np.concatenate([overhead.path, *(each.corners for each in overhead.footprints)]), axis=0)
    height = np.clip(_WIDTH * extent[1] / extent[0], *_HEIGHTS) if extent[0] else _HEIGHTS[1]
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    axes.grid(alpha=0.2)
    ordered = []
    for state, colour in _COLOURS.items():
        footprints = [each for each in overhead.footprints if _state(each) == state]
        ordered += sorted(footprints, key=lambda each: -np.ptp(each.corners, axis=0).max())
        if not footprints:
            continue
        points = np.concatenate([each.points for each in footprints])
        axes.scatter(*points.T, 3, colour, alpha=0.25, linewidths=0)
        boxes = [each.corners for each in footprints]
        title = f"{state} ({len(footprints):,})"
        axes.add_collection(PolyCollection(boxes, facecolors="none", edgecolors=colour, label=title))
    if overhead.path.any():  # otherwise the clouds came in the fixed frame, from a place that is not known
        axes.plot(*overhead.path.T, color="black", linewidth=1, marker="^", markevery=[-1], label="sensor")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.draw_without_rendering()  # captions are placed on the final axes
    figure.set_layout_engine("none")
    _caption(axes, ordered)
    return figure


def _state(footprint: Footprint) -> str:
    if footprint.truth is None:
        return _UNSCORED
    return _RIGHT if footprint.label == footprint.truth else _WRONG


def _caption(axes: Any, footprints: Sequence[Footprint]) -> None:
    """On, above or below each object, wherever that covers no earlier caption."""
    font = _FONT * axes.figure.dpi / 72  # pixels
    taken: list[Bbox] = []
    for footprint in footprints[:_MOST_CAPTIONS]:
        lines = [f"#{footprint.id[:_LONGEST_NAME]} {footprint.label[:_LONGEST_NAME]}"]
        if footprint.truth not in (None, footprint.label):
            lines.append(f"is: {footprint.truth}"[:_LONGEST_NAME])
        size = font * np.array([_LETTER * max(map(len, lines)), _LINE * len(lines)])
        centre = footprint.corners.mean(0)
        middle = axes.transData.transform(centre)
        _, height = np.ptp(axes.transData.transform(footprint.corners), axis=0)
        places = _ON_OR_NEAR if height > _ROOMY * size[1] else _NEAR
        for steps in places:
            place = middle + np.array([0, steps * size[1]])
            room = Bbox([place - size / 2, place + size / 2])
            if not room.count_overlaps(taken):
                taken.append(room)
                colour = _COLOURS[_state(footprint)]
                _write(axes, "\n".join(lines), centre, axes.transData.inverted().transform(place), colour)
                break


def _write(axes: Any, text: str, target: np.ndarray, place: np.ndarray, colour: str) -> None:
    axes.plot(*np.transpose([target, place]), color=colour, linewidth=0.6, scalex=False, scaley=False)
    tag = {"facecolor": "#ffffffd9", "linewidth": 0, "pad": 1}
    axes.text(*place, plain_text(text), color=colour, size=_FONT, ha="center", va="center", bbox=tag)
