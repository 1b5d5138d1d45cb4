"""Accuracy, calibration and latency, tallied in memory that does not grow with the number of answers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats

from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.unknown import STRANGER
from uniadapter_ros.vocabulary.classes import UNKNOWN

LEVEL = 0.95  # of every interval
STEPS = 1000  # of a histogram of confidences
_BINS = 15  # of the calibration error
_INSIDE = 0  # the row for objects of the listed classes
_OUTSIDE = 1  # and that for the others
_STEPS_AN_E_FOLD = 50  # of a histogram of times, which makes steps of 2%
_SHORTEST = 1e-7  # seconds
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


def percent(part: float, whole: float) -> float | None:
    """None for a share of nothing."""
    return 100 * part / whole if whole else None


def standard_errors(count: int) -> float:
    """How many of them half an interval spans, for a mean of `count` values."""
    return float(stats.t.ppf((1 + LEVEL) / 2, count - 1))


def interval(values: Sequence[float]) -> float | None:
    """Half the width of the interval of the mean; None for a single value."""
    if len(values) < 2:
        return None
    return standard_errors(len(values)) * float(stats.sem(values))


class Score:
    """One run's right answers, by confidence. Objects outside the vocabulary are counted apart."""

    def __init__(self) -> None:
        self.bins = np.zeros((3, _BINS))  # answers, right ones, summed confidence
        self.confidences = np.zeros((2, STEPS))  # histograms, inside and outside the vocabulary
        self.rejected = [0, 0]  # called unknown, inside and outside
        self.named_outside = np.zeros(STEPS)  # the second histogram, without what resembled no class
        self.right_without_rejection = 0  # the true name led the ranking, even if behind `unknown`

    def add(self, prediction: Prediction, truth: str | None) -> None:
        """`truth` is the object's class as it is listed, or None if it is outside the vocabulary."""
        named = (result for result in prediction.results if result[0] != UNKNOWN)
        best_name, confidence = next(named, ("", 0.0))
        side = _OUTSIDE if truth is None else _INSIDE
        step = _bin_of(confidence, STEPS)
        self.confidences[side, step] += 1
        if prediction.label == UNKNOWN:
            self.rejected[side] += 1
        if truth is None:
            if prediction.unknown_chance <= STRANGER:
                self.named_outside[step] += 1
            return
        if best_name == truth:
            self.right_without_rejection += 1
        answers, right, summed_confidence = self.bins
        place = _bin_of(confidence, _BINS)
        answers[place] += 1
        summed_confidence[place] += confidence
        if prediction.label == truth:
            right[place] += 1

    @property
    def count(self) -> int:
        return int(self.bins[0].sum())

    @property
    def right(self) -> int:
        return int(self.bins[1].sum())

    @property
    def accuracy(self) -> float:
        return 100 * self.right / max(self.count, 1)

    @property
    def accuracy_without_rejection(self) -> float:
        return 100 * self.right_without_rejection / max(self.count, 1)

    @property
    def calibration_error(self) -> float:
        _, right, summed_confidence = self.bins
        return float(np.abs(right - summed_confidence).sum() / max(self.count, 1))

    def outside_vocabulary(self) -> dict[str, float] | None:
        """How well objects outside the vocabulary are told from the rest."""
        inside, outside = self.confidences
        if not inside.any() or not outside.any():
            return None
        count = int(outside.sum())
        less_confident = outside.cumsum() - outside / 2  # a tie counts half
        return {
            "count": count,
            "auroc": float(inside @ less_confident / self.count / count),
            "rejected": 100 * self.rejected[_OUTSIDE] / count,
            "rejected_count": self.rejected[_OUTSIDE],
            "others_count": self.count,
            "others_rejected": 100 * self.rejected[_INSIDE] / self.count,
            "others_rejected_count": self.rejected[_INSIDE],
        }


def _bin_of(confidence: float, bins: int) -> int:
    return min(int(confidence * bins), bins - 1)


class Latency:
    """A histogram of times."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self._counts[round(_STEPS_AN_E_FOLD * np.log(max(seconds, _SHORTEST)))] += 1

    def percentiles(self) -> dict[str, float]:
        """The median, and the 90th and 99th percentile, in milliseconds."""
        if not self._counts:
            return {}
        steps, counts = np.array(sorted(self._counts.items())).T
        places = np.searchsorted(counts.cumsum(), np.array(list(_PERCENTILES.values())) * counts.sum())
        milliseconds = 1e3 * np.exp(steps[places] / _STEPS_AN_E_FOLD)
        return dict(zip(_PERCENTILES, milliseconds.tolist(), strict=True))
