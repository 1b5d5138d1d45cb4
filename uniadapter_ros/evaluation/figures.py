"""The report's and the demo's pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uniadapter_ros.evaluation.metrics import Detail, Mistake
from uniadapter_ros.geometry.boxes import EDGES, Box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.visibility import camera_axes, direction
from uniadapter_ros.vocabulary.display import class_colour

_MAX_CLASSES = 45  # in a legible confusion matrix


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib reads what lies between dollars as a formula


def _chart(x: str, y: str) -> Figure:
    figure = Figure((5.6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def along_the_stream(details: Mapping[str, Detail]) -> Figure:
    figure = _chart("objects seen", "accuracy (moving mean)")
    for method, detail in details.items():
        used = np.flatnonzero(detail.curve[0])
        objects, hits = (np.convolve(row, np.ones(7), "same")[used] for row in detail.curve)
        figure.axes[0].plot(
            (used + 0.5) * detail.stride,
            hits / objects,
            label=method,
            color="black" if method == "none" else None,
        )
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def reliability(details: Mapping[str, Detail]) -> Figure:
    figure = _chart("confidence", "accuracy")
    figure.axes[0].plot([0, 1], [0, 1], ":", color="grey")
    for method, detail in details.items():
        objects, hits, confidence = detail.score.bins[
            :, detail.score.bins[0] >= min(5, detail.score.bins[0].max())
        ]
        figure.axes[0].plot(
            confidence / objects,
            hits / objects,
            ".-",
            label=method,
            color="black" if method == "none" else None,
        )
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure


def confusion(detail: Detail) -> Figure:
    """Rows are true classes. With too many, those most often confused are shown."""
    pairs = sorted(detail.confusion, key=lambda pair: (pair[0] == pair[1], -detail.confusion[pair]))
    names = sorted(list(dict.fromkeys(name for pair in pairs for name in pair))[:_MAX_CLASSES])
    counts = np.array([[detail.confusion[truth, label] for label in names] for truth in names], float)
    totals = np.array([[sum(n for (t, _), n in detail.confusion.items() if t == truth)] for truth in names])
    side = 3.5 + 0.14 * len(names)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(counts / totals.clip(1), cmap="Blues", vmin=0, vmax=1)
    ticks = [_plain(name[:24]) for name in names]
    axes.set_xticks(range(len(names)), ticks, rotation=90, fontsize=8)
    axes.set_yticks(range(len(names)), ticks, fontsize=8)
    axes.set(xlabel="label given", ylabel="truth")
    figure.colorbar(image, shrink=0.6, format=PercentFormatter(1, 0))
    return figure


def portrait(mistake: Mistake) -> Figure:
    view = mistake.xyz[:2048] @ camera_axes(direction(-0.9, 0.45)).T
    view = view[np.argsort(-view[:, 2])]
    figure = Figure((1.7, 1.7))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, 1), ylim=(1, -1))
    axes.scatter(view[:, 0], view[:, 1], 2, view[:, 2], cmap="viridis_r", linewidths=0)
    axes.set_axis_off()
    return figure


def labelled_scene(cloud: Cloud, objects: Sequence[tuple[str, float, Box]]) -> Figure:
    """A coloured cloud in an optical frame, from its camera, with each label, confidence and box."""
    figure = Figure((10, 7.5), facecolor="#202226")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.6, 0.6), ylim=(0.45, -0.45))
    axes.set_axis_off()
    colours = "grey" if cloud.rgb is None else unit_colours(cloud.rgb)
    axes.scatter(*(cloud.xyz[:, :2] / cloud.xyz[:, 2:]).T, 2.5, colours, marker="s", linewidths=0)
    for label, confidence, box in objects:
        corners, colour = box.corners[:, :2] / box.corners[:, 2:], class_colour(label)
        axes.plot(*corners[np.array(EDGES)].T, color=colour, linewidth=1)
        place, tag = (
            (corners[:, 0].mean(), max(corners[:, 1].min() - 0.008, -0.42)),
            {"facecolor": "#000000b0", "linewidth": 0, "pad": 2},
        )
        axes.text(
            *place,
            _plain(f"{label} {confidence:.0%}"),
            color=colour,
            ha="center",
            va="bottom",
            size=12,
            bbox=tag,
        )
    return figure
