"""What the pipeline says about one object."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.examples import Specimen
from uniadapter_ros.recognition.remembered import Remembered
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.classes import UNKNOWN


@dataclass(frozen=True)
class Prediction:
    """One object's names with their probabilities, best first and never empty, and where it is."""

    results: tuple[tuple[str, float], ...]
    observation: Observation
    specimen: Specimen  # what teaching this prediction keeps
    id: str = ""
    reason: str = ""  # why the label is `unknown`
    probabilities: np.ndarray | None = None  # of every class if it has one, before `temperature`
    unknown_chance: float = 0.0  # that it has none of the classes
    match: float | None = None  # in the answer to a search, how well it fits the words, from 0 to 1

    @property
    def label(self) -> str:
        return self.results[0][0]

    @property
    def confidence(self) -> float:
        return self.results[0][1]

    @property
    def box(self) -> Box | None:
        """The upright box in the input's frame; None for an object with no points."""
        return self.observation.box

    @property
    def points(self) -> np.ndarray:
        """The object's [n, 3] points in the input's frame; of more than 10,000, a random 10,000."""
        return self.observation.points

    @classmethod
    def of(
        cls,
        observation: Observation,
        id: str,
        belief: Belief | None,
        settings: Settings,
        specimen: Specimen | None = None,
    ) -> "Prediction":
        """The prediction that a belief amounts to. With no belief, the object is `unknown`."""
        specimen = specimen or Specimen(observation)
        if belief is None:
            reason = observation.problem or "waiting for the encoder (encode_budget)"
            return cls(((UNKNOWN, 0.0),), observation, specimen, id, reason)
        unknown = float(belief.chances[-1])
        if not belief.names:
            return cls(((UNKNOWN, unknown),), observation, specimen, id, "no class is listed or taught")
        probabilities = belief.chances[:-1] + np.finfo(float).tiny
        probabilities /= probabilities.sum()
        shares = (probabilities / probabilities.max()) ** (1 / settings.temperature)
        shares *= (1 - unknown) / shares.sum()
        ranked = np.argsort(-probabilities, kind="stable")[: settings.top_k]
        results = tuple((belief.names[k], float(shares[k])) for k in ranked.tolist())
        best = results[0][1]
        reason = ""
        if belief.best == len(belief.names):
            reason = "it resembles none of the classes"
            results = ((UNKNOWN, unknown), *results)
        elif best < settings.min_confidence:
            reason = "below min_confidence"
            results = ((UNKNOWN, 1 - best), *results)
        return cls(results, observation, specimen, id, reason, probabilities, unknown)

    @classmethod
    def remembered(cls, remembered: Remembered, belief: Belief | None, settings: Settings) -> "Prediction":
        """The prediction of a remembered object, in its fixed frame."""
        specimen = Specimen(remembered.view.observation(remembered.frame))
        observation = specimen.observation
        if remembered.surface is not remembered.view:
            observation = remembered.surface.observation(remembered.frame)
        return cls.of(observation, remembered.id, belief, settings, specimen)

    def as_dict(self) -> dict[str, Any]:
        """Its id, names and box, for JSON."""
        box = self.box and {
            "centre": self.box.centre.tolist(),
            "size": self.box.size.tolist(),
            "orientation": self.box.quaternion,
        }
        results = [{"label": label, "probability": probability} for label, probability in self.results]
        return {
            "id": self.id,
            "label": self.label,
            "confidence": self.confidence,
            "results": results,
            "box": box,
            "reason": self.reason,
        }
