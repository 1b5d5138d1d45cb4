"""One method's answers over all runs, tallied for the report."""

from collections import Counter, OrderedDict
from collections.abc import Sequence

import numpy as np

from uniadapter_ros.evaluation.fitting import Fitting
from uniadapter_ros.evaluation.metrics import Latency, Score
from uniadapter_ros.prediction import Prediction

_CURVE_POINTS = 64
_IDS_KEPT = 10_000


class Curve:
    """Answers and right ones by their place in a run. Its steps widen as the run grows."""

    def __init__(self) -> None:
        self.answers = np.zeros(_CURVE_POINTS)
        self.right = np.zeros(_CURVE_POINTS)
        self.stride = 1

    def add(self, place: int, right: bool) -> None:
        while place >= _CURVE_POINTS * self.stride:
            self.answers = _halved(self.answers)
            self.right = _halved(self.right)
            self.stride *= 2
        self.answers[place // self.stride] += 1
        if right:
            self.right[place // self.stride] += 1


def _halved(counts: np.ndarray) -> np.ndarray:
    return np.pad(counts[::2] + counts[1::2], (0, len(counts) // 2))


class Stability:
    """How often an id's label changes from one of its frames to the next."""

    def __init__(self) -> None:
        self.sightings = 0  # of an id that was seen before
        self.changes = 0
        self._labels: OrderedDict[str, str] = OrderedDict()

    def add(self, prediction: Prediction) -> None:
        before = self._labels.pop(prediction.id, None)
        if before is not None:
            self.sightings += 1
            if before != prediction.label:
                self.changes += 1
        self._labels[prediction.id] = prediction.label
        if len(self._labels) > _IDS_KEPT:
            self._labels.popitem(last=False)


class Detail:
    """It grows with the number of classes alone."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.score = Score()
        self.latency = Latency()
        self.curve = Curve()
        self.stability = Stability()
        self.fitting = Fitting()
        self.labels: Counter[str] = Counter()
        self.confusion: Counter[tuple[str | None, str]] = Counter()  # by truth and label
        self._numbers = {name: number for number, name in enumerate(classes)}

    def add(self, prediction: Prediction, truth: str | None, place: int) -> None:
        """An answer to score. `truth` is the class as it is listed, or None outside the vocabulary."""
        self.score.add(prediction, truth)
        self.confusion[truth, prediction.label] += 1
        if truth is not None:
            self.curve.add(place, prediction.label == truth)
            self.fitting.add(prediction, self._numbers[truth])
