"""The report's charts and portraits, and the demo's picture."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uniadapter_ros.evaluation.detail import Detail
from uniadapter_ros.evaluation.methods import BASELINE
from uniadapter_ros.evaluation.mistakes import Mistake
from uniadapter_ros.geometry.boxes import EDGES, Box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.visibility import camera_axes, direction
from uniadapter_ros.vocabulary.display import class_colour

_SMOOTHING = 7  # points of the curve in a moving mean
_LEAST_IN_A_BIN = 5  # answers
_PORTRAIT_AXES = camera_axes(direction(-0.9, 0.45))  # from the front, a little aside and above
_INK = 2500  # square points that a portrait's dots share
_DOT_AREAS = (3, 12)
_HALF_VIEW = (0.6, 0.45)  # of the demo's picture, as tangents
_CAPTION_GAP = 0.008  # above a box, as a tangent
_HIGHEST_CAPTION = -0.42


def plain_text(text: str) -> str:
    """Matplotlib reads what lies between dollars as a formula."""
    return text.replace("$", r"\$")


def accuracy_over_time(details: Mapping[str, Detail], things: str) -> Figure:
    lines = {}
    for method, detail in details.items():
        curve = detail.curve
        used = np.flatnonzero(curve.answers)
        answers = np.convolve(curve.answers, np.ones(_SMOOTHING), "same")[used]
        right = np.convolve(curve.right, np.ones(_SMOOTHING), "same")[used]
        lines[method] = ((used + 0.5) * curve.stride, right / answers)
    return _chart(lines, f"{things} so far", "accuracy (moving mean)", "-")


def reliability(details: Mapping[str, Detail]) -> Figure:
    lines = {}
    for method, detail in details.items():
        answers, right, confidence = detail.score.bins
        used = answers >= min(_LEAST_IN_A_BIN, answers.max())
        lines[method] = (confidence[used] / answers[used], right[used] / answers[used])
    figure = _chart(lines, "confidence", "accuracy", ".-")
    figure.axes[0].plot([0, 1], [0, 1], ":", color="grey")
    figure.axes[0].xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def _chart(lines: Mapping[str, tuple[np.ndarray, np.ndarray]], across: str, up: str, style: str) -> Figure:
    figure = Figure((5.0, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for method, line in lines.items():
        axes.plot(*line, style, label=method, color="black" if method == BASELINE else None)
    axes.legend(frameon=False, fontsize=9)
    return figure


def portrait(mistake: Mistake) -> Figure:
    """The object's points, in their own colours or else shaded by depth."""
    across, down, depth = _PORTRAIT_AXES @ mistake.xyz.T
    order = np.argsort(-depth)
    figure = Figure((1.5, 1.5), facecolor="#eef0f3")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, 1), ylim=(1, -1))
    colours = -depth if mistake.rgb is None else mistake.rgb.clip(0, 1)
    area = np.clip(_INK / len(order), *_DOT_AREAS)
    axes.scatter(across, down, 2 * area, "#57606a", linewidths=0)  # a rim, or pale points would vanish
    axes.scatter(across[order], down[order], area, colours[order], linewidths=0)
    axes.set_axis_off()
    return figure


def labelled_scene(cloud: Cloud, objects: Sequence[tuple[str, float, Box]]) -> Figure:
    """A coloured cloud in an optical frame, from its camera, with each label, confidence and box."""
    half_width, half_height = _HALF_VIEW
    figure = Figure((10, 7.5), facecolor="#202226")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-half_width, half_width), ylim=(half_height, -half_height))
    axes.set_axis_off()
    colours = "grey" if cloud.rgb is None else unit_colours(cloud.rgb)
    axes.scatter(*_projected(cloud.xyz).T, 2.5, colours, marker="s", linewidths=0)
    tag = {"facecolor": "#000000b0", "linewidth": 0, "pad": 2}
    for label, confidence, box in objects:
        corners = _projected(box.corners)
        colour = class_colour(label)
        axes.plot(*corners[np.array(EDGES)].T, color=colour, linewidth=1)
        top = max(corners[:, 1].min() - _CAPTION_GAP, _HIGHEST_CAPTION)
        caption = plain_text(f"{label} {confidence:.0%}")
        axes.text(
            corners[:, 0].mean(), top, caption, color=colour, ha="center", va="bottom", size=12, bbox=tag
        )
    return figure


def _projected(xyz: np.ndarray) -> np.ndarray:
    return xyz[:, :2] / xyz[:, 2:]
