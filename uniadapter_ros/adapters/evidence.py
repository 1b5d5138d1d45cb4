"""What `robust`'s cache says about a sample: the inputs of its gate.

None names a class or depends on an encoder's dimension. The gate's file lists the fields that it was
fitted to, and is refused if they differ from these. The small numbers in the formulas keep a logarithm or
a ratio steady where its terms are near zero. The gate was fitted with them, so a change needs a new fit.
"""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from uniadapter_ros.adapters.neighbourhood import (
    REPEAT,
    TINY,
    Placement,
    fade,
    largest,
    neighbours,
    strangeness,
)
from uniadapter_ros.adapters.survey import DEBIAS, Prototypes, Survey, shares, survey
from uniadapter_ros.support.numerics import kernel

CANDIDATES = 8  # classes on which evidence is gathered
_RECENT = 25.0  # distinct samples
_JUST_NOW = 4.0
_NEAR = 12.0  # how sharply cosines weigh the neighbours
_WIDE = 2.0
_REACH = 0.3  # a lesson's weight falls by e over this share of the nearest one's squared distance
_FLOOR = 0.01  # under every share, before its logarithm
_PAPER_WEIGHT = 2.0  # logits
_STANDARD_LOGIT = 3.0  # logits that one standard deviation is worth


class Logits(NamedTuple):
    """What the text logits say about the C candidates. Each field is [C]."""

    log_chance: np.ndarray
    log_debiased_chance: np.ndarray
    log_standard_chance: np.ndarray
    is_first: np.ndarray
    bias: np.ndarray
    log_spread: np.ndarray  # over that of all classes
    standard_score: np.ndarray
    percentile: np.ndarray  # among the prototypes' logits for it
    over_record: np.ndarray  # above the highest of them, in standard deviations
    over_repeat: np.ndarray  # above earlier views of this object
    over_near: np.ndarray  # above the neighbours
    over_wide: np.ndarray
    wide_score: np.ndarray  # the same, in their standard deviations


class Members(NamedTuple):
    """What the prototypes that bear a candidate's label say. Each field is [3, C], a row a labelling."""

    log_share: np.ndarray
    log_recent_share: np.ndarray
    log_latest_share: np.ndarray
    log_near_votes: np.ndarray
    log_wide_votes: np.ndarray
    affinity: np.ndarray  # their shrunk mean cosine with the sample
    log_nearest: np.ndarray  # squared distance to the nearest, over that to the nearest of any label
    remoteness: np.ndarray  # root mean squared distance to them and the sample, over that to all (Eq. 12)


class Lessons(NamedTuple):
    """What the prototypes that were taught as a candidate say. Each field is [C]."""

    log_count: np.ndarray
    near_votes: np.ndarray
    log_near_votes: np.ndarray
    log_wide_votes: np.ndarray
    log_confusion: np.ndarray  # their share of the lessons that the encoder names as it names the sample
    affinity: np.ndarray
    closeness: np.ndarray  # squared distance to the nearest prototype, over that to the nearest of them
    own_lesson: np.ndarray  # on an earlier view of this object


class Variety(NamedTuple):
    """The stream. A biased encoder piles varied things onto few names; a narrow world has few things."""

    log_count: float  # of prototypes, each counted as far as it has not faded
    scarcity: float
    log_classes: float
    log_variance: float
    raw_prior_entropy: float
    prior_entropy: float
    log_raw_concentration: float
    log_concentration: float
    log_spread: float
    log_spread_over_bias: float
    raw_sureness: float
    sureness: float
    log_lessons: float
    teacher_agreement: float  # with the encoder


class Familiarity(NamedTuple):
    """How well the cache knows the sample."""

    log_novelty: float
    is_repeat: float
    log_offset: float  # from the prototypes' mean, over their variance
    log_nearest: float
    log_alignment: float  # mean squared cosine with the prototypes
    near_similarity: float
    wide_similarity: float
    recent_similarity: float
    latest_similarity: float
    log_surprise: float  # of its logits, given their usual spread
    strange_nearest: float
    strange_mean: float
    strange_residual: float
    lesson_closeness: float  # squared distance to the nearest prototype, over that to the nearest lesson


class Reading(NamedTuple):
    candidates: np.ndarray  # [C] classes
    evidence: np.ndarray  # [C, len(EVIDENCE)]
    statistics: np.ndarray  # [len(STATISTICS)]
    paper_scores: np.ndarray  # [C] in logits


class _Voters(NamedTuple):
    """Ways to weigh the prototypes, each [M]; or their totals over some of the prototypes."""

    lasting: np.ndarray  # these five sum to 1
    recent: np.ndarray
    latest: np.ndarray
    near: np.ndarray
    wide: np.ndarray
    fading: np.ndarray
    faded_cosines: np.ndarray
    faded_distances: np.ndarray


class _Teachers(NamedTuple):
    """Ways to weigh the T lessons, each [T]; or their totals over some of the lessons."""

    sureness: np.ndarray
    near: np.ndarray
    wide: np.ndarray
    alike: np.ndarray  # by the sample's chance of the label that the encoder gave the lesson
    cosines: np.ndarray
    own: np.ndarray  # only a lesson on an earlier view of this object


class _Taught(NamedTuple):
    """The T prototypes that are lessons."""

    owners: np.ndarray
    distances: np.ndarray
    least: float  # of those
    agreed: float  # the summed sureness of those that the encoder names as they were taught
    teachers: _Teachers


class _Chances(NamedTuple):
    """The sample's own [K] probabilities under each of the three labellings."""

    raw: np.ndarray
    debiased: np.ndarray
    standard: np.ndarray


class _Candidates(NamedTuple):
    """The C classes on which evidence is gathered."""

    classes: np.ndarray
    logits: np.ndarray  # the sample's
    is_first: np.ndarray
    chances: _Chances


EVIDENCE = (
    *Logits._fields,
    *(f"{labelling}_{field}" for labelling in _Chances._fields for field in Members._fields),
    *(f"taught_{field}" for field in Lessons._fields),
)
STATISTICS = (*Variety._fields, *Familiarity._fields)
_REMOTENESS = EVIDENCE.index("raw_remoteness")
_NO_LESSONS = np.zeros((len(Lessons._fields), CANDIDATES))
_Distance = TypeVar("_Distance", float, np.ndarray)


def read_cache(prototypes: Prototypes, placement: Placement, own: np.ndarray) -> Reading:
    """The evidence on a sample with this placement, whose centred [K] text logits are `own`."""
    count = float(placement.fading.sum())
    near = neighbours(placement)
    voters = _voters(prototypes, placement, near, count)
    usual = survey(prototypes, voters.lasting, count)
    chances = _chances(own, usual)
    taught = _taught(prototypes, placement, chances)
    classes = _candidates(prototypes, usual, voters, taught, chances)
    is_first = own[classes] == own[own.argmax()]
    candidates = _Candidates(classes, own[classes], is_first, _Chances(*(each[classes] for each in chances)))

    logits = _logits(candidates, prototypes, placement, usual, voters)
    members = _members(candidates, prototypes, placement, usual, voters)
    by_labelling = np.array(members).swapaxes(0, 1).reshape(-1, len(classes))
    lessons = _lessons(classes, taught, placement) if taught else _NO_LESSONS[:, : len(classes)]
    evidence = np.concatenate([logits, by_labelling, lessons]).T.astype(np.float32, order="C")
    variety = _variety(placement, usual, taught, count)
    familiarity = _familiarity(own, prototypes, placement, usual, voters, taught, near)
    statistics = np.array(variety + familiarity, np.float32)
    return Reading(classes, evidence, statistics, _paper_scores(evidence[:, _REMOTENESS]))


def _paper_scores(remoteness: np.ndarray) -> np.ndarray:
    """The paper's cache score of each candidate, at a weight that is not fitted.

    It favours a newcomer, and steadies the gate on sensors unlike those that it was fitted on. A class with
    no prototype counts as an average one, where the paper rules it out.
    """
    return -_PAPER_WEIGHT * np.minimum(remoteness, 1.0) ** 2


def _voters(prototypes: Prototypes, placement: Placement, near: np.ndarray, count: float) -> _Voters:
    cosines = placement.cosines[near]
    sharp = np.zeros(len(prototypes.ages))
    broad = np.zeros(len(prototypes.ages))
    sharp[near] = _normalised(np.exp(_NEAR * cosines))
    broad[near] = _normalised(np.exp(_WIDE * cosines))
    return _Voters(
        lasting=placement.fading / count,
        recent=_normalised(fade(prototypes.ages, _RECENT)),
        latest=_normalised(fade(prototypes.ages, _JUST_NOW)),
        near=sharp,
        wide=broad,
        fading=placement.fading,
        faded_cosines=placement.fading * placement.cosines,
        faded_distances=placement.fading * placement.distances,
    )


def _taught(prototypes: Prototypes, placement: Placement, chances: _Chances) -> _Taught | None:
    (slots,) = prototypes.lessons.nonzero()
    if not len(slots):
        return None
    sureness = prototypes.lessons[slots]
    distances = placement.distances[slots]
    owners = prototypes.owners[slots]
    raw_labels = prototypes.raw_labels[slots]
    least = float(distances[distances.argmin()])
    reach = _REACH * (least + REPEAT * placement.variance + TINY)
    nearer = np.maximum((least - distances) / reach, -100.0)
    repeated = placement.nearest if placement.novelty < REPEAT else -1
    teachers = _Teachers(
        sureness=sureness,
        near=sureness * np.exp(nearer),
        wide=sureness * np.exp(nearer / 4),
        alike=sureness * chances.raw[raw_labels],
        cosines=sureness * placement.cosines[slots],
        own=sureness * (slots == repeated),
    )
    return _Taught(owners, distances, least, sureness.dot(owners == raw_labels), teachers)


def _chances(own: np.ndarray, usual: Survey) -> _Chances:
    debiased = own - DEBIAS * usual.bias
    return _Chances(*shares(np.array([own, debiased, _STANDARD_LOGIT * debiased / usual.spread])))


def _candidates(
    prototypes: Prototypes, usual: Survey, voters: _Voters, taught: _Taught | None, chances: _Chances
) -> np.ndarray:
    """The classes for which anything speaks, the encoder's choice first."""
    classes = len(chances.raw)
    votes = np.bincount(prototypes.raw_labels, voters.wide + voters.recent, classes)
    votes += np.bincount(usual.standard_labels, voters.wide, classes)
    support = votes / 4 + 2 * chances.raw + chances.debiased + chances.standard / 2
    if taught:
        teachers = taught.teachers
        advice = teachers.wide / (teachers.wide.sum() + TINY) + teachers.near
        support += np.bincount(taught.owners, advice, classes)
    support[chances.raw.argmax()] = np.inf
    return largest(support, min(classes, CANDIDATES))


def _logits(
    candidates: _Candidates, prototypes: Prototypes, placement: Placement, usual: Survey, voters: _Voters
) -> Logits:
    classes, logits, is_first, chances = candidates
    bias = usual.bias[classes]
    spread = usual.spread[classes]
    sums = np.empty((5, len(classes)))
    _compare_logits(logits, classes, prototypes.logits, voters.lasting, voters.near, voters.wide, sums)
    percentile, over_near, over_wide, wide_squares, over_record = sums
    wide_variance = np.maximum(wide_squares - over_wide * over_wide, 0.0) + 0.1 * spread * spread
    views = int(prototypes.counts[placement.nearest]) if placement.novelty < REPEAT else 0
    log_chances = np.log(np.array(chances, np.float64) + TINY)
    return Logits(
        log_chance=log_chances[0],
        log_debiased_chance=log_chances[1],
        log_standard_chance=log_chances[2],
        is_first=is_first,
        bias=bias,
        log_spread=np.log(spread * (len(usual.spread) / float(usual.spread.sum()))),
        standard_score=np.arcsinh((logits - bias) / spread),
        percentile=percentile,
        over_record=np.arcsinh(over_record / spread),
        over_repeat=(logits - prototypes.logits[placement.nearest][classes]) * (views / (views + 1)),
        over_near=over_near,
        over_wide=over_wide,
        wide_score=np.arcsinh(over_wide / np.sqrt(wide_variance)),
    )


@kernel
def _compare_logits(
    own: np.ndarray,
    classes: np.ndarray,
    logits: np.ndarray,
    lasting: np.ndarray,
    near: np.ndarray,
    wide: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill [5, C] `sums` with how the sample's [C] logits stand to the prototypes' [M, K]."""
    for c in range(len(classes)):
        percentile = over_near = over_wide = wide_squares = 0.0
        over_record = np.inf
        for i in range(len(logits)):
            over = own[c] - logits[i, classes[c]]
            percentile += lasting[i] * (over > 0)
            over_near += near[i] * over
            over_wide += wide[i] * over
            wide_squares += wide[i] * over * over
            over_record = over if over < over_record else over_record
        sums[0, c] = percentile
        sums[1, c] = over_near
        sums[2, c] = over_wide
        sums[3, c] = wide_squares
        sums[4, c] = over_record


def _members(
    candidates: _Candidates, prototypes: Prototypes, placement: Placement, usual: Survey, voters: _Voters
) -> Members:
    classes, _, is_first, chances = candidates
    weights = np.array(voters)
    typical = placement.offset + placement.variance + TINY  # the mean squared distance to a prototype
    sums = np.zeros((3, len(weights), len(classes)))
    least = np.full((3, len(classes)), 2 * typical)
    _tally(prototypes.raw_labels, classes, weights, placement.distances, sums[0], least[0])
    _tally(usual.standard_labels, classes, weights, placement.distances, sums[2], least[2])
    # A debiased label is shared among the classes. For nearness, it counts where it gives over half.
    belonging = prototypes.pseudo_labels.T[classes] * usual.corrections[classes, None] * usual.scales
    sums[1] = weights @ belonging.T
    least[1] = np.where(belonging > 0.5, placement.distances, np.inf).min(1, initial=2 * typical)
    totals = _Voters(*np.ascontiguousarray(sums.swapaxes(0, 1)))
    own_belonging = np.array([is_first, chances.debiased, chances.standard])
    return Members(
        log_share=np.log(totals.lasting + _FLOOR / 3),
        log_recent_share=np.log(totals.recent + _FLOOR),
        log_latest_share=np.log(totals.latest + _FLOOR),
        log_near_votes=np.log(totals.near + _FLOOR),
        log_wide_votes=np.log(totals.wide + _FLOOR),
        affinity=totals.faded_cosines / (totals.fading + 2),
        log_nearest=np.log(_over_nearest(least, placement)),
        remoteness=np.sqrt((totals.faded_distances / typical + 0.2) / (totals.fading + own_belonging + 0.1)),
    )


def _lessons(candidates: np.ndarray, taught: _Taught, placement: Placement) -> Lessons:
    weights = np.array(taught.teachers)
    sums = np.zeros((len(weights), len(candidates)))
    least = np.full(len(candidates), 2 * (placement.offset + placement.variance))
    _tally(taught.owners, candidates, weights, taught.distances, sums, least)
    totals = _Teachers(*sums)
    of_all = _Teachers(*weights.sum(1).tolist())
    near_votes = totals.near / (of_all.near + 0.3)
    return Lessons(
        log_count=np.log1p(totals.sureness),
        near_votes=near_votes,
        log_near_votes=np.log1p(near_votes / _FLOOR),
        log_wide_votes=np.log1p(totals.wide / ((of_all.wide + 0.3) * _FLOOR)),
        log_confusion=np.log1p(totals.alike / ((of_all.alike + 1) * _FLOOR)),
        affinity=totals.cosines / (totals.sureness + 2),
        closeness=(totals.sureness > 0) / _over_nearest(least, placement),
        own_lesson=totals.own,
    )


def _variety(placement: Placement, usual: Survey, taught: _Taught | None, count: float) -> Variety:
    classes = len(usual.bias)
    spread = float(usual.spread.dot(usual.spread)) / classes + 0.05
    bias = float(usual.bias.dot(usual.bias)) / classes + 0.05
    lessons = float(taught.teachers.sureness.sum()) if taught else 0.0
    agreed = taught.agreed if taught else 0.0
    return Variety(
        log_count=math.log(count),
        scarcity=1 / math.sqrt(count),
        log_classes=math.log(classes),
        log_variance=math.log(placement.variance + 0.01),
        raw_prior_entropy=_entropy(usual.raw_prior),
        prior_entropy=_entropy(usual.prior),
        log_raw_concentration=math.log(usual.raw_prior.dot(usual.raw_prior)),
        log_concentration=math.log(usual.prior.dot(usual.prior)),
        log_spread=math.log(spread),
        log_spread_over_bias=math.log(spread / bias),
        raw_sureness=usual.raw_sureness,
        sureness=usual.sureness,
        log_lessons=math.log1p(lessons),
        teacher_agreement=(2 * agreed - lessons) / (lessons + 2),
    )


def _familiarity(
    own: np.ndarray,
    prototypes: Prototypes,
    placement: Placement,
    usual: Survey,
    voters: _Voters,
    taught: _Taught | None,
    near: np.ndarray,
) -> Familiarity:
    strange = strangeness(prototypes.vectors, near, placement.distances)
    variance = placement.variance + 0.003
    cosines = placement.cosines
    standard_scores = (own - usual.bias) / usual.spread
    return Familiarity(
        log_novelty=math.log(placement.novelty + 0.01),
        is_repeat=float(placement.novelty < REPEAT),
        log_offset=math.log(placement.offset / variance + 0.1),
        log_nearest=math.log(placement.distances[near[0]] / variance + 0.02),
        log_alignment=math.log(voters.lasting.dot(cosines * cosines) + 1e-3),
        near_similarity=voters.near.dot(cosines),
        wide_similarity=voters.wide.dot(cosines),
        recent_similarity=voters.recent.dot(cosines),
        latest_similarity=voters.latest.dot(cosines),
        log_surprise=math.log(float(standard_scores.dot(standard_scores)) / len(own) + 0.1),
        strange_nearest=strange.nearest,
        strange_mean=strange.mean,
        strange_residual=strange.residual,
        lesson_closeness=1 / _over_nearest(taught.least, placement) if taught else 0.0,
    )


@kernel
def _tally(
    labels: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    sums: np.ndarray,
    least: np.ndarray,
) -> None:
    """Over the prototypes with each of C labels, add up their [W, M] weights and find the least distance."""
    for i in range(len(labels)):
        for c in range(len(classes)):
            if labels[i] == classes[c]:
                least[c] = distances[i] if distances[i] < least[c] else least[c]
                for w in range(len(weights)):
                    sums[w, c] += weights[w, i]


def _over_nearest(distance: _Distance, placement: Placement) -> _Distance:
    floor = REPEAT * placement.variance + TINY
    return (distance + floor) / (float(placement.distances[placement.nearest]) + floor)


def _entropy(probabilities: np.ndarray) -> float:
    """The entropy of [K] probabilities, over the most that it can be."""
    return -float(probabilities.dot(np.log(probabilities + 1e-12))) / math.log(max(len(probabilities), 2))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
