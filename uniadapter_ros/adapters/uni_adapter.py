"""Uni-Adapter (Tamjidi et al.), Algorithm 1. Equation numbers are the paper's."""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, MEMO, Adapter, AdapterState
from uniadapter_ros.adapters.first_order import FirstOrderGraph
from uniadapter_ros.adapters.prototypes import PrototypeAdapter
from uniadapter_ros.adapters.smoothing import LabelGraph
from uniadapter_ros.support.numerics import dots, entropy, softmax

MAX_EXACT = 4096  # prototypes; the exact graph holds their square
_LEAST_ENTROPY = 1e-30  # so that two certain opinions still have weights


class UniAdapter(PrototypeAdapter):
    """Online prototyping, graph smoothing, cache logits and entropy fusion."""

    def __init__(
        self, class_embeddings: np.ndarray, prototypes_per_class: int = 30, smoothing: bool = True
    ) -> None:
        self._smoothing = smoothing
        super().__init__(class_embeddings, prototypes_per_class)

    def state(self) -> AdapterState:
        state = super().state()
        if isinstance(self._graph, FirstOrderGraph):
            state.rows[MEMO] = self._graph.memo()
        return state

    def restore(self, state: AdapterState) -> None:
        super().restore(state)
        slots = len(self.vectors)
        vectors = self.vectors[: self.size]
        self._graph: LabelGraph | FirstOrderGraph | None = None
        self._labels = np.zeros(slots, np.int64)
        if self._smoothing:
            # Bound to the class embeddings and not to this adapter, which can then be freed at once.
            text = Adapter(self.class_embeddings)
            if slots <= MAX_EXACT:
                self._graph = LabelGraph(slots, vectors, text)
            else:
                self._graph = FirstOrderGraph(slots, vectors, text, state.rows.get(MEMO))
            self._labels[: self.size] = self._graph.labels(self.size)
        else:
            self._labels[: self.size] = [self.cosines(vector).argmax() for vector in vectors]
        self._sums = np.zeros((self.classes, self.dimension))  # of the prototypes with each label
        labels = self._labels[: self.size]
        for label in np.unique(labels):
            self._sums[label] = vectors[labels == label].sum(0, np.float64)

    def put(self, slot: int, vector: np.ndarray, owner: int, count: int = 1) -> None:
        before = self.vectors[slot].copy()
        super().put(slot, vector, owner, count)
        self._sums[self._labels[slot]] -= before
        self._labels[slot] = owner if self._smoothing else self.cosines(self.vectors[slot]).argmax()
        self._sums[self._labels[slot]] += self.vectors[slot]
        if self._graph:
            self._graph.update(self.vectors[: self.size], slot, before)

    def _learn(self, vector: np.ndarray, cosines: np.ndarray) -> None:
        owner = int(cosines.argmax())  # Eq. 2
        slots = np.flatnonzero(self.owners[: self.size] == owner)
        if len(slots) < self.per_class:
            self.put(self.size, vector, owner)
        else:
            nearest = slots[dots(self.vectors[slots], vector).argmax()]  # Eq. 3
            self.merge(nearest, vector, softmax(LOGIT_SCALE * cosines))

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        if self._graph:
            self._relabel(self._graph.labels(self.size))
        members = np.bincount(self._labels[: self.size], minlength=self.classes)
        cache = np.where(members, dots(self._sums, vector), 0) / np.maximum(members, 1)  # Eq. 11-12
        main_entropy, cache_entropy = entropy(softmax(np.stack([cosines, cache]))) + _LEAST_ENTROPY
        return (cache_entropy * cosines + main_entropy * cache) / (cache_entropy + main_entropy)  # Eq. 13

    def _relabel(self, labels: np.ndarray) -> None:
        for slot in np.flatnonzero(labels != self._labels[: self.size]):
            self._sums[self._labels[slot]] -= self.vectors[slot]
            self._sums[labels[slot]] += self.vectors[slot]
        self._labels[: self.size] = labels
