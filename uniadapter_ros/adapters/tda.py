"""TDA (Karmanov et al., CVPR 2024): a positive and a negative cache of samples."""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, Adapter, AdapterState
from uniadapter_ros.adapters.queues import EntropyQueues
from uniadapter_ros.support.numerics import dots, entropy, softmax

POSITIVE = 3  # samples that each class keeps in the positive cache
NEGATIVE = 2  # and in the negative one
_NEGATIVE_KERNEL = (0.117, 1.0)  # alpha and beta
_LEAST_DOUBT = 0.2  # the normalised entropies between which a sample enters the negative cache
_MOST_DOUBT = 0.5
_LEAST_REJECTED = 0.03  # the probability above which a negative sample counts against a class


def affinity(vectors: np.ndarray, query: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """alpha exp(-beta (1 - cosine)) for [..., d] vectors."""
    cosines = dots(vectors.reshape(-1, len(query)), query).reshape(vectors.shape[:-1])
    return alpha * np.exp(-beta * (1 - cosines.astype(np.float64)))


class TDA(Adapter):
    """Sure samples vote for their class, and doubtful ones against the classes that they resemble."""

    positive_kernel = (2.0, 5.0)  # alpha and beta, as the authors set them for ImageNet

    @property
    def fill(self) -> tuple[int, int]:
        used = self._positive.used.sum() + self._negative.used.sum()
        return int(used), self.classes * (POSITIVE + NEGATIVE)

    def state(self) -> AdapterState:
        positive = self._positive.state()
        both = positive.joined(self._negative.state())
        both.rows["negative"] = np.arange(len(both.owners)) >= len(positive.owners)
        return both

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
            self._rejects[owner, place] = (chances > _LEAST_REJECTED) & (chances < 1)

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        logits = LOGIT_SCALE * cosines
        owner = int(logits.argmax())
        doubt = float(entropy(softmax(logits)))
        self._offer_positive(owner, vector, doubt, parts)
        normalised = doubt / np.log2(max(self.classes, 2))  # nats over bits, as the authors have it
        if _LEAST_DOUBT < normalised < _MOST_DOUBT:
            self._offer_negative(owner, vector, doubt)
        return self._score(vector, cosines, parts)

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        logits = LOGIT_SCALE * cosines
        positive = affinity(self._positive.vectors, vector, *self.positive_kernel) * self._positive.used
        negative = affinity(self._negative.vectors, vector, *_NEGATIVE_KERNEL)
        return logits + positive.sum(1) - np.einsum("kn,knc->c", negative, self._rejects)
