"""The per-class queues of confident samples that T3A, TDA and Point-Cache keep."""

import numpy as np

from uniadapter_ros.adapters.base import AdapterState


class EntropyQueues:
    """For each class, the `length` samples of lowest entropy so far."""

    def __init__(self, classes: int, length: int, dimension: int) -> None:
        self.vectors = np.zeros((classes, length, dimension), np.float32)
        self.entropies = np.full((classes, length), np.inf)

    @property
    def used(self) -> np.ndarray:
        """[K, length]: whether each place holds a sample."""
        return np.isfinite(self.entropies)

    def offer(self, owner: int, vector: np.ndarray, entropy: float) -> int | None:
        """Admit a sample if there is room or a less confident one, and return its place."""
        place = int(self.entropies[owner].argmax())
        if entropy >= self.entropies[owner, place]:
            return None
        self.vectors[owner, place] = vector
        self.entropies[owner, place] = entropy
        return place

    def state(self) -> AdapterState:
        rows = {"vectors": self.vectors[self.used], "entropies": self.entropies[self.used]}
        return AdapterState(self.used.nonzero()[0], rows)
