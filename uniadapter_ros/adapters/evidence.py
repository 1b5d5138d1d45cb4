"""What the prototype cache says about a sample, and about the stream that it came from."""

from typing import NamedTuple

import numpy as np

from uniadapter_ros.support.numerics import kernel

NEIGHBOURS = 16
RECENT = 25.0  # distinct samples
DEBIAS = 0.8

# Each kind of evidence is one number a class, to be added to the text logits with some weight.
EVIDENCE = (
    "bias",
    "spread",
    "repeat",
    "near logits",
    "wide logits",
    "near votes",
    "wide votes",
    "raw votes",
    "raw prior",
    "prior",
    "recent prior",
    "prototypes",
)


class Statistics(NamedTuple):
    """What the gate is told. None names a class. The shipped gate was fitted to this order."""

    log_count: float  # of prototypes, each counted as far as it has not faded
    scarcity: float
    log_classes: float
    # Variety: a biased encoder piles varied things onto few names; a narrow world has few things.
    raw_prior_entropy: float
    prior_entropy: float
    recent_entropy: float
    log_raw_concentration: float
    log_spread: float  # of a class's logit over the prototypes
    log_spread_over_bias: float
    raw_sureness: float  # of the prototypes' pseudo-labels
    sureness: float  # the same, without the bias
    log_alignment: float  # mean squared cosine between the sample and the prototypes
    # How well the cache knows this sample.
    novelty: float
    is_repeat: float
    near_similarity: float
    wide_similarity: float
    log_surprise: float  # of its logits, given their usual spread
    confidence: float
    debiased_confidence: float
    vote_confidence: float
    vote_agreement: float  # between it and its neighbours
    steadiness: float  # overlap of the recent prior with the long one


class Reading(NamedTuple):
    evidence: np.ndarray  # [len(EVIDENCE), K]
    statistics: np.ndarray  # in the order of `Statistics`
    nearest: int  # slot
    novelty: float  # squared distance to it, over that between two typical prototypes


@kernel
def _geometry(
    vectors: np.ndarray, weights: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Squared distances to the prototypes, cosines about their mean, and their variance."""
    mean = np.zeros(len(sample), np.float32)
    for i in range(len(vectors)):
        weight, row = np.float32(weights[i]), vectors[i]
        for j in range(len(sample)):
            mean[j] += weight * row[j]
    offset = sample - mean
    length = np.sqrt((offset * offset).sum())
    distances, cosines, variance = np.empty(len(vectors)), np.empty(len(vectors)), 0.0
    for i in range(len(vectors)):
        along, squared, row = np.float32(0), np.float32(0), vectors[i]
        for j in range(len(sample)):
            centred = row[j] - mean[j]
            along += centred * offset[j]
            squared += centred * centred
        distances[i] = max(squared + length * length - 2 * along, 0.0)
        cosines[i] = along / (np.sqrt(squared) * length + 1e-6)
        variance += weights[i] * squared
    return distances, cosines, variance


@kernel
def _mix(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    total = np.zeros(rows.shape[1])
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            total[k] += weights[i] * rows[i, k]
    return total


@kernel
def _entropy(shares: np.ndarray) -> float:
    """From 0 to 1."""
    return float(-(shares * np.log(shares + 1e-12)).sum() / np.log(max(len(shares), 2)))


@kernel
def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


@kernel
def read_cache(
    vectors: np.ndarray,
    logits: np.ndarray,
    pseudo_labels: np.ndarray,
    counts: np.ndarray,
    ages: np.ndarray,
    memory: float,
    sample: np.ndarray,
    own: np.ndarray,
    repeat: float,
) -> Reading:
    """Compare a unit sample, whose centred text logits are `own`, with M prototypes.

    `logits` (centred) and `pseudo_labels` are [M, K]. Influence fades over `memory` in `ages`.
    """
    size, classes = logits.shape
    fading = np.exp((ages.min() - ages) / memory)
    count = fading.sum()
    weights = fading / count
    distances, cosines, variance = _geometry(vectors, weights, sample)
    nearest = int(distances.argmin())
    novelty = distances[nearest] / (2 * max(variance, 0.1))  # a cache of one object has no variety

    bias = _mix(weights, logits)
    spread = np.zeros(classes)
    # A pseudo-label without the bias is a rescaled pseudo-label, which spares M x K exponentials.
    correction = np.exp(DEBIAS * np.maximum(bias.min() - bias, -60.0))
    scales, sureness, raw_sureness = np.empty(size), 0.0, 0.0
    for i in range(size):
        total = squares = raw_squares = 0.0
        for k in range(classes):
            spread[k] += weights[i] * (logits[i, k] - bias[k]) ** 2
            share = pseudo_labels[i, k] * correction[k]
            total, squares, raw_squares = (
                total + share,
                squares + share * share,
                raw_squares + pseudo_labels[i, k] ** 2,
            )
        scales[i] = 1 / total
        sureness += weights[i] * squares / total**2
        raw_sureness += weights[i] * raw_squares
    raw_prior, prior = _mix(weights, pseudo_labels), _mix(weights * scales, pseudo_labels) * correction
    lately = np.exp((ages.min() - ages) / RECENT)
    recent = _mix(lately * scales / lately.sum(), pseudo_labels) * correction
    affinity = _mix(fading * scales * cosines, pseudo_labels) * correction / (count * prior + 2)

    ranked = cosines - 0.05 * (ages - ages.min()) / memory
    if novelty < repeat:  # the object's own earlier views are no independent witness
        ranked[nearest] = -9.0
    near = np.argsort(-ranked)[:NEIGHBOURS] if size <= NEIGHBOURS else _largest(ranked, NEIGHBOURS)
    sharp = _softmax(12 * ranked[near])
    broad = _softmax(2 * ranked[near])
    near_labels = pseudo_labels[near]
    near_votes = _mix(sharp * scales[near], near_labels) * correction
    wide_votes = _mix(broad * scales[near], near_labels) * correction

    floor, typical = 0.1 / classes, spread.mean()
    evidence = np.zeros((len(EVIDENCE), classes))
    evidence[0] = -bias
    evidence[1] = (own - bias) * (np.sqrt((1.2 * typical + 1e-6) / (spread + 0.2 * typical + 1e-6)) - 1)
    if novelty < repeat:
        evidence[2] = (logits[nearest] - own) * counts[nearest] / (counts[nearest] + 1)
    evidence[3] = _mix(sharp, logits[near]) - own
    evidence[4] = _mix(broad, logits[near]) - own
    evidence[5] = np.log(near_votes + 3 * floor)
    evidence[6] = np.log(wide_votes + 3 * floor)
    evidence[7] = np.log(_mix(broad, near_labels) + 3 * floor)
    evidence[8] = np.log(raw_prior + floor)
    evidence[9] = np.log(prior + floor)
    evidence[10] = np.log(recent + 3 * floor)
    evidence[11] = 5 * affinity

    chances, debiased = _softmax(own), _softmax(own - DEBIAS * bias)
    energy = (bias * bias).mean()
    statistics = Statistics(
        log_count=np.log(count),
        scarcity=1 / np.sqrt(count),
        log_classes=np.log(classes),
        raw_prior_entropy=_entropy(raw_prior),
        prior_entropy=_entropy(prior),
        recent_entropy=_entropy(recent),
        log_raw_concentration=np.log((raw_prior * raw_prior).sum()),
        log_spread=np.log(typical + 0.05),
        log_spread_over_bias=np.log((typical + 0.05) / (energy + 0.05)),
        raw_sureness=raw_sureness,
        sureness=sureness,
        log_alignment=np.log((weights * cosines * cosines).sum() + 1e-3),
        novelty=min(novelty, 1.5),
        is_repeat=1.0 * (novelty < repeat),
        near_similarity=(sharp * cosines[near]).sum(),
        wide_similarity=cosines[near].mean(),
        log_surprise=np.log((((own - bias) ** 2).mean() + 0.05) / (typical + 0.05)),
        confidence=chances.max(),
        debiased_confidence=debiased.max(),
        vote_confidence=wide_votes.max(),
        vote_agreement=(debiased * wide_votes).sum(),
        steadiness=np.sqrt(recent * prior).sum(),
    )
    return Reading(evidence, np.array(statistics), nearest, novelty)


@kernel
def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.flatnonzero(values >= np.partition(values, len(values) - count)[len(values) - count])[:count]
