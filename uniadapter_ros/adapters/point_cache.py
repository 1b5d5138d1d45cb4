"""Point-Cache (Sun et al., CVPR 2025): TDA's caches, and a local cache of object parts."""

import numpy as np

from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.adapters.tda import POSITIVE, TDA, affinity
from uniadapter_ros.settings import PARTS


class PointCache(TDA):
    """Causal: it starts empty, where the authors first fill it from the test set.

    Given no parts, as by an encoder with no tokens, it is the authors' global variant.
    """

    uses_parts = True
    positive_kernel = (4.0, 3.0)

    def state(self) -> AdapterState:
        state = super().state()
        state.rows["parts"] = np.zeros((len(state.owners), PARTS, self.dimension), np.float32)
        state.rows["parts"][~state.rows["negative"]] = self._parts[self._positive.used]
        return state

    def restore(self, state: AdapterState) -> None:
        self._parts = np.zeros((self.classes, POSITIVE, PARTS, self.dimension), np.float32)
        super().restore(state)

    def _offer_positive(self, owner: int, vector: np.ndarray, doubt: float, parts: np.ndarray | None) -> None:
        if (place := self._positive.offer(owner, vector, doubt)) is not None:
            self._parts[owner, place] = 0 if parts is None else parts

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        scores = super()._score(vector, cosines, parts)
        if parts is None:
            return scores
        local = affinity(self._parts, np.asarray(parts, np.float32).mean(0), *self.positive_kernel)
        return scores + (local * self._parts.any(-1)).sum((1, 2))
