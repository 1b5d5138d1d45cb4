"""Which object an operator has clicked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.ros.recent import Recent

_REACH = 0.03  # metres, and
_REACH_SHARE = 0.25  # this share of its longest side, by which a click may miss an object
_LOOKED_UP = 1.0  # metres around the click in which remembered objects are looked for


class _Miss(NamedTuple):
    metres: float
    id: str


def id_at(point: np.ndarray, frame: str, recent: Recent, classifier: Classifier, tree: TransformTree) -> str:
    """The object in view, or else the remembered one, whose points or box a [3] point lies on."""
    problem = ""
    for own_frame, stamp, predictions in recent.latest():
        try:
            there = tree.between(frame or own_frame, own_frame, stamp).apply(point)
        except UniAdapterError as error:
            problem = f": {error}"
            continue
        if hits := sorted(_hits(there, predictions)):
            return hits[0].id
    if fixed := classifier.memory.frame:
        there = tree.between(frame or fixed, fixed, 0).apply(point)
        if hits := sorted(_hits(there, classifier.listing.near(there, _LOOKED_UP))):
            return hits[0].id
    raise UniAdapterError(f"no object is at {point.round(2).tolist()} in '{frame}'{problem}")


def _hits(point: np.ndarray, predictions: list[Prediction]) -> Iterator[_Miss]:
    for prediction in predictions:
        if not (box := prediction.box):
            continue
        beyond = np.abs((point - box.centre) @ box.rotation) - box.size / 2
        outside = np.linalg.norm(beyond.clip(0))
        if outside <= _REACH + _REACH_SHARE * box.size.max():
            # rviz picks a point of the cloud, or one on a face of the box's marker.
            to_faces = outside - min(beyond.max(), 0)
            to_points = np.linalg.norm(prediction.points - point, axis=1).min()
            yield _Miss(float(min(to_points, to_faces + _REACH / 2)), prediction.id)
