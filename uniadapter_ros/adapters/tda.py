"""TDA (Karmanov et al., CVPR 2024): a positive and a negative cache of samples."""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, Adapter, AdapterState
from uniadapter_ros.adapters.queues import EntropyQueues
from uniadapter_ros.support.numerics import dots, entropy, softmax

POSITIVE, NEGATIVE = 3, 2


def affinity(vectors: np.ndarray, query: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """alpha exp(-beta (1 - cosine)) for [..., d] vectors."""
    cosines = dots(vectors.reshape(-1, len(query)), query).reshape(vectors.shape[:-1])
    return alpha * np.exp(-beta * (1 - cosines.astype(np.float64)))


class TDA(Adapter):
    """With the authors' ImageNet setting of the positive kernel."""

    kernel = (2.0, 5.0)

    @property
    def fill(self) -> tuple[int, int]:
        used = self._positive.used.sum() + self._negative.used.sum()
        return int(used), self.classes * (POSITIVE + NEGATIVE)

    def state(self) -> AdapterState:
        first, second = self._positive.state(), self._negative.state()
        rows = {name: np.concatenate([first.rows[name], second.rows[name]]) for name in first.rows}
        owners = np.concatenate([first.owners, second.owners])
        return AdapterState(owners, {**rows, "negative": np.arange(len(owners)) >= len(first.owners)})

    def restore(self, state: AdapterState) -> None:
        self._positive = EntropyQueues(self.classes, POSITIVE, self.dimension)
        self._negative = EntropyQueues(self.classes, NEGATIVE, self.dimension)
        self._rejects = np.zeros((self.classes, NEGATIVE, self.classes), bool)
        for row, owner in enumerate(state.owners):
            sample = owner, state.rows["vectors"][row], state.rows["entropies"][row]
            if state.rows["negative"][row]:
                self._offer_negative(*sample)
            else:
                self._offer_positive(*sample, state.rows["parts"][row] if "parts" in state.rows else None)

    def _offer_positive(self, owner: int, vector: np.ndarray, doubt: float, parts: np.ndarray | None) -> None:
        self._positive.offer(owner, vector, doubt)

    def _offer_negative(self, owner: int, vector: np.ndarray, doubt: float) -> None:
        if (place := self._negative.offer(owner, vector, doubt)) is not None:
            chances = self.pseudo_label(vector)
            self._rejects[owner, place] = (chances > 0.03) & (chances < 1)

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        logits = LOGIT_SCALE * cosines
        owner, doubt = int(logits.argmax()), float(entropy(softmax(logits)))
        self._offer_positive(owner, vector, doubt, parts)
        if 0.2 < doubt / np.log2(max(self.classes, 2)) < 0.5:  # nats over bits, as the authors have it
            self._offer_negative(owner, vector, doubt)
        return self._score(vector, cosines, parts)

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        logits = LOGIT_SCALE * cosines
        positive = affinity(self._positive.vectors, vector, *self.kernel) * self._positive.used
        negative = affinity(self._negative.vectors, vector, 0.117, 1.0)
        return logits + positive.sum(1) - np.einsum("kn,knc->c", negative, self._rejects)
