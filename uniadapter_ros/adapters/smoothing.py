"""Graph smoothing of pseudo-labels (Eq. 6-10), kept up to date one prototype at a time.

With Y = D^-1/2 Z, Eq. 9 reads (1 + lambda) Y - lambda D^-1 A Y = D^-1/2 Z0, and each row of Y has
the argmax of that row of Z. Y and A Y are stored, so a changed prototype costs a rank-one update.

One Jacobi step from Y gives an estimate E without touching A. D^-1 A averages rows, so in each
class's column the exact solution lies between E + lambda min(E - Y) and E + lambda max(E - Y).
Only columns in which those bounds leave some row's argmax open are iterated further. The labels
are therefore the exact solution's, whatever the history of updates.
"""

from collections.abc import Callable

import numpy as np

from uniadapter_ros.support.numerics import dots, kernel

PseudoLabel = Callable[[np.ndarray], np.ndarray]

GAMMA = 0.5
LAMBDA = 0.3
_TIE = 1e-11  # bounds this tight that still overlap are a tie


class LabelGraph:
    """The thresholded similarity graph of the prototypes, and their smoothed labels."""

    def __init__(self, slots: int, classes: int, vectors: np.ndarray, pseudo_label: PseudoLabel) -> None:
        """Starts with the [M, d] prototypes `vectors`."""
        self._pseudo_label = pseudo_label
        self._affinity = np.zeros((slots, slots), np.float32)
        self._degree = np.zeros(slots)
        # [K, slots] each: Z0, Y and A Y. A class's column is contiguous.
        self._start, self._solution, self._product = np.zeros((3, classes, slots))
        for slot in range(len(vectors)):
            self.update(vectors[: slot + 1], slot, vectors[slot])

    def update(self, vectors: np.ndarray, slot: int, before: np.ndarray) -> None:
        """One of the [M, d] prototypes is new, or has changed from `before`."""
        self._start[:, slot] = self._pseudo_label(vectors[slot])
        arrays = self._affinity, self._degree, self._start, self._solution, self._product
        _replace_node(*arrays, slot, dots(vectors, vectors[slot]))  # Eq. 6

    def labels(self, size: int) -> np.ndarray:
        """The [size] smoothed labels (Eq. 10)."""
        return _solve(self._affinity, self._degree, self._start, self._solution, self._product, size)


@kernel
def _replace_node(
    affinity: np.ndarray,
    degree: np.ndarray,
    start: np.ndarray,
    solution: np.ndarray,
    product: np.ndarray,
    slot: int,
    similarities: np.ndarray,
) -> None:
    size = len(similarities)
    old = affinity[slot, :size].astype(np.float64)
    new = np.where(similarities >= GAMMA, similarities, np.float32(0)).astype(np.float64)
    for i in range(size):
        affinity[slot, i] = affinity[i, slot] = new[i]
        degree[i] += new[i] - old[i]
    degree[slot] = total = new.sum()
    for k in range(len(solution)):
        column, sums = solution[k], product[k]
        before = column[slot]
        column[slot] = others = 0.0
        for i in range(size):
            others += new[i] * column[i]
        # This row's own equation, solved with the other rows held still.
        after = start[k, slot] / np.sqrt(total) + LAMBDA * others / total
        after /= 1 + LAMBDA - LAMBDA * new[slot] / total
        for i in range(size):
            sums[i] += new[i] * after - old[i] * before
        column[slot], sums[slot] = after, others + new[slot] * after


@kernel
def _solve(
    affinity: np.ndarray,
    degree: np.ndarray,
    start: np.ndarray,
    solution: np.ndarray,
    product: np.ndarray,
    size: int,
) -> np.ndarray:
    classes = len(solution)
    own, spread = 1 / np.sqrt(degree[:size]) / (1 + LAMBDA), LAMBDA / (1 + LAMBDA) / degree[:size]
    estimate = np.empty((classes, size))
    low, high = np.zeros(classes), np.zeros(classes)
    labels = np.zeros(size, np.int64)
    rows = np.arange(size)  # those whose label is still open
    stale = np.ones(classes, np.bool_)
    change = np.empty(size, np.float32)
    while len(rows):
        for k in np.flatnonzero(stale):
            least, most = np.inf, -np.inf
            for i in range(size):
                estimate[k, i] = own[i] * start[k, i] + spread[i] * product[k, i]
            for i in range(size):
                gap = estimate[k, i] - solution[k, i]
                least, most = min(least, gap), max(most, gap)
            low[k], high[k] = LAMBDA * least, LAMBDA * most
        stale[:] = False
        rows = _settle(estimate, low, high, rows, labels, stale)
        for k in np.flatnonzero(stale):
            # Over-relaxed: the graph's eigenvalues lie mostly in [0, 1], the largest matter most.
            for i in range(size):
                change[i] = (1 + 0.75 * LAMBDA) * (estimate[k, i] - solution[k, i])
                solution[k, i] += change[i]
            for i in range(size):
                total, row = np.float32(0), affinity[i]
                for j in range(size):
                    total += row[j] * change[j]
                product[k, i] += total
    return labels


@kernel
def _settle(
    estimate: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    stale: np.ndarray,
) -> np.ndarray:
    """Label `rows`, and return those left open, having marked the columns that need work."""
    still_open = np.zeros(len(rows), np.bool_)
    for n, i in enumerate(rows):
        best, floor, first, second = 0, -np.inf, -np.inf, -np.inf
        for k in range(len(estimate)):
            ceiling = estimate[k, i] + high[k]
            if ceiling > second:
                if ceiling > first:
                    best, floor, first, second = k, estimate[k, i] + low[k], ceiling, first
                else:
                    second = ceiling
        labels[i] = best
        if second < floor:
            continue
        for k in range(len(estimate)):
            if k != best and estimate[k, i] + high[k] >= floor:
                looser = k if high[k] - low[k] > high[best] - low[best] else best
                if high[looser] - low[looser] > _TIE:
                    stale[looser] = still_open[n] = True
    return rows[still_open]
