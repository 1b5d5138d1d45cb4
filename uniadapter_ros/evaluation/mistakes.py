"""The mistakes that the report shows as pictures."""

from typing import NamedTuple

import numpy as np

from uniadapter_ros.prediction import Prediction
from uniadapter_ros.vocabulary.classes import UNKNOWN

_SHOWN = 12


class Mistake(NamedTuple):
    truth: str
    label: str
    confidence: float
    where: list[str]  # lines that say how to find it in the source
    xyz: np.ndarray  # [n, 3], in the unit sphere
    rgb: np.ndarray | None  # [n, 3], 0 to 1


class WorstMistakes:
    """The most confident mistake of each kind, for the most confident kinds."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str], Mistake] = {}

    def add(self, prediction: Prediction, truth: str, where: list[str]) -> None:
        kind = (truth, prediction.label)
        rival = self._kinds.get(kind)
        if prediction.label == UNKNOWN or (rival and rival.confidence >= prediction.confidence):
            return
        sample = prediction.observation.sample
        self._kinds[kind] = Mistake(*kind, prediction.confidence, where, sample.xyz, sample.rgb)
        if len(self._kinds) > _SHOWN:
            mildest = self.worst_first()[-1]
            del self._kinds[mildest.truth, mildest.label]

    def worst_first(self) -> list[Mistake]:
        return sorted(self._kinds.values(), key=lambda mistake: -mistake.confidence)
