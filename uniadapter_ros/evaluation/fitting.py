"""Fitting `temperature` and `min_confidence` to answers whose truth is known."""

import random
from typing import Any, NamedTuple

import numpy as np

from uniadapter_ros.evaluation.metrics import STEPS, Score
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.unknown import STRANGER
from uniadapter_ros.support.numerics import fit_temperature, softmax

_MOST_ANSWERS = 5000
_LEAST_ANSWERS = 20
_TEMPERATURES = (0.25, 20)  # with no mistakes, the fit would tend to 0
_THRESHOLD_STEPS = 10_000  # a threshold is rounded down to one of these


class _Answer(NamedTuple):
    probabilities: np.ndarray  # [classes], before the temperature
    known_chance: float  # that the object has one of the classes
    truth: int


class Fitting:
    """A uniform sample of the answers, of bounded size."""

    def __init__(self) -> None:
        self._answers: list[_Answer] = []
        self._offered = 0
        self._random = random.Random(0)

    def add(self, prediction: Prediction, truth: int) -> None:
        """`truth` is the number of the true class."""
        if prediction.probabilities is None:
            return
        answer = _Answer(prediction.probabilities, 1 - prediction.unknown_chance, truth)
        self._offered += 1
        if len(self._answers) < _MOST_ANSWERS:
            self._answers.append(answer)
        elif (slot := self._random.randrange(self._offered)) < _MOST_ANSWERS:
            self._answers[slot] = answer

    def fitted(self, precision: float, score: Score) -> dict[str, Any] | None:
        """The `temperature`, and the lowest `min_confidence` under it that reaches `precision`."""
        count = len(self._answers)
        if count < _LEAST_ANSWERS:
            return None
        probabilities, known_chances, truth = map(np.array, zip(*self._answers, strict=True))
        logits = np.log(probabilities + np.finfo(float).tiny)
        temperature = float(np.clip(fit_temperature(logits, truth), *_TEMPERATURES))
        confidences = known_chances * softmax(logits / temperature).max(1)
        order = np.argsort(-confidences, kind="stable")
        order = order[known_chances[order] >= 1 - STRANGER]  # the others are unknown under any threshold

        # Objects outside the vocabulary that pass a threshold count against its precision.
        as_given = (known_chances * probabilities.max(1))[order]
        outside_above = np.cumsum(score.named_outside[::-1])[::-1]
        outside = outside_above[(as_given * (STEPS - 1)).astype(int)] * count / score.count
        named = np.arange(1, len(order) + 1)
        right = np.cumsum((logits.argmax(1) == truth)[order])
        last_of_its_value = np.diff(confidences[order], append=-1) < 0
        reached = np.flatnonzero((right / (named + outside) >= precision) & last_of_its_value)

        threshold = None
        coverage = 0.0
        if len(reached):
            last = reached[-1]
            threshold = float(np.floor(confidences[order[last]] * _THRESHOLD_STEPS) / _THRESHOLD_STEPS)
            coverage = float(named[last] / count)
        return {
            "temperature": round(temperature, 3),
            "precision": precision,
            "min_confidence": threshold,
            "coverage": coverage,
        }
