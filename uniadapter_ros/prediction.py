"""What the pipeline says about one object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.classes import UNKNOWN


@dataclass(frozen=True)
class Prediction:
    """`results` are names and probabilities, best first, and never empty."""

    results: tuple[tuple[str, float], ...]
    item: Object
    id: str = ""
    reason: str = ""  # why the label is `unknown`
    probabilities: np.ndarray | None = None  # of every class, before `temperature`

    @property
    def label(self) -> str:
        return self.results[0][0]

    @property
    def confidence(self) -> float:
        return self.results[0][1]

    @property
    def box(self) -> Box | None:
        """In the input's frame; None for an object with no points."""
        return self.item.box

    @classmethod
    def of(
        cls, item: Object, id: str, probabilities: np.ndarray | None, names: Sequence[str], settings: Settings
    ) -> "Prediction":
        if probabilities is None:
            return cls(((UNKNOWN, 0.0),), item, id, item.problem or "waiting for the encoder (encode_budget)")
        ranked = np.argsort(-probabilities, kind="stable")[: settings.top_k]
        shares = (probabilities / probabilities.max()) ** (1 / settings.temperature)
        results = tuple(
            zip((names[k] for k in ranked), (shares[ranked] / shares.sum()).tolist(), strict=True)
        )
        if results[0][1] < settings.min_confidence:
            return cls(
                ((UNKNOWN, 1 - results[0][1]), *results), item, id, "below min_confidence", probabilities
            )
        return cls(results, item, id, "", probabilities)

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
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
