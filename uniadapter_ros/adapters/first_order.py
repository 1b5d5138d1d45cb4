"""Graph smoothing for caches whose graph is too large to store.

Eq. 9 is taken to first order, Z = Z0 + lambda D^-1 A Z0, which is exact where the graph is made of
cliques. Every edge counts, but none is kept: each prototype holds only its degree, and its
neighbours' summed votes for its own eight likeliest classes.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from scipy.sparse import csr_matrix

from uniadapter_ros.adapters.smoothing import GAMMA, LAMBDA, PseudoLabel
from uniadapter_ros.support.numerics import kernel

CANDIDATES = 8
_BLOCK = 256  # rows of the graph at a time
_THREADS = min(os.cpu_count() or 1, 4)  # the pass is bound by memory, which one core cannot saturate


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS)


class FirstOrderGraph:
    """Offers what `LabelGraph` does, in memory linear in the number of prototypes."""

    def __init__(self, slots: int, classes: int, vectors: np.ndarray, pseudo_label: PseudoLabel) -> None:
        self._classes, self._pseudo_label, size = classes, pseudo_label, len(vectors)
        self._candidates = np.zeros((slots, min(CANDIDATES, classes)), np.int64)
        self._start, self._votes = np.zeros((2, *self._candidates.shape))
        self._degree = np.zeros(slots)
        for slot, vector in enumerate(vectors):
            self._label(slot, vector)
        rows = np.arange(size).repeat(self._candidates.shape[1])
        start = csr_matrix(
            (self._start[:size].ravel(), (self._candidates[:size].ravel(), rows)), (classes, size), np.float32
        )
        for first in range(0, size, _BLOCK):
            block = slice(first, min(first + _BLOCK, size))
            affinity = vectors @ vectors[block].T
            affinity *= affinity >= GAMMA
            self._degree[block] = affinity.sum(0, np.float64)
            self._votes[block] = np.take_along_axis((start @ affinity).T, self._candidates[block], 1)

    def update(self, vectors: np.ndarray, slot: int, before: np.ndarray) -> None:
        old, new = np.zeros((2, self._classes))
        old[self._candidates[slot]] = self._start[slot]
        self._label(slot, vectors[slot])
        new[self._candidates[slot]] = self._start[slot]
        after, rows = vectors[slot].copy(), np.linspace(0, len(vectors), _THREADS + 1).astype(int)

        def move(part: slice) -> tuple[float, np.ndarray]:
            own = self._candidates[part], self._start[part], self._votes[part], self._degree[part]
            return _move(vectors[part], before, after, old, new, *own)

        totals, votes = zip(*_pool().map(move, map(slice, rows, rows[1:])), strict=True)
        self._degree[slot], self._votes[slot] = sum(totals), np.sum(votes, 0)[self._candidates[slot]]

    def labels(self, size: int) -> np.ndarray:
        return _labels(self._candidates[:size], self._start, self._votes, self._degree)

    def _label(self, slot: int, vector: np.ndarray) -> None:
        chances, count = self._pseudo_label(vector), self._candidates.shape[1]
        self._candidates[slot] = np.argpartition(chances, -count)[-count:]
        self._start[slot] = chances[self._candidates[slot]]


@kernel
def _move(
    vectors: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    candidates: np.ndarray,
    start: np.ndarray,
    votes: np.ndarray,
    degree: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Update these rows for a moved prototype. Returns their part of its degree and its [K] votes."""
    own, total = np.zeros(len(old)), np.float64(0)
    for i in range(len(vectors)):
        was, now, row = np.float32(0), np.float32(0), vectors[i]
        for j in range(len(after)):  # both products in one pass over memory
            was += row[j] * before[j]
            now += row[j] * after[j]
        was, now = was * (was >= GAMMA), now * (now >= GAMMA)
        if was or now:
            degree[i] += np.float64(now) - was
            total += np.float64(now)
            for c in range(candidates.shape[1]):
                votes[i, c] += now * new[candidates[i, c]] - was * old[candidates[i, c]]
                own[candidates[i, c]] += now * start[i, c]
    return float(total), own


@kernel
def _labels(candidates: np.ndarray, start: np.ndarray, votes: np.ndarray, degree: np.ndarray) -> np.ndarray:
    labels = np.empty(len(candidates), np.int64)
    for i in range(len(candidates)):
        best, weight = -np.inf, LAMBDA / degree[i]
        for c in range(candidates.shape[1]):
            if start[i, c] + weight * votes[i, c] > best:
                best, labels[i] = start[i, c] + weight * votes[i, c], candidates[i, c]
    return labels
