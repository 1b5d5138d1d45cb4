"""Where a sample lies among `robust`'s M prototypes. No class is involved."""

import math
from typing import NamedTuple

import numpy as np

from uniadapter_ros.support.numerics import kernel

MEMORY = 700.0  # distinct samples over which a prototype's influence fades
NEIGHBOURS = 16  # prototypes that a sample is compared with in detail
REPEAT = 0.03  # a sample of less novelty is another view of a known object
_LEAST_VARIANCE = 0.1  # for novelty, since a cache of one object has no variety
_AGE_PENALTY = 0.05  # the cosine that a neighbour loses over MEMORY
_RIDGE = 0.02  # of the mean squared distance in a neighbourhood
_LEAST_FADING = -30.0  # its logarithm
TINY = 1e-4  # a squared distance that is as good as none


class Placement(NamedTuple):
    """A sample against the prototypes."""

    fading: np.ndarray  # [M] how much of its influence each prototype has left
    distances: np.ndarray  # [M] squared
    cosines: np.ndarray  # [M] about the prototypes' mean
    variance: float  # of the prototypes
    offset: float  # squared distance from their mean
    nearest: int  # slot
    novelty: float  # squared distance to it, over that between two typical prototypes


class Strangeness(NamedTuple):
    """Logarithms of how much further a sample is from its neighbours than they are from each other."""

    nearest: float
    mean: float
    residual: float  # what is left when each is written as a mixture of the others


def place(vectors: np.ndarray, ages: np.ndarray, sample: np.ndarray) -> Placement:
    """Compare a unit [d] sample with unit [M, d] prototypes."""
    fading = fade(ages, MEMORY)
    mean = np.zeros(len(sample), np.float32)
    distances = np.empty(len(vectors))
    cosines = np.empty(len(vectors))
    variance, offset = _compare(vectors, fading / fading.sum(), sample, mean, distances, cosines)
    nearest = int(distances.argmin())
    novelty = float(distances[nearest]) / (2 * max(variance, _LEAST_VARIANCE))
    return Placement(fading, distances, cosines, variance, offset, nearest, novelty)


@kernel
def _compare(
    vectors: np.ndarray,
    weights: np.ndarray,
    sample: np.ndarray,
    mean: np.ndarray,
    distances: np.ndarray,
    cosines: np.ndarray,
) -> tuple[float, float]:
    """Fill the last three. Returns the prototypes' variance and the sample's offset."""
    for i in range(len(vectors)):
        weight = np.float32(weights[i])
        for j in range(len(mean)):
            mean[j] += weight * vectors[i, j]
    offset = 0.0
    for j in range(len(mean)):
        from_mean = sample[j] - mean[j]
        offset += from_mean * from_mean
    variance = 0.0
    for i in range(len(vectors)):
        apart = radius = np.float32(0)
        for j in range(len(mean)):
            from_sample = vectors[i, j] - sample[j]
            from_mean = vectors[i, j] - mean[j]
            apart += from_sample * from_sample
            radius += from_mean * from_mean
        distances[i] = apart
        cosines[i] = (radius + offset - apart) / (2 * np.sqrt(radius * offset) + TINY)
        variance += radius * weights[i]
    return variance, offset


def fade(ages: np.ndarray, memory: float) -> np.ndarray:
    """[M] weights, of which the youngest prototype's is 1."""
    return np.exp(np.maximum((ages[ages.argmin()] - ages) / memory, _LEAST_FADING))


def neighbours(placement: Placement) -> np.ndarray:
    """The slots of the nearest prototypes. The object's own earlier views are no independent witness."""
    ranks = placement.cosines + _AGE_PENALTY * np.log(placement.fading)
    size = len(ranks)
    if placement.novelty < REPEAT and size > 1:
        ranks[placement.nearest] = -np.inf
        size -= 1
    return largest(ranks, min(size, NEIGHBOURS))


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of that many float64 values, the largest first."""
    best = np.zeros(count, np.int64)
    _rank(values, best)
    return best


@kernel
def _rank(values: np.ndarray, best: np.ndarray) -> None:
    held = 0
    for i in range(len(values)):
        if held < len(best):
            held += 1
        elif values[i] <= values[best[-1]]:
            continue
        rank = held - 1
        while rank > 0 and values[i] > values[best[rank - 1]]:
            best[rank] = best[rank - 1]
            rank -= 1
        best[rank] = i


def strangeness(vectors: np.ndarray, near: np.ndarray, distances: np.ndarray) -> Strangeness:
    """Whether a sample, at these [M] squared distances, could be one of its `near` prototypes."""
    size = len(near)
    if size < 2:
        return Strangeness(0.0, 0.0, 0.0)
    apart = np.zeros((size + 1, size + 1))  # the sample comes last
    apart[size, :size] = apart[:size, size] = distances[near]
    _measure_pairs(vectors, near, apart)
    residuals = _residuals(apart)
    mean = apart[:size].sum(0) / (size - 1)
    mean[size] *= (size - 1) / size  # it has one more neighbour than they have
    apart.flat[:: size + 2] = np.inf
    logarithms = np.log([apart[:size].min(0) + TINY, mean + TINY, residuals]).tolist()
    return Strangeness(*(own - math.fsum(others) / size for *others, own in logarithms))


@kernel
def _measure_pairs(vectors: np.ndarray, slots: np.ndarray, apart: np.ndarray) -> None:
    for a in range(len(slots)):
        for b in range(a):
            first, second = slots[a], slots[b]
            total = np.float32(0)
            for j in range(vectors.shape[1]):
                difference = vectors[first, j] - vectors[second, j]
                total += difference * difference
            apart[a, b] = apart[b, a] = total


def _residuals(apart: np.ndarray) -> np.ndarray:
    """Each point's squared distance from the span of the others, from [n, n] squared distances.

    It is the reciprocal of the diagonal of their inverse Gram matrix.
    """
    size = len(apart)
    scale = float(apart.sum()) / size**2 + TINY
    gram = size * scale - apart / 2
    gram.flat[:: size + 1] += _RIDGE * scale
    _invert(gram)
    return 1 / np.maximum(gram.diagonal(), TINY)


@kernel
def _invert(matrix: np.ndarray) -> None:
    """In place, by sweeping. At this size a call of LAPACK costs more than the work."""
    for pivot in range(len(matrix)):
        factor = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for b in range(len(matrix)):
            matrix[pivot, b] *= factor
        for a in range(len(matrix)):
            if a != pivot:
                factor = matrix[a, pivot]
                matrix[a, pivot] = 0.0
                for b in range(len(matrix)):
                    matrix[a, b] -= factor * matrix[pivot, b]
