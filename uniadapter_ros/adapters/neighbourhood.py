"""Where a sample lies among `robust`'s M prototypes. No class is involved."""

from typing import NamedTuple

import numpy as np

from uniadapter_ros.support.numerics import kernel

MEMORY = 700.0  # distinct samples over which a prototype's influence fades
NEIGHBOURS = 16
REPEAT = 0.03  # a sample of less novelty is another view of a known object
_LEAST_VARIANCE = 0.1  # for novelty, since a cache of one object has no variety
_AGE_PENALTY = 0.05  # the cosine that a neighbour loses over MEMORY
_RIDGE = 0.02  # of the mean squared distance in a neighbourhood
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


@kernel
def place(vectors: np.ndarray, ages: np.ndarray, sample: np.ndarray) -> Placement:
    """Compare a unit [d] sample with unit [M, d] prototypes."""
    size, dimension = vectors.shape
    fading = fade(ages, MEMORY)
    count = fading.sum()
    mean = np.zeros(dimension, np.float32)
    for i in range(size):
        weight = np.float32(fading[i] / count)
        for j in range(dimension):
            mean[j] += weight * vectors[i, j]
    offset = 0.0
    for j in range(dimension):
        offset += (sample[j] - mean[j]) ** 2
    distances = np.empty(size)
    cosines = np.empty(size)
    variance = 0.0
    nearest = 0
    for i in range(size):
        apart = radius = np.float32(0)
        for j in range(dimension):
            apart += (vectors[i, j] - sample[j]) ** 2
            radius += (vectors[i, j] - mean[j]) ** 2
        distances[i] = apart
        cosines[i] = (radius + offset - apart) / (2 * np.sqrt(radius * offset) + TINY)
        variance += radius * fading[i] / count
        if apart < distances[nearest]:
            nearest = i
    novelty = distances[nearest] / (2 * max(variance, _LEAST_VARIANCE))
    return Placement(fading, distances, cosines, variance, offset, nearest, novelty)


@kernel
def fade(ages: np.ndarray, memory: float) -> np.ndarray:
    """[M] weights, of which the youngest prototype's is 1."""
    youngest = ages.min()
    weights = np.empty(len(ages))
    for i in range(len(ages)):
        weights[i] = np.exp(max((youngest - ages[i]) / memory, -30.0))
    return weights


@kernel
def neighbours(placement: Placement) -> np.ndarray:
    """The slots of the nearest prototypes. The object's own earlier views are no independent witness."""
    size = len(placement.cosines)
    ranks = np.empty(size)
    for i in range(size):
        ranks[i] = placement.cosines[i] + _AGE_PENALTY * np.log(placement.fading[i])
    if placement.novelty < REPEAT and size > 1:
        ranks[placement.nearest] = -np.inf
        size -= 1
    return largest(ranks, min(size, NEIGHBOURS))


@kernel
def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of that many values, the largest first."""
    best = np.zeros(count, np.int64)
    held = 0
    for i in range(len(values)):
        if held == count and values[i] <= values[best[-1]]:
            continue
        held = min(held + 1, count)
        rank = held - 1
        while rank > 0 and values[i] > values[best[rank - 1]]:
            best[rank] = best[rank - 1]
            rank -= 1
        best[rank] = i
    return best


@kernel
def strangeness(vectors: np.ndarray, near: np.ndarray, distances: np.ndarray) -> Strangeness:
    """Whether a sample, at these [M] squared distances, could be one of its `near` prototypes."""
    size = len(near)
    if size < 2:
        return Strangeness(0.0, 0.0, 0.0)
    apart = np.zeros((size + 1, size + 1))  # the sample comes last
    for a in range(size):
        apart[a, size] = apart[size, a] = distances[near[a]]
        first = vectors[near[a]]
        for b in range(a):
            second = vectors[near[b]]
            total = np.float32(0)
            for j in range(len(first)):
                total += (first[j] - second[j]) ** 2
            apart[a, b] = apart[b, a] = total
    nearest = np.empty(size + 1)
    mean = np.empty(size + 1)
    for a in range(size + 1):
        least = np.inf
        total_apart = 0.0
        for b in range(size):
            total_apart += apart[a, b]
            if b != a:
                least = min(least, apart[a, b])
        nearest[a] = least + TINY
        mean[a] = total_apart / (size - (a < size)) + TINY
    return Strangeness(_log_excess(nearest), _log_excess(mean), _log_excess(_residuals(apart)))


@kernel
def _residuals(apart: np.ndarray) -> np.ndarray:
    """Each point's squared distance from the span of the others, from [n, n] squared distances.

    It is the reciprocal of the diagonal of their inverse Gram matrix, which is inverted by sweeping.
    """
    size = len(apart)
    scale = apart.sum() / size**2 + TINY
    gram = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            gram[a, b] = size * scale - apart[a, b] / 2
        gram[a, a] += _RIDGE * scale
    for pivot in range(size):
        factor = 1 / gram[pivot, pivot]
        gram[pivot, pivot] = 1.0
        for b in range(size):
            gram[pivot, b] *= factor
        for a in range(size):
            if a != pivot:
                factor = gram[a, pivot]
                gram[a, pivot] = 0.0
                for b in range(size):
                    gram[a, b] -= factor * gram[pivot, b]
    residuals = np.empty(size)
    for a in range(size):
        residuals[a] = 1 / max(gram[a, a], TINY)
    return residuals


@kernel
def _log_excess(values: np.ndarray) -> float:
    """The logarithm of the last value over the geometric mean of the others."""
    usual = 0.0
    for value in values[:-1]:
        usual += np.log(value) / (len(values) - 1)
    return float(np.log(values[-1]) - usual)
