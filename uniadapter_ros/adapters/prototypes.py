"""The bounded prototype cache that `uni-adapter` and `robust` share."""

import numpy as np

from uniadapter_ros.adapters.base import Adapter, AdapterState
from uniadapter_ros.errors import SettingError
from uniadapter_ros.support.numerics import entropy, unit
from uniadapter_ros.support.storage import Arrays

BETA = 10.0  # how sharply a weight falls with entropy (Eq. 5)


class PrototypeAdapter(Adapter):
    """Keeps unit prototypes in slots, each with its class and sample count."""

    def __init__(self, class_embeddings: np.ndarray, prototypes_per_class: int = 30) -> None:
        if prototypes_per_class < 1:
            raise SettingError("prototypes_per_class must be at least 1")
        self.per_class = prototypes_per_class
        super().__init__(class_embeddings)

    @property
    def fill(self) -> tuple[int, int]:
        return self.size, len(self.vectors)

    def state(self) -> AdapterState:
        rows: Arrays = {"vectors": self.vectors, "counts": self.counts}
        return AdapterState(self.owners, rows).select(np.arange(self.size))

    def restore(self, state: AdapterState) -> None:
        # A cache saved under a larger `prototypes_per_class` is kept whole.
        slots = self._slots_for(state)
        self.vectors = np.zeros((slots, self.dimension), np.float32)
        self.owners = np.zeros(slots, np.int64)
        self.counts = np.zeros(slots, np.int64)
        self.size = len(state.owners)
        if self.size:
            self.vectors[: self.size] = state.rows["vectors"]
            self.owners[: self.size] = state.owners
            self.counts[: self.size] = state.rows["counts"]

    def _slots_for(self, state: AdapterState) -> int:
        return int(np.maximum(np.bincount(state.owners, minlength=self.classes), self.per_class).sum())

    def put(self, slot: int, vector: np.ndarray, owner: int, count: int = 1) -> None:
        """Overwrite a slot, or fill the first free one."""
        self.vectors[slot] = vector
        self.owners[slot] = owner
        self.counts[slot] = count
        self.size = max(self.size, slot + 1)

    def merge(self, slot: int, vector: np.ndarray, pseudo_label: np.ndarray) -> None:
        """Move a prototype towards a sample by their confidences and its count."""
        entropies = entropy(np.array([pseudo_label, self.pseudo_label(self.vectors[slot])]))
        sample_weight, prototype_weight = np.exp(-BETA * entropies / np.log(max(self.classes, 2)))  # Eq. 5
        prototype = self.vectors[slot].astype(float)
        merged = unit(sample_weight * vector + self.counts[slot] * prototype_weight * prototype)  # Eq. 4
        self.put(slot, merged, self.owners[slot], self.counts[slot] + 1)


def condense(state: AdapterState, per_class: int) -> AdapterState:
    """Join each class's closest prototypes, by their counts, until it has `per_class` at most.

    The joined prototype is a lesson if either was.
    """
    state = state.select(np.arange(len(state.owners)))
    lessons = state.rows.get("lessons", np.zeros(len(state.owners)))
    kept = np.ones(len(state.owners), bool)
    for owner in np.unique(state.owners):
        vectors = state.rows["vectors"]
        counts = state.rows["counts"]
        members = np.flatnonzero(state.owners == owner)
        similarity = vectors[members] @ vectors[members].T
        np.fill_diagonal(similarity, -np.inf)
        for _ in range(len(members) - per_class):
            i, j = np.unravel_index(similarity.argmax(), similarity.shape)
            pair = members[[i, j]]
            stays, goes = pair
            vectors[stays] = unit(counts[pair] @ vectors[pair])
            counts[stays] = counts[pair].sum()
            lessons[stays] = lessons[pair].max()
            kept[goes] = False
            row = np.where(kept[members], vectors[members] @ vectors[stays], -np.inf)
            similarity[i] = similarity[:, i] = row
            similarity[j] = similarity[:, j] = similarity[i, i] = -np.inf
    return state.select(kept)
