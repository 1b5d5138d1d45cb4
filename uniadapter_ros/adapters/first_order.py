"""Graph smoothing for caches whose graph is too large to store.

Eq. 9 is taken to first order, Z = Z0 + lambda D^-1 A Z0, which is exact where the graph is made of
cliques. Every edge counts, but none is kept, and few are ever looked at:

- A prototype holds its neighbours' summed votes, A Z0, for its own eight likeliest classes. Only
  prototypes that share such a class vote for each other.
- Its degree, D, takes all prototypes, but only says how much the votes weigh. So it is counted only
  until no greater degree could change the label.
"""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, Adapter
from uniadapter_ros.adapters.smoothing import GAMMA, LAMBDA
from uniadapter_ros.support.numerics import kernel

CANDIDATES = 8  # classes for which a prototype holds votes
_BLOCK = 512  # prototypes at a time
_SEAL_BYTES = 6  # a float64 holds them exactly
_GROUP = 128  # the most classes that are tallied in one pass
_OVERLAP = 2  # voters that one class adds to a pass also serve later ones, so it may cost this much more
_THREADS = min(os.cpu_count() or 1, 4)  # a step is bound by memory, which one core cannot saturate


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS)


class FirstOrderGraph:
    """Offers what `LabelGraph` does, in memory linear in the number of prototypes."""

    def __init__(
        self, slots: int, vectors: np.ndarray, text: Adapter, memo: np.ndarray | None = None
    ) -> None:
        """Starts with the [M, d] prototypes `vectors`, to which `text` gives pseudo-labels.

        A `memo` spares the tally, if it was taken of just these prototypes and classes.
        """
        self._text = text
        self._vectors = vectors
        self._candidates = np.zeros((slots, min(CANDIDATES, text.classes)), np.int64)
        self._start = np.zeros(self._candidates.shape)  # Z0
        self._votes = np.zeros(self._candidates.shape)
        self._counted = np.zeros(slots, np.int64)  # a degree takes in the slots below this one
        self._degree = np.zeros(slots)
        self._labels = np.zeros(slots, np.int64)
        self._stale = np.ones(slots, bool)
        if memo is not None and self._recall(memo):
            return
        for block in _blocks(len(vectors)):
            self._choose_candidates(block, vectors[block] @ text.class_embeddings.T)
        for group in _groups(self._candidates[: len(vectors)], text.classes):
            self._tally(group)

    def update(self, vectors: np.ndarray, slot: int, before: np.ndarray) -> None:
        """One of the [M, d] prototypes is new, or has changed from `before`."""
        self._vectors = vectors
        old = self._pseudo_label(slot)
        self._choose_candidates(slice(slot, slot + 1), self._text.cosines(vectors[slot])[None])
        new = self._pseudo_label(slot)
        rows = self._candidates, self._start, self._votes, self._counted, self._degree, self._stale
        bounds = np.linspace(0, len(vectors), _THREADS + 1).astype(int).tolist()

        def move(first: int, end: int) -> np.ndarray:
            own = np.zeros(self._text.classes)
            _move(vectors, first, end, slot, before, old, new, own, *rows)
            return own

        self._votes[slot] = np.sum(list(_pool().map(move, bounds, bounds[1:])), 0)[self._candidates[slot]]
        self._counted[slot] = self._degree[slot] = 0
        self._stale[slot] = True
        if slot == len(vectors) - 1:  # a degree that was whole may lack the newcomer
            self._stale |= self._counted == slot

    def labels(self, size: int) -> np.ndarray:
        """The [size] smoothed labels (Eq. 10)."""
        undecided = self._decide(np.flatnonzero(self._stale[:size]), size)
        for block in _blocks(size):
            if not len(undecided):
                break
            due = undecided[self._counted[undecided] == block.start]
            for part in _blocks(len(due)):
                rows = due[part]
                affinity = _affinity(self._vectors[rows], self._vectors[block])
                self._degree[rows] += affinity.sum(1, np.float64)
            self._counted[due] += _BLOCK
            undecided = self._decide(undecided, size)
        self._stale[:size] = False
        return self._labels[:size].copy()

    def memo(self) -> np.ndarray:
        """[M, n]: all that was tallied and counted, and last a seal."""
        body = np.hstack(self._tallies())
        return np.column_stack([body, np.full(len(body), self._seal(body))])

    def _recall(self, memo: np.ndarray) -> bool:
        """Go on from a memo. Returns whether it fitted."""
        tallies = self._tallies()
        ends = np.cumsum([tally.shape[1] for tally in tallies])
        if memo.shape != (len(self._vectors), ends[-1] + 1):
            return False
        body = np.ascontiguousarray(memo[:, :-1])
        parts = np.split(body, ends[:-1], 1)
        are_classes = (parts[0] >= 0) & (parts[0] < self._text.classes)
        if (memo[:, -1] != self._seal(body)).any() or not are_classes.all():
            return False
        for tally, part in zip(tallies, parts, strict=True):
            tally[:] = part
        return True

    def _tallies(self) -> list[np.ndarray]:
        """Views of the filled slots, each [M, n]."""
        arrays = self._candidates, self._start, self._votes, self._counted[:, None], self._degree[:, None]
        return [array[: len(self._vectors)] for array in arrays]

    def _seal(self, body: np.ndarray) -> int:
        """A digest of a memo, the prototypes in their order, and the classes."""
        digest = hashlib.sha256(body.tobytes())
        digest.update(self._vectors.view(np.uint32).sum(1, np.uint32).tobytes())  # far quicker than hashing
        digest.update(self._text.class_embeddings.tobytes())
        return int.from_bytes(digest.digest()[:_SEAL_BYTES], "little")

    def _decide(self, rows: np.ndarray, size: int) -> np.ndarray:
        """Label these rows. Returns those whose label a greater degree might yet change."""
        overruled = np.empty(len(rows), bool)
        _label(rows, self._candidates, self._start, self._votes, self._degree, self._labels, overruled)
        # A class that wins with votes at their weightiest, and with none, wins at any weight between.
        rows = rows[overruled]
        return rows[self._counted[rows] < size]

    def _pseudo_label(self, slot: int) -> np.ndarray:
        """A slot's [K] probabilities, zero but for its candidates."""
        chances = np.zeros(self._text.classes)
        chances[self._candidates[slot]] = self._start[slot]
        return chances

    def _choose_candidates(self, slots: slice, cosines: np.ndarray) -> None:
        """Choose these slots' likeliest classes, from their [n, K] cosines (Eq. 1)."""
        count = self._candidates.shape[1]
        logits = (cosines - cosines.max(1, keepdims=True)).astype(np.float32, copy=False)
        logits *= LOGIT_SCALE
        candidates = np.argpartition(logits, -count)[:, -count:]
        weights = np.exp(np.take_along_axis(logits, candidates, 1), dtype=np.float64)
        self._candidates[slots] = candidates
        self._start[slots] = weights / np.exp(logits, out=logits).sum(1, keepdims=True)

    def _tally(self, entries: list[np.ndarray]) -> None:
        """Find the votes for some classes, each given by its flat indices into the candidates."""
        slots, ranks = np.divmod(np.concatenate(entries), self._candidates.shape[1])
        columns = np.arange(len(entries)).repeat([len(own) for own in entries])
        voters, rows = np.unique(slots, return_inverse=True)
        shares = np.zeros((len(voters), len(entries)), np.float32)
        shares[rows, columns] = self._start[slots, ranks]
        votes = np.zeros(shares.shape)
        for block in _blocks(len(voters)):
            vectors = self._vectors[voters[block]]
            votes[block] += _affinity(vectors, vectors) @ shares[block]
            for earlier in _blocks(block.start):
                affinity = _affinity(vectors, self._vectors[voters[earlier]])
                votes[block] += affinity @ shares[earlier]
                votes[earlier] += affinity.T @ shares[block]
        self._votes[slots, ranks] = votes[rows, columns]


def _groups(candidates: np.ndarray, classes: int) -> Iterator[list[np.ndarray]]:
    """Classes to tally in one pass, each as its flat indices into the [M, 8] candidates.

    A pass costs the square of its voters, so a class takes along those that add few to them.
    """
    counts = np.bincount(candidates.ravel(), minlength=classes)
    entries = np.split(candidates.ravel().argsort(kind="stable"), counts.cumsum()[:-1])
    waiting = np.flatnonzero(counts)
    while len(waiting):
        group: list[np.ndarray] = []
        included = np.zeros(len(candidates), bool)
        lacking = counts.copy()  # how many of each class's voters are not included
        costs = 1 / counts[waiting]  # the commonest class begins
        while len(waiting) and len(group) < _GROUP and costs.min() <= _OVERLAP:
            group.append(entries[waiting[costs.argmin()]])
            waiting = np.delete(waiting, costs.argmin())
            voters = group[-1] // candidates.shape[1]
            lacking -= np.bincount(candidates[voters[~included[voters]]].ravel(), minlength=classes)
            included[voters] = True
            size = np.count_nonzero(included)
            costs = ((size + lacking[waiting]) ** 2 - size**2) / counts[waiting] ** 2
        yield group


def _blocks(size: int) -> Iterator[slice]:
    return (slice(first, min(first + _BLOCK, size)) for first in range(0, size, _BLOCK))


def _affinity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The [n, m] weights of the edges between [n, d] and [m, d] prototypes (Eq. 6)."""
    affinity = first @ second.T
    affinity *= affinity >= GAMMA
    return affinity


@kernel
def _move(
    vectors: np.ndarray,
    first: int,
    end: int,
    slot: int,
    before: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    own: np.ndarray,
    candidates: np.ndarray,
    start: np.ndarray,
    votes: np.ndarray,
    counted: np.ndarray,
    degree: np.ndarray,
    stale: np.ndarray,
) -> None:
    """Update those of these rows that a moved prototype concerns. Adds their [K] votes for it to `own`."""
    for i in range(first, end):
        shared = 0.0
        for c in range(candidates.shape[1]):
            k = np.uintp(candidates[i, c])
            shared += old[k] + new[k]
        if shared == 0 and counted[i] <= slot:
            continue
        was = now = np.float32(0)
        for j in range(len(before)):  # both products in one pass over memory
            was += vectors[i, j] * before[j]
            now += vectors[i, j] * vectors[slot, j]
        was *= was >= GAMMA
        now *= now >= GAMMA
        if was or now:
            stale[i] = True
            if slot < counted[i]:
                degree[i] += np.float64(now) - was
            for c in range(candidates.shape[1]):
                k = np.uintp(candidates[i, c])
                votes[i, c] += now * new[k] - was * old[k]
                own[k] += now * start[i, c]


@kernel
def _label(
    rows: np.ndarray,
    candidates: np.ndarray,
    start: np.ndarray,
    votes: np.ndarray,
    degree: np.ndarray,
    labels: np.ndarray,
    overruled: np.ndarray,
) -> None:
    """Label `rows` at their least possible degree, and note for each whether the votes changed its label."""
    for n in range(len(rows)):
        i = rows[n]
        voters = 0.0  # no neighbour casts more than one vote
        for c in range(candidates.shape[1]):
            voters += votes[i, c]
        weight = LAMBDA / max(degree[i], voters)
        best = unsmoothed = 0
        top = unsmoothed_top = -np.inf
        for c in range(candidates.shape[1]):
            smoothed = start[i, c] + weight * votes[i, c]
            if smoothed > top:
                best = c
                top = smoothed
            if start[i, c] > unsmoothed_top:
                unsmoothed = c
                unsmoothed_top = start[i, c]
        labels[i] = candidates[i, best]
        overruled[n] = best != unsmoothed
