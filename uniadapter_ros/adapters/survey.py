"""What `robust`'s M prototypes say about the K classes, whatever the sample."""

from typing import NamedTuple

import numpy as np

from uniadapter_ros.support.numerics import kernel

DEBIAS = 0.8  # the share of its mean logit that a class gives up
_SPREAD_SHRINKAGE = 0.1  # towards the mean over the classes
_LEAST_EXPONENT = -30.0  # keeps products of two float32 shares clear of denormal numbers


class Prototypes(NamedTuple):
    """The filled slots."""

    vectors: np.ndarray  # [M, d]
    logits: np.ndarray  # [M, K] float32, centred
    pseudo_labels: np.ndarray  # [M, K] float32, their softmax
    raw_labels: np.ndarray  # [M] their argmax
    owners: np.ndarray  # [M] for a lesson, the class that was taught
    lessons: np.ndarray  # [M] how sure the teacher was; 0 if there was none
    counts: np.ndarray  # [M]
    ages: np.ndarray  # [M] in distinct samples


class Survey(NamedTuple):
    """Each class's usual logit, and the prototypes' labels once that is allowed for."""

    bias: np.ndarray  # [K] the mean logit
    spread: np.ndarray  # [K] its standard deviation
    # Prototype i's debiased share of class k is pseudo_labels[i, k] * corrections[k] * scales[i],
    # which spares M x K exponentials.
    corrections: np.ndarray  # [K]
    scales: np.ndarray  # [M]
    standard_labels: np.ndarray  # [M] the argmax of the standardised logits
    raw_prior: np.ndarray  # [K] the mean pseudo-label
    prior: np.ndarray  # [K] the same, debiased
    raw_sureness: float  # the mean sum of a pseudo-label's squares
    sureness: float  # the same, debiased


@kernel
def shares(logits: np.ndarray) -> np.ndarray:
    """The float32 softmax of a vector, with no share quite zero."""
    top = logits.max()
    result = np.empty(len(logits), np.float32)
    total = 0.0
    for k in range(len(logits)):
        result[k] = np.exp(max(logits[k] - top, _LEAST_EXPONENT))
        total += result[k]
    for k in range(len(logits)):
        result[k] /= total
    return result


@kernel
def survey(prototypes: Prototypes, fading: np.ndarray) -> Survey:
    """Each prototype counts by its [M] `fading`."""
    size, classes = prototypes.logits.shape
    count = fading.sum()
    bias, spread = _moments(prototypes.logits, fading)
    corrections = shares(bias * np.float32(-DEBIAS))
    centres = bias * np.float32(DEBIAS)
    gains = np.float32(1) / spread
    scales = np.empty(size)
    standard_labels = np.empty(size, np.int64)
    standardised = np.empty(classes, np.float32)
    raw_prior = np.zeros(classes)
    prior = np.zeros(classes)
    raw_sureness = sureness = 0.0
    for i in range(size):
        weight = fading[i] / count
        raw = prototypes.pseudo_labels[i]
        logits = prototypes.logits[i]
        total = squares = raw_squares = 0.0
        for k in range(classes):
            share = np.float64(raw[k]) * corrections[k]
            total += share
            squares += share * share
            raw_squares += np.float64(raw[k]) ** 2
        scales[i] = 1 / total
        sureness += weight * squares / total**2
        raw_sureness += weight * raw_squares
        for k in range(classes):
            raw_prior[k] += weight * raw[k]
            prior[k] += weight / total * raw[k] * corrections[k]
        for k in range(classes):
            standardised[k] = (logits[k] - centres[k]) * gains[k]
        standard_labels[i] = _argmax(standardised)
    return Survey(
        bias, spread, corrections, scales, standard_labels, raw_prior, prior, raw_sureness, sureness
    )


@kernel
def _moments(logits: np.ndarray, fading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size, classes = logits.shape
    count = fading.sum()
    mean = np.zeros(classes)
    squares = np.zeros(classes)
    for i in range(size):
        weight = fading[i] / count
        for k in range(classes):
            weighted = weight * logits[i, k]
            mean[k] += weighted
            squares[k] += weighted * logits[i, k]
    bias = np.empty(classes, np.float32)
    spread = np.empty(classes, np.float32)
    for k in range(classes):
        bias[k] = mean[k]
        spread[k] = np.sqrt(max(squares[k] - mean[k] ** 2, 0.0) + 1 / (count + 1) ** 2)
    typical = spread.sum() / classes
    for k in range(classes):
        spread[k] += _SPREAD_SHRINKAGE * (typical - spread[k])
    return bias, spread


@kernel
def _argmax(values: np.ndarray) -> int:
    best = 0
    top = values[0]
    for k in range(len(values)):
        if values[k] > top:
            best = k
            top = values[k]
    return best
