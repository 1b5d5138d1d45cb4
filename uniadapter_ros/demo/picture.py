"""The demo's picture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from uniadapter_ros.geometry.boxes import EDGES, Box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.vocabulary.display import caption, class_colour

_HALF_WIDTH = 0.6  # the tangents of the angles from the middle to the edges
_HALF_HEIGHT = 0.45
_HIGHEST_TEXT = -0.42
_TAG = {"facecolor": "#000000b0", "linewidth": 0, "pad": 2}


def labelled_scene(cloud: Cloud, objects: Sequence[tuple[str, float, str, Box]]) -> Figure:
    """A coloured cloud in an optical frame, from its camera, with each label, confidence, id and box."""
    figure = Figure((10, 7.5), facecolor="#202226")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-_HALF_WIDTH, _HALF_WIDTH), ylim=(_HALF_HEIGHT, -_HALF_HEIGHT))
    axes.set_axis_off()
    colours = "grey" if cloud.rgb is None else unit_colours(cloud.rgb)
    axes.scatter(*_projected(cloud.xyz).T, 2.5, colours, marker="s", linewidths=0)
    for label, confidence, id, box in objects:
        corners = _projected(box.corners)
        colour = class_colour(label)
        axes.plot(*corners[np.array(EDGES)].T, color=colour, linewidth=1)
        above = corners[:, 0].mean(), max(corners[:, 1].min(), _HIGHEST_TEXT)
        text = caption(label, confidence, id)
        axes.text(*above, text, color=colour, ha="center", va="bottom", size=12, bbox=_TAG, parse_math=False)
    return figure


def _projected(xyz: np.ndarray) -> np.ndarray:
    return xyz[:, :2] / xyz[:, 2:]
