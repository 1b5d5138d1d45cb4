"""What every adaptation method offers, and the method that does nothing."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support.numerics import dots, softmax, unit
from uniadapter_ros.support.storage import Arrays

LOGIT_SCALE = 100.0  # from cosines to logits, as in CLIP
MEMO = "memo"  # the name of rows that only spare work, and that their adapter checks before it trusts them
_NOT_FINITE = "the embedding is zero or not finite"


@dataclass
class AdapterState:
    """What an adapter has learned. No array but a memo depends on the number or order of classes."""

    owners: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # [M] class indices
    rows: Arrays = field(default_factory=dict)  # each [M, ...]

    def __post_init__(self) -> None:
        # `robust` was once saved without lessons. They are added here and not in `restore`, since rows
        # are also joined that no adapter has restored: those of unused classes, and of merged files.
        if "ages" in self.rows and "lessons" not in self.rows:
            self.rows = {**self.rows, "lessons": np.zeros(len(self.owners))}

    def select(self, chosen: np.ndarray) -> "AdapterState":
        """The same state with only these rows."""
        rows = {name: array[chosen] for name, array in self.rows.items()}
        return AdapterState(self.owners[chosen], rows)

    def joined(self, other: "AdapterState") -> "AdapterState":
        """These rows, then the other's. Its memo is left out: that holds only for it alone."""
        theirs = dict(other.rows)
        if MEMO in self.rows:
            theirs[MEMO] = np.zeros((len(other.owners), *self.rows[MEMO].shape[1:]))
        rows = {name: np.concatenate([own, theirs[name]]) for name, own in self.rows.items()}
        return AdapterState(np.concatenate([self.owners, other.owners]), rows)


class Query(NamedTuple):
    """An embedding as one adapter reads it. Whoever uses it more than once saves the products."""

    vector: np.ndarray  # [d] unit, float32
    cosines: np.ndarray  # [K]


class Adapter:
    """Scores embeddings against class embeddings. This base class is the method `none`."""

    uses_parts = False

    def __init__(self, class_embeddings: np.ndarray) -> None:
        vectors = np.asarray(class_embeddings, np.float32)
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise UniAdapterError("class embeddings must be a finite [classes, dimension] array")
        self.class_embeddings = np.ascontiguousarray(unit(vectors))
        self.classes, self.dimension = vectors.shape
        self.restore(AdapterState())

    def query(self, embedding: np.ndarray | Query) -> Query:
        """Check a [d] embedding, and compare it with the classes."""
        if isinstance(embedding, Query):
            return embedding
        vector = np.asarray(embedding, np.float32)
        if vector.shape != (self.dimension,):
            raise UniAdapterError(f"expected an embedding of {self.dimension}, not {vector.shape}")
        length = math.sqrt(vector @ vector)
        if not 0 < length < np.inf:
            raise UniAdapterError(_NOT_FINITE)
        vector = vector / np.float32(length)
        return Query(vector, self.cosines(vector))

    def step(self, embedding: np.ndarray | Query, parts: np.ndarray | None = None) -> np.ndarray:
        """Learn from one [d] embedding, and return its [K] scores. The label is their argmax."""
        return self._step(*self.query(embedding), _checked(parts))

    def score(self, embedding: np.ndarray | Query, parts: np.ndarray | None = None) -> np.ndarray:
        """The [K] scores of one [d] embedding under what was learned so far. Nothing changes."""
        return self._score(*self.query(embedding), _checked(parts))

    def teach(self, embedding: np.ndarray | Query, probabilities: np.ndarray) -> None:
        """Learn from a better opinion on a [d] embedding: [K] probabilities. Only `robust` does."""
        vector = self.query(embedding).vector
        opinion = np.asarray(probabilities, np.float64)
        if opinion.shape != (self.classes,):
            raise UniAdapterError(f"expected {self.classes} probabilities, not {opinion.shape}")
        if not (opinion >= 0).all() or not 0 < opinion.sum() < np.inf:
            raise UniAdapterError("the probabilities are negative, all zero or not finite")
        self._teach(vector, opinion / opinion.sum())

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        """The [K] scores of a unit float32 vector with no adaptation (Eq. 2)."""
        return dots(self.class_embeddings, vector).astype(np.float64)

    def pseudo_label(self, vector: np.ndarray) -> np.ndarray:
        """The [K] probabilities that the published methods learn from (Eq. 1)."""
        return softmax(LOGIT_SCALE * self.cosines(vector))

    def probabilities(self, scores: np.ndarray, cosines: np.ndarray, temperature: float) -> np.ndarray:
        """[K] probabilities in the order of `scores`.

        The published methods' scores rank classes but have no meaningful scale, so the encoder's
        calibrated probabilities are handed out by rank.
        """
        result = np.empty(self.classes)
        result[np.argsort(-scores, kind="stable")] = np.sort(softmax(cosines / temperature))[::-1]
        return result

    @property
    def fill(self) -> tuple[int, int]:
        """How many prototypes are held, and how many could be."""
        return 0, 0

    def state(self) -> AdapterState:
        """A copy of all that was learned."""
        return AdapterState()

    def restore(self, state: AdapterState) -> None:
        """Forget everything and continue from `state`."""

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        self._learn(vector, cosines)
        return self._score(vector, cosines, parts)

    def _learn(self, vector: np.ndarray, cosines: np.ndarray) -> None:
        """Take a unit sample in."""

    def _teach(self, vector: np.ndarray, probabilities: np.ndarray) -> None:
        """Take in a better opinion on a unit sample."""

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        return cosines


def _checked(parts: np.ndarray | None) -> np.ndarray | None:
    if parts is not None and not np.isfinite(parts).all():
        raise UniAdapterError(_NOT_FINITE)
    return parts
