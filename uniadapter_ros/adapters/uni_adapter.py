"""Uni-Adapter (Tamjidi et al.), Algorithm 1. Equation numbers are the paper's."""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, AdapterState
from uniadapter_ros.adapters.prototypes import PrototypeAdapter
from uniadapter_ros.adapters.smoothing import LabelGraph
from uniadapter_ros.errors import SettingError
from uniadapter_ros.numerics import dots, entropy, softmax

MAX_GRAPH = 12_000  # prototypes; the graph holds their square, 0.6 GB


class UniAdapter(PrototypeAdapter):
    """Online prototyping, graph smoothing, cache logits and entropy fusion."""

    def __init__(
        self, class_embeddings: np.ndarray, prototypes_per_class: int = 30, smoothing: bool = True
    ) -> None:
        self._smoothing = smoothing
        super().__init__(class_embeddings, prototypes_per_class)

    def restore(self, state: AdapterState) -> None:
        slots = self._slots_for(state)
        if self._smoothing and slots > MAX_GRAPH:
            raise SettingError(
                f"uni-adapter smooths at most {MAX_GRAPH} prototypes, and {self.classes} classes "
                f"need {slots}: lower prototypes_per_class, turn smoothing off, or use robust"
            )
        self._graph = LabelGraph(slots, self.classes) if self._smoothing else None
        self._labels = np.zeros(slots, np.int64)
        self._sums = np.zeros((self.classes, self.dimension))  # of the prototypes with each label
        super().restore(state)

    def put(self, slot: int, vector: np.ndarray, owner: int, count: int = 1) -> None:
        self._sums[self._labels[slot]] -= self.vectors[slot]
        super().put(slot, vector, owner, count)
        self._labels[slot] = self.pseudo_labels[slot].argmax()
        self._sums[self._labels[slot]] += self.vectors[slot]
        if self._graph:
            similarities = dots(self.vectors[: self.size], self.vectors[slot])  # Eq. 6
            self._graph.update(slot, similarities, self.pseudo_labels[slot])

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        owner = int(cosines.argmax())  # Eq. 2
        slots = np.flatnonzero(self.owners[: self.size] == owner)
        if len(slots) < self.per_class:
            self.put(self.size, vector, owner)
        else:
            nearest = slots[dots(self.vectors[slots], vector).argmax()]  # Eq. 3
            self.merge(nearest, vector, softmax(LOGIT_SCALE * cosines))
        if self._graph:
            self._relabel(self._graph.labels(self.size))
        members = np.bincount(self._labels[: self.size], minlength=self.classes)
        cache = np.where(members, dots(self._sums, vector), 0) / np.maximum(members, 1)  # Eq. 11-12
        main_entropy, cache_entropy = entropy(softmax(np.stack([cosines, cache]))) + 1e-30
        return (cache_entropy * cosines + main_entropy * cache) / (cache_entropy + main_entropy)  # Eq. 13

    def _relabel(self, labels: np.ndarray) -> None:
        for slot in np.flatnonzero(labels != self._labels[: self.size]):
            self._sums[self._labels[slot]] -= self.vectors[slot]
            self._sums[labels[slot]] += self.vectors[slot]
        self._labels[: self.size] = labels
