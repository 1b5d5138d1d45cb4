"""T3A (Iwasawa and Matsuo, NeurIPS 2021): each class is the mean of its most confident samples."""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, Adapter, AdapterState
from uniadapter_ros.adapters.queues import EntropyQueues
from uniadapter_ros.support.numerics import dots, entropy, softmax, unit

SUPPORTS = 50  # samples kept for each class


class T3A(Adapter):
    """Supports start as the class embeddings, which can be evicted like any other."""

    @property
    def fill(self) -> tuple[int, int]:
        return int(self._queues.used.sum()), self._queues.used.size

    def state(self) -> AdapterState:
        return self._queues.state()

    def restore(self, state: AdapterState) -> None:
        self._queues = EntropyQueues(self.classes, SUPPORTS, self.dimension)
        for row, owner in enumerate(state.owners):
            self._queues.offer(owner, state.rows["vectors"][row], state.rows["entropies"][row])
        for owner in np.setdiff1d(np.arange(self.classes), state.owners):
            text = self.class_embeddings[owner]
            self._queues.offer(owner, text, float(entropy(self.pseudo_label(text))))
        self._centres = unit(self._queues.vectors.sum(1))

    def _learn(self, vector: np.ndarray, cosines: np.ndarray) -> None:
        owner = int(cosines.argmax())
        doubt = float(entropy(softmax(LOGIT_SCALE * cosines)))
        if self._queues.offer(owner, vector, doubt) is not None:
            self._centres[owner] = unit(self._queues.vectors[owner].sum(0))

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        return dots(self._centres, vector).astype(np.float64)
