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


def shares(logits: np.ndarray) -> np.ndarray:
    """The softmax along the last axis of float32 logits, with no share quite zero."""
    weights = np.exp(np.maximum(logits - logits.max(-1, keepdims=True), _LEAST_EXPONENT))
    return weights / weights.sum(-1, keepdims=True)


def survey(prototypes: Prototypes, weights: np.ndarray, count: float) -> Survey:
    """The prototypes count by their [M] `weights`, which sum to 1, and together as `count` fresh ones."""
    size, classes = prototypes.logits.shape
    mean = np.zeros(classes)
    squares = np.zeros(classes)
    _add_moments(prototypes.logits, weights, mean, squares)
    deviation = np.sqrt(np.maximum(squares - mean * mean, 0.0) + 1 / (count + 1) ** 2)
    typical = float(deviation.sum()) / classes
    spread = ((1 - _SPREAD_SHRINKAGE) * deviation + _SPREAD_SHRINKAGE * typical).astype(np.float32)
    bias = mean.astype(np.float32)
    centres = DEBIAS * bias
    standard_labels = np.zeros(size, np.int64)
    _label_standardised(prototypes.logits, centres, 1 / spread, standard_labels)
    corrections = shares(-centres)
    scales = np.empty(size)
    raw_prior = np.zeros(classes)
    prior = np.zeros(classes)
    sureness = _add_priors(prototypes.pseudo_labels, weights, corrections, scales, raw_prior, prior)
    return Survey(bias, spread, corrections, scales, standard_labels, raw_prior, prior, *sureness)


@kernel
def _add_moments(logits: np.ndarray, weights: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for k in range(len(mean)):
            logit = logits[i, k]
            mean[k] += weight * logit
            squares[k] += weight * logit * logit


@kernel
def _label_standardised(
    logits: np.ndarray, centres: np.ndarray, gains: np.ndarray, labels: np.ndarray
) -> None:
    for i in range(len(labels)):
        best = 0
        top = np.float32(-np.inf)
        for k in range(len(centres)):
            standardised = (logits[i, k] - centres[k]) * gains[k]
            if standardised > top:
                best = k
                top = standardised
        labels[i] = best


@kernel
def _add_priors(
    pseudo_labels: np.ndarray,
    weights: np.ndarray,
    corrections: np.ndarray,
    scales: np.ndarray,
    raw_prior: np.ndarray,
    prior: np.ndarray,
) -> tuple[float, float]:
    """Fill the last three. Returns the raw and the debiased sureness."""
    raw_sureness = sureness = 0.0
    for i in range(len(weights)):
        weight = weights[i]
        total = squares = raw_squares = 0.0
        for k in range(len(prior)):
            raw = np.float64(pseudo_labels[i, k])
            share = raw * corrections[k]
            total += share
            squares += share * share
            raw_squares += raw * raw
        scales[i] = scale = 1 / total
        sureness += weight * squares * scale * scale
        raw_sureness += weight * raw_squares
        for k in range(len(prior)):
            weighted = weight * pseudo_labels[i, k]
            raw_prior[k] += weighted
            prior[k] += weighted * scale * corrections[k]
    return raw_sureness, sureness
