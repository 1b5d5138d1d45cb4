"""Graph smoothing of pseudo-labels (Eq. 6-10), kept up to date one prototype at a time.

With Y = D^-1/2 Z, Eq. 9 reads (1 + lambda) Y - lambda D^-1 A Y = D^-1/2 Z0, and each row of Y has
the argmax of that row of Z. Y and A Y are stored, so a changed prototype costs a rank-one update.

One Jacobi step from Y gives an estimate E without touching A. D^-1 A averages rows, so in each
class's column the exact solution lies between E + lambda min(E - Y) and E + lambda max(E - Y).
Only columns in which those bounds leave some row's argmax open are iterated further. The labels
are therefore the exact solution's, whatever the history of updates.
"""

import numpy as np

from uniadapter_ros.adapters.base import Adapter
from uniadapter_ros.support.numerics import dots, kernel

GAMMA = 0.5  # the cosine from which two prototypes share an edge (Eq. 6)
LAMBDA = 0.3  # the weight of smoothness, against that of the pseudo-labels (Eq. 9)
_OVER_RELAXATION = 1 + 0.75 * LAMBDA
_TIE = 1e-11  # bounds this tight that still overlap are a tie


class LabelGraph:
    """The thresholded similarity graph of the prototypes, and their smoothed labels."""

    def __init__(self, slots: int, vectors: np.ndarray, text: Adapter) -> None:
        """Starts with the [M, d] prototypes `vectors`, to which `text` gives pseudo-labels."""
        self._text = text
        self._affinity = np.zeros((slots, slots), np.float32)
        self._degree = np.zeros(slots)
        # [K, slots] each: Z0, Y and A Y. A class's column is contiguous.
        self._start, self._solution, self._product = np.zeros((3, text.classes, slots))
        for slot in range(len(vectors)):
            self.update(vectors[: slot + 1], slot, vectors[slot])

    def update(self, vectors: np.ndarray, slot: int, before: np.ndarray) -> None:
        """One of the [M, d] prototypes is new, or has changed from `before`."""
        self._start[:, slot] = self._text.pseudo_label(vectors[slot])
        size = len(vectors)
        similarities = dots(vectors, vectors[slot])
        old = self._affinity[slot, :size].astype(np.float64)
        new = (similarities * (similarities >= GAMMA)).astype(np.float64)  # Eq. 6
        self._affinity[slot, :size] = self._affinity[:size, slot] = new
        self._degree[:size] += new - old
        self._degree[slot] = new.sum()
        _replace_node(self._start, self._solution, self._product, slot, self._degree[slot], old, new)

    def labels(self, size: int) -> np.ndarray:
        """The [size] smoothed labels (Eq. 10)."""
        own = 1 / (1 + LAMBDA) / np.sqrt(self._degree[:size])
        spread = LAMBDA / (1 + LAMBDA) / self._degree[:size]
        estimate = np.empty((self._text.classes, size))
        low, high = np.zeros((2, self._text.classes))
        labels = np.zeros(size, np.int64)
        rows = np.arange(size)  # those whose label is still open
        columns = np.arange(self._text.classes)  # those whose estimate is out of date
        change = np.empty(size, np.float32)
        while len(rows):
            _estimate(self._start, self._solution, self._product, own, spread, columns, estimate, low, high)
            stale = np.zeros(self._text.classes, bool)
            rows = rows[: _settle(estimate, low, high, rows, labels, stale)]
            (columns,) = stale.nonzero()
            _relax(self._affinity, self._solution, self._product, estimate, columns, change)
        return labels


@kernel
def _replace_node(
    start: np.ndarray,
    solution: np.ndarray,
    product: np.ndarray,
    slot: int,
    degree: float,
    old: np.ndarray,
    new: np.ndarray,
) -> None:
    """One prototype's [M] affinities have changed from `old` to `new`."""
    for k in range(len(solution)):
        before = solution[k, slot]
        solution[k, slot] = others = 0.0
        for i in range(len(new)):
            others += new[i] * solution[k, i]
        # This row's own equation, solved with the other rows held still.
        after = start[k, slot] / np.sqrt(degree) + LAMBDA * others / degree
        after /= 1 + LAMBDA - LAMBDA * new[slot] / degree
        for i in range(len(new)):
            product[k, i] += new[i] * after - old[i] * before
        solution[k, slot] = after
        product[k, slot] = others + new[slot] * after


@kernel
def _estimate(
    start: np.ndarray,
    solution: np.ndarray,
    product: np.ndarray,
    own: np.ndarray,
    spread: np.ndarray,
    columns: np.ndarray,
    estimate: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Fill these columns of E, and the bounds on their error."""
    for k in columns:
        for i in range(len(own)):
            estimate[k, i] = own[i] * start[k, i] + spread[i] * product[k, i]
        least = np.inf
        most = -np.inf
        for i in range(len(own)):
            gap = estimate[k, i] - solution[k, i]
            least = gap if gap < least else least
            most = gap if gap > most else most
        low[k] = LAMBDA * least
        high[k] = LAMBDA * most


@kernel
def _relax(
    affinity: np.ndarray,
    solution: np.ndarray,
    product: np.ndarray,
    estimate: np.ndarray,
    columns: np.ndarray,
    change: np.ndarray,
) -> None:
    """Move these columns of Y towards E."""
    for k in columns:
        # Over-relaxed: the graph's eigenvalues lie mostly in [0, 1], the largest matter most.
        for i in range(len(change)):
            change[i] = _OVER_RELAXATION * (estimate[k, i] - solution[k, i])
            solution[k, i] += change[i]
        for i in range(len(change)):
            total = np.float32(0)
            for j in range(len(change)):
                total += affinity[i, j] * change[j]
            product[k, i] += total


@kernel
def _settle(
    estimate: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    stale: np.ndarray,
) -> int:
    """Label `rows`, and mark the columns that need work. Open rows go to the front; returns how many."""
    left = 0
    for i in rows:
        best = 0  # the class with the highest ceiling
        floor = -np.inf  # of that class
        first = second = -np.inf  # the two highest ceilings
        for k in range(len(estimate)):
            ceiling = estimate[k, i] + high[k]
            if ceiling > second:
                if ceiling > first:
                    best = k
                    floor = estimate[k, i] + low[k]
                    second = first
                    first = ceiling
                else:
                    second = ceiling
        labels[i] = best
        if second < floor:
            continue
        is_open = False
        for k in range(len(estimate)):
            if k != best and estimate[k, i] + high[k] >= floor:
                looser = k if high[k] - low[k] > high[best] - low[best] else best
                if high[looser] - low[looser] > _TIE:
                    stale[looser] = True
                    is_open = True
        if is_open:
            rows[left] = i
            left += 1
    return left
