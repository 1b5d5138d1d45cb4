"""How the listed classes relate to the table of everyday things."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_matrix

from uniadapter_ros.support.numerics import softmax, unit
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.everyday import everyday

# Similarities are cosines between names, without what all names share.
_NEIGHBOUR = 0.7  # from which a thing lends its size to a name that is not in the table
_SOFTNESS = 0.1  # of the choice among several neighbours
_FITTING_HEAD = 0.5  # from which a name's last noun is taken at its word: a "food tub" is no bathtub
_NEAR_SYNONYM = 0.6  # from which a thing is no rival of a name
_BORROWED_DOUBT = 0.35  # the chance that what a name borrowed says nothing about it
_OWN_SHARE = 0.5  # of a row itself, beside all its kinds


@dataclass(frozen=True)
class Kin:
    """How K classes relate to the table's T things."""

    members: csr_matrix  # [K, T]: the chance that an object of a class is each thing
    doubts: np.ndarray  # [K]: the rest of that chance; 0 for a class in the table, 1 for one with no kin
    rivals: np.ndarray  # [T]: whether a thing is surely none of the classes
    vectors: np.ndarray  # [K, d]: each class in the table's text space; zero where that is not known


def kin_of(classes: Sequence[ClassSpec], text_vectors: np.ndarray | None = None) -> Kin:
    """The classes' kin. `text_vectors` are their [K, d] embeddings by the table's text model, if at hand."""
    table = everyday()
    own = [table.rows_of(spec) for spec in classes]
    listed = {row for rows in own for row in rows}
    members = np.zeros((len(classes), len(table)), np.float32)
    vectors = np.zeros((len(classes), table.vectors.shape[1]), np.float32)
    doubts = np.zeros(len(classes))
    related = np.zeros(len(table), bool)
    for k, spec in enumerate(classes):
        if own[k]:
            shares = dict.fromkeys(own[k], 1 / len(own[k]))
        else:
            vector = None if text_vectors is None else text_vectors[k]
            shares = _borrowed(spec, vector)
            doubts[k] = _BORROWED_DOUBT if shares else 1
        for row, share in shares.items():
            members[k] += (1 - doubts[k]) * share * family(row, listed)
            vectors[k] += share * table.vectors[row]
            related[[row, *table.ancestors[row], *table.kinds[row]]] = True
    vectors = unit(vectors) if text_vectors is None else text_vectors
    related |= (_similarities(vectors[vectors.any(1)]) >= _NEAR_SYNONYM).any(0)
    return Kin(csr_matrix(members), doubts, ~related, vectors)


def family(row: int, listed: Collection[int]) -> np.ndarray:
    """[T] shares of a thing and its kinds, less those kinds that a narrower listed row takes."""
    table = everyday()
    taken = {kind for kind in table.kinds[row] if kind in listed}
    kinds = [kind for kind in table.kinds[row] if taken.isdisjoint([kind, *table.ancestors[kind]])]
    shares = np.zeros(len(table), np.float32)
    shares[row] = _OWN_SHARE if kinds else 1
    shares[kinds] = (1 - _OWN_SHARE) / max(len(kinds), 1)
    return shares


def _borrowed(spec: ClassSpec, vector: np.ndarray | None) -> dict[int, float]:
    """The rows that stand in for a name that is not in the table, each with its share."""
    head = everyday().head_of(spec)
    if vector is None:
        return {} if head is None else {head: 1.0}
    similarities = _similarities(vector[None])[0]
    neighbours = np.flatnonzero(similarities >= _NEIGHBOUR)
    if len(neighbours):
        return dict(zip(neighbours.tolist(), softmax(similarities[neighbours] / _SOFTNESS), strict=True))
    if head is not None and similarities[head] >= _FITTING_HEAD:
        return {head: 1.0}
    return {}


def _similarities(vectors: np.ndarray) -> np.ndarray:
    """[n, T] similarities between [n, d] class embeddings and the table's things."""
    mean, things = _centred_table()
    return unit(vectors - mean) @ things.T


@cache
def _centred_table() -> tuple[np.ndarray, np.ndarray]:
    vectors = everyday().vectors
    return vectors.mean(0), unit(vectors - vectors.mean(0))
