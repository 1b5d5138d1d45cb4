"""Accuracy, calibration, stability and latency, tallied in memory that does not grow with the stream."""

import heapq
import random
from collections import Counter, OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.unknown import STRANGER
from uniadapter_ros.support.numerics import fit_temperature, softmax
from uniadapter_ros.vocabulary.classes import UNKNOWN, class_key

BINS = 15
_CURVE = 64
_MISTAKES = 12
_RESERVOIR = 5000
_key = lru_cache(8192)(class_key)


def percent(part: float, whole: float) -> float | None:
    """None for a share of nothing."""
    return 100 * part / whole if whole else None


def interval(values: Sequence[float]) -> float | None:
    """Half the width of the 95% interval of the mean; None for a single value."""
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None


class Score:
    """One run's hits, by confidence. Objects outside the vocabulary are counted apart."""

    def __init__(self) -> None:
        self.bins = np.zeros((3, BINS))  # objects, hits, summed confidence
        self.confidences = np.zeros((2, 1000))  # histograms, inside and outside the vocabulary
        self.named_strangers = np.zeros(1000)  # the second, without those that were rejected
        self.rejected = [0, 0]
        self._ranked_first = 0  # objects whose name led the ranking, even if behind `unknown`

    def add(self, prediction: Prediction, truth: str | None) -> None:
        """`truth` is the object's class as it is listed, or None for a stranger."""
        first, confidence = next((result for result in prediction.results if result[0] != UNKNOWN), ("", 0.0))
        stranger = truth is None
        right = prediction.label == truth
        self._ranked_first += first == truth
        step = min(int(confidence * 1000), 999)
        self.confidences[int(stranger), step] += 1
        self.named_strangers[step] += stranger and prediction.unknown_chance <= STRANGER
        self.rejected[stranger] += prediction.label == UNKNOWN
        if not stranger:
            self.bins[:, min(int(confidence * BINS), BINS - 1)] += 1, right, confidence

    @property
    def count(self) -> int:
        return int(self.bins[0].sum())

    @property
    def accuracy(self) -> float:
        return float(100 * self.bins[1].sum() / max(self.count, 1))

    @property
    def accuracy_without_rejection(self) -> float:
        return 100 * self._ranked_first / max(self.count, 1)

    @property
    def calibration_error(self) -> float:
        return float(np.abs(self.bins[1] - self.bins[2]).sum() / max(self.count, 1))

    def strangers(self) -> dict[str, float] | None:
        """How well confidence tells objects outside the vocabulary from the rest."""
        inside, outside = self.confidences
        if not inside.any() or not outside.any():
            return None
        auroc = inside @ (outside.cumsum() - outside / 2) / inside.sum() / outside.sum()
        shares = 100 * np.array(self.rejected) / self.confidences.sum(1)
        return {
            "count": int(outside.sum()),
            "auroc": float(auroc),
            "rejected": float(shares[1]),
            "others_rejected": float(shares[0]),
        }


class Latency:
    """A histogram of seconds, in steps of 2%."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, seconds: float, count: int = 1) -> None:
        self._counts[round(50 * np.log(max(seconds, 1e-7)))] += count

    def percentiles(self) -> dict[str, float]:
        """In milliseconds."""
        if not self._counts:
            return {}
        steps, counts = np.array(sorted(self._counts.items())).T
        places = np.searchsorted(counts.cumsum(), np.array([0.5, 0.9, 0.99]) * counts.sum())
        return dict(zip(("p50", "p90", "p99"), (1e3 * np.exp(steps[places] / 50)).tolist(), strict=True))


@dataclass(order=True)
class Mistake:
    confidence: float
    label: str
    truth: str
    xyz: np.ndarray = field(compare=False)


class Detail:
    """One method's predictions over all runs, for the report."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.score, self.latency = Score(), Latency()
        self.confusion: Counter[tuple[str, str]] = Counter()  # truth, label
        self.labels: Counter[str] = Counter()
        self.curve, self.stride = np.zeros((2, _CURVE)), 1  # objects and hits by place in the stream
        self.mistakes: list[Mistake] = []
        self.sightings = self.changes = 0  # of an id seen before
        self._index = {_key(name): n for n, name in enumerate(names)}
        self._last: OrderedDict[str, str] = OrderedDict()
        self._reservoir: list[tuple[np.ndarray, float, int]] = []  # probabilities, their share, truth
        self._random = random.Random(0)

    def follow(self, prediction: Prediction) -> None:
        """Count label changes. Only for frames, where an id names one object."""
        if (before := self._last.pop(prediction.id, None)) is not None:
            self.sightings += 1
            self.changes += before != prediction.label
        self._last[prediction.id] = prediction.label
        if len(self._last) > 10_000:
            self._last.popitem(last=False)

    def add(self, prediction: Prediction, truth: str | None, place: int, run: Score) -> None:
        self.labels[prediction.label] += 1
        if truth is None:
            return
        known = self._index.get(_key(truth))
        right = known is not None and self.names[known] == prediction.label
        for score in (self.score, run):
            score.add(prediction, None if known is None else self.names[known])
        if known is None:
            return
        self.confusion[self.names[known], prediction.label] += 1
        while place >= _CURVE * self.stride:
            self.curve, self.stride = (
                np.pad(self.curve[:, ::2] + self.curve[:, 1::2], ((0, 0), (0, _CURVE // 2))),
                2 * self.stride,
            )
        self.curve[:, place // self.stride] += 1, right
        if not right and prediction.label != UNKNOWN:
            self._keep(
                Mistake(
                    prediction.confidence,
                    prediction.label,
                    self.names[known],
                    prediction.observation.sample.xyz,
                )
            )
        if prediction.probabilities is not None:
            entry = prediction.probabilities, 1 - prediction.unknown_chance, known
            if len(self._reservoir) < _RESERVOIR:
                self._reservoir.append(entry)
            elif (slot := self._random.randrange(self.score.count)) < _RESERVOIR:
                self._reservoir[slot] = entry

    def _keep(self, mistake: Mistake) -> None:
        """Keep the most confident mistake of each kind, for the most confident kinds."""
        if len(self.mistakes) < _MISTAKES or mistake > self.mistakes[-1]:
            kinds = {(m.label, m.truth): m for m in sorted([*self.mistakes, mistake])}
            self.mistakes = heapq.nlargest(_MISTAKES, kinds.values())

    def fitted(self, precision: float) -> dict[str, Any] | None:
        """The `temperature`, and the lowest `min_confidence` under it that reaches `precision`."""
        if len(self._reservoir) < 20:
            return None
        probabilities, shares, truth = map(np.array, zip(*self._reservoir, strict=True))
        logits = np.log(probabilities + 1e-300)
        temperature = float(
            np.clip(fit_temperature(logits, truth), 0.25, 20)
        )  # with no mistakes it would tend to 0
        confidence = shares * softmax(logits / temperature).max(1)
        order = np.argsort(-confidence, kind="stable")
        order = order[shares[order] >= 1 - STRANGER]  # the others are unknown under any threshold
        inside = self.score.confidences[0]
        outside = self.score.named_strangers
        # Objects outside the vocabulary that pass a threshold count against its precision.
        passing = (
            np.cumsum(outside[::-1])[::-1][((shares * probabilities.max(1))[order] * 999).astype(int)]
            * len(truth)
            / inside.sum()
        )
        precisions = np.cumsum((logits.argmax(1) == truth)[order]) / (np.arange(1, len(order) + 1) + passing)
        last_of_its_value = np.diff(confidence[order], append=-1) < 0
        reached = np.flatnonzero((precisions >= precision) & last_of_its_value)
        threshold = float(np.floor(confidence[order[reached[-1]]] * 1e4) / 1e4) if len(reached) else None
        coverage = float((reached[-1] + 1) / len(truth)) if len(reached) else 0.0
        return {
            "temperature": round(temperature, 3),
            "precision": precision,
            "min_confidence": threshold,
            "coverage": coverage,
        }
