"""What the report's view from above shows, gathered in bounded memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.prediction import Prediction

_PATH_POINTS = 2000
_SCENE_POINTS = 40_000  # shared among the objects
_LEAST_POINTS = 4  # of an object


class Footprint(NamedTuple):
    """One object from above."""

    id: str
    label: str
    truth: str | None  # as it is listed
    points: np.ndarray  # [n, 2]
    corners: np.ndarray  # [4, 2], in order around its box


class Overhead(NamedTuple):
    footprints: list[Footprint]
    path: np.ndarray  # [n, 2] places of the sensor
    caption: str


class Sketch:
    """The sensor's path, and the fullest frame for a bag in which nothing is remembered."""

    def __init__(self) -> None:
        self._path: list[Pose] = []
        self._stride = 1  # frames between the poses that are kept
        self._frames = 0
        self._fullest: Sequence[Prediction] = ()
        self._fullest_truths: Sequence[str | None] = ()
        self._fullest_number = 0

    def add(
        self, number: int, pose: Pose, predictions: Sequence[Prediction], truths: Sequence[str | None]
    ) -> None:
        if self._frames % self._stride == 0:
            self._path.append(pose.in_map or pose)
        self._frames += 1
        if len(self._path) > _PATH_POINTS:
            self._path = self._path[::2]
            self._stride *= 2
        if len(predictions) >= len(self._fullest):
            self._fullest = predictions
            self._fullest_truths = truths
            self._fullest_number = number

    def of_memory(self, objects: Sequence[Prediction], truths: Mapping[str, str], frame: str) -> Overhead:
        """`truths` has the true class behind each id, where that is known."""
        path = [pose.translation[:2] for pose in self._path if pose.frame == frame]
        return Overhead(
            _footprints(objects, [truths.get(each.id) for each in objects]),
            np.reshape(path, (-1, 2)),
            f"The objects remembered at the end of the bag, in the frame '{frame}'.",
        )

    def of_fullest_frame(self) -> Overhead | None:
        footprints = _footprints(self._fullest, self._fullest_truths)
        if not footprints:
            return None
        return Overhead(
            footprints,
            self._fullest[0].observation.pose.translation[None, :2],
            f"Frame {self._fullest_number}, which has the most objects. Nothing was remembered: "
            "that needs a transform to a fixed frame, and tracking and remember switched on.",
        )


def _footprints(predictions: Sequence[Prediction], truths: Sequence[str | None]) -> list[Footprint]:
    footprints = []
    for prediction, truth in zip(predictions, truths, strict=True):
        if prediction.box is None:
            continue
        pose = prediction.observation.pose
        most = max(_SCENE_POINTS // len(predictions), _LEAST_POINTS)
        points = pose.apply(prediction.points[:: 1 + len(prediction.points) // most])
        corners = pose.apply(prediction.box.corners[[0, 1, 3, 2]])
        footprints.append(Footprint(prediction.id, prediction.label, truth, points[:, :2], corners[:, :2]))
    return footprints
