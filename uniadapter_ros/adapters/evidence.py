"""What `robust`'s cache says about a sample: the inputs of its gate.

None names a class or depends on an encoder's dimension. The gate's file lists the fields that it was
fitted to, and is refused if they differ from these.
"""

from typing import NamedTuple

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
    """What the text logits say about one class."""

    log_chance: float
    log_debiased_chance: float
    log_standard_chance: float
    is_first: float
    bias: float
    log_spread: float  # over that of all classes
    standard_score: float
    percentile: float  # among the prototypes' logits for it
    over_record: float  # above the highest of them, in standard deviations
    over_repeat: float  # above earlier views of this object
    over_near: float  # above the neighbours
    over_wide: float
    wide_score: float  # the same, in their standard deviations


class Members(NamedTuple):
    """What the prototypes that bear one class's label say."""

    log_share: float
    log_recent_share: float
    log_latest_share: float
    log_near_votes: float
    log_wide_votes: float
    affinity: float  # their shrunk mean cosine with the sample
    log_nearest: float  # squared distance to the nearest, over that to the nearest of any label
    remoteness: float  # root mean squared distance to them and the sample itself, over that to all (Eq. 12)


class Lessons(NamedTuple):
    """What the prototypes that were taught as one class say."""

    log_count: float
    near_votes: float
    log_near_votes: float
    log_wide_votes: float
    log_confusion: float  # their share of the lessons that the encoder names as it names the sample
    affinity: float
    closeness: float  # squared distance to the nearest prototype, over that to the nearest of them
    own_lesson: float  # on an earlier view of this object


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
    """Ways to weigh the prototypes. Each is [M]; all but the last two sum to 1."""

    lasting: np.ndarray
    recent: np.ndarray
    latest: np.ndarray
    near: np.ndarray
    wide: np.ndarray
    near_lessons: np.ndarray
    wide_lessons: np.ndarray


class _Chances(NamedTuple):
    """The sample's own [K] probabilities under each of the three labellings."""

    raw: np.ndarray
    debiased: np.ndarray
    standard: np.ndarray


EVIDENCE = (
    *Logits._fields,
    *(f"{labelling}_{field}" for labelling in _Chances._fields for field in Members._fields),
    *(f"taught_{field}" for field in Lessons._fields),
)
STATISTICS = (*Variety._fields, *Familiarity._fields)
_EVIDENCE_COUNT = len(EVIDENCE)
_STATISTICS_COUNT = len(STATISTICS)
_REMOTENESS = EVIDENCE.index("raw_remoteness")


@kernel
def read_cache(prototypes: Prototypes, placement: Placement, own: np.ndarray) -> Reading:
    """The evidence on a sample with this placement, whose centred [K] text logits are `own`."""
    usual = survey(prototypes, placement.fading)
    near = neighbours(placement)
    voters = _voters(prototypes, placement, near)
    chances = _chances(own, usual)
    candidates = _candidates(prototypes, usual, voters, chances)
    evidence = np.empty((len(candidates), _EVIDENCE_COUNT), np.float32)
    size = len(prototypes.ages)
    raw = np.empty(size)
    debiased = np.empty(size)
    standard = np.empty(size)
    for row, k in enumerate(candidates):
        for i in range(size):
            raw[i] = prototypes.raw_labels[i] == k
            debiased[i] = usual.scales[i] * prototypes.pseudo_labels[i, k] * usual.corrections[k]
            standard[i] = usual.standard_labels[i] == k
        rest = _fill(evidence[row], _logits(k, own, chances, prototypes, placement, usual, voters))
        rest = _fill(rest, _members(raw, 1.0 * (own[k] == own.max()), placement, voters))
        rest = _fill(rest, _members(debiased, 1.0 * chances.debiased[k], placement, voters))
        rest = _fill(rest, _members(standard, 1.0 * chances.standard[k], placement, voters))
        _fill(rest, _lessons(k, chances, prototypes, placement, voters))
    statistics = np.empty(_STATISTICS_COUNT, np.float32)
    rest = _fill(statistics, _variety(prototypes, placement, usual))
    _fill(rest, _familiarity(own, prototypes, placement, usual, voters, near))
    return Reading(candidates, evidence, statistics, _paper_scores(evidence[:, _REMOTENESS]))


@kernel
def _paper_scores(remoteness: np.ndarray) -> np.ndarray:
    """The paper's cache score of each candidate, at a weight that is not fitted.

    It favours a newcomer, and steadies the gate on sensors unlike those that it was fitted on. A class with
    no prototype counts as an average one, where the paper rules it out.
    """
    scores = np.empty(len(remoteness), np.float32)
    for row in range(len(remoteness)):
        scores[row] = -_PAPER_WEIGHT * min(remoteness[row], 1.0) ** 2
    return scores


@kernel
def _voters(prototypes: Prototypes, placement: Placement, near: np.ndarray) -> _Voters:
    size = len(prototypes.ages)
    sharp = np.zeros(size)
    broad = np.zeros(size)
    for i in near:
        sharp[i] = np.exp(_NEAR * placement.cosines[i])
        broad[i] = np.exp(_WIDE * placement.cosines[i])
    near_lessons = np.zeros(size)
    wide_lessons = np.zeros(size)
    least = _nearest_lesson(prototypes, placement)
    reach = _REACH * (least + REPEAT * placement.variance + TINY)
    for i in range(size):
        if prototypes.lessons[i] > 0:
            further = min((placement.distances[i] - least) / reach, 100.0)
            near_lessons[i] = prototypes.lessons[i] * np.exp(-further)
            wide_lessons[i] = prototypes.lessons[i] * np.exp(-further / 4)
    return _Voters(
        lasting=_normalised(placement.fading),
        recent=_normalised(fade(prototypes.ages, _RECENT)),
        latest=_normalised(fade(prototypes.ages, _JUST_NOW)),
        near=_normalised(sharp),
        wide=_normalised(broad),
        near_lessons=near_lessons,
        wide_lessons=wide_lessons,
    )


@kernel
def _chances(own: np.ndarray, usual: Survey) -> _Chances:
    debiased = np.empty(len(own), np.float32)
    standard = np.empty(len(own), np.float32)
    for k in range(len(own)):
        debiased[k] = own[k] - DEBIAS * usual.bias[k]
        standard[k] = _STANDARD_LOGIT * debiased[k] / usual.spread[k]
    return _Chances(shares(own), shares(debiased), shares(standard))


@kernel
def _candidates(prototypes: Prototypes, usual: Survey, voters: _Voters, chances: _Chances) -> np.ndarray:
    """The classes for which anything speaks, the encoder's choice first."""
    classes = len(chances.raw)
    support = np.empty(classes)
    for k in range(classes):
        support[k] = 2 * chances.raw[k] + chances.debiased[k] + chances.standard[k] / 2
    taught = voters.wide_lessons.sum() + TINY
    for i in range(len(prototypes.ages)):
        support[prototypes.raw_labels[i]] += (voters.wide[i] + voters.recent[i]) / 4
        support[usual.standard_labels[i]] += voters.wide[i] / 4
        support[prototypes.owners[i]] += voters.wide_lessons[i] / taught + voters.near_lessons[i]
    support[largest(chances.raw, 1)[0]] = np.inf
    return largest(support, min(classes, CANDIDATES))


@kernel
def _logits(
    k: int,
    own: np.ndarray,
    chances: _Chances,
    prototypes: Prototypes,
    placement: Placement,
    usual: Survey,
    voters: _Voters,
) -> Logits:
    percentile = over_near = over_wide = wide_squares = 0.0
    over_record = np.inf
    for i in range(len(prototypes.ages)):
        over = own[k] - prototypes.logits[i, k]
        percentile += voters.lasting[i] * (over > 0)
        over_near += voters.near[i] * over
        over_wide += voters.wide[i] * over
        wide_squares += voters.wide[i] * over**2
        over_record = min(over_record, over)
    over_repeat = 0.0
    if placement.novelty < REPEAT:
        views = prototypes.counts[placement.nearest]
        over_repeat = (own[k] - prototypes.logits[placement.nearest, k]) * views / (views + 1)
    wide_variance = max(wide_squares - over_wide**2, 0.0) + 0.1 * usual.spread[k] ** 2
    return Logits(
        log_chance=np.log(chances.raw[k] + TINY),
        log_debiased_chance=np.log(chances.debiased[k] + TINY),
        log_standard_chance=np.log(chances.standard[k] + TINY),
        is_first=1.0 * (own[k] == own.max()),
        bias=1.0 * usual.bias[k],
        log_spread=np.log(1.0 * len(own) * usual.spread[k] / usual.spread.sum()),
        standard_score=np.arcsinh(1.0 * (own[k] - usual.bias[k]) / usual.spread[k]),
        percentile=percentile,
        over_record=np.arcsinh(over_record / usual.spread[k]),
        over_repeat=over_repeat,
        over_near=over_near,
        over_wide=over_wide,
        wide_score=np.arcsinh(over_wide / np.sqrt(wide_variance)),
    )


@kernel
def _members(belonging: np.ndarray, own_belonging: float, placement: Placement, voters: _Voters) -> Members:
    """`belonging` is how far each of the [M] prototypes bears the label."""
    typical = placement.offset + placement.variance + TINY  # the mean squared distance to a prototype
    count = cosines = distances = 0.0
    least = 2 * typical
    for i in range(len(belonging)):
        weight = belonging[i] * placement.fading[i]
        count += weight
        cosines += weight * placement.cosines[i]
        distances += weight * placement.distances[i]
        if belonging[i] > 0.5:
            least = min(least, placement.distances[i])
    return Members(
        log_share=np.log(_dot(belonging, voters.lasting) + _FLOOR / 3),
        log_recent_share=np.log(_dot(belonging, voters.recent) + _FLOOR),
        log_latest_share=np.log(_dot(belonging, voters.latest) + _FLOOR),
        log_near_votes=np.log(_dot(belonging, voters.near) + _FLOOR),
        log_wide_votes=np.log(_dot(belonging, voters.wide) + _FLOOR),
        affinity=cosines / (count + 2),
        log_nearest=_log_over_nearest(least, placement),
        remoteness=np.sqrt((distances / typical + 0.2) / (count + own_belonging + 0.1)),
    )


@kernel
def _lessons(
    k: int, chances: _Chances, prototypes: Prototypes, placement: Placement, voters: _Voters
) -> Lessons:
    count = near = wide = alike = all_alike = cosines = own_lesson = 0.0
    least = 2 * (placement.offset + placement.variance)
    for i in range(len(prototypes.ages)):
        sureness = prototypes.lessons[i]
        resemblance = sureness * chances.raw[prototypes.raw_labels[i]]
        all_alike += resemblance
        if sureness > 0 and prototypes.owners[i] == k:
            count += sureness
            near += voters.near_lessons[i]
            wide += voters.wide_lessons[i]
            alike += resemblance
            cosines += sureness * placement.cosines[i]
            least = min(least, placement.distances[i])
            if i == placement.nearest and placement.novelty < REPEAT:
                own_lesson = sureness
    near_votes = near / (voters.near_lessons.sum() + 0.3)
    return Lessons(
        log_count=np.log1p(count),
        near_votes=near_votes,
        log_near_votes=np.log1p(near_votes / _FLOOR),
        log_wide_votes=np.log1p(wide / (voters.wide_lessons.sum() + 0.3) / _FLOOR),
        log_confusion=np.log1p(alike / (all_alike + 1) / _FLOOR),
        affinity=cosines / (count + 2),
        closeness=np.exp(-_log_over_nearest(least, placement)) if count else 0.0,
        own_lesson=own_lesson,
    )


@kernel
def _variety(prototypes: Prototypes, placement: Placement, usual: Survey) -> Variety:
    classes = len(usual.bias)
    count = placement.fading.sum()
    spread = _dot(usual.spread, usual.spread) / classes + 0.05
    bias = _dot(usual.bias, usual.bias) / classes + 0.05
    lessons = agreed = 0.0
    for i in range(len(prototypes.ages)):
        lessons += prototypes.lessons[i]
        agreed += prototypes.lessons[i] * (prototypes.owners[i] == prototypes.raw_labels[i])
    return Variety(
        log_count=np.log(count),
        scarcity=1 / np.sqrt(count),
        log_classes=np.log(classes),
        log_variance=np.log(placement.variance + 0.01),
        raw_prior_entropy=_entropy(usual.raw_prior),
        prior_entropy=_entropy(usual.prior),
        log_raw_concentration=np.log(_dot(usual.raw_prior, usual.raw_prior)),
        log_concentration=np.log(_dot(usual.prior, usual.prior)),
        log_spread=np.log(spread),
        log_spread_over_bias=np.log(spread / bias),
        raw_sureness=usual.raw_sureness,
        sureness=usual.sureness,
        log_lessons=np.log1p(lessons),
        teacher_agreement=(2 * agreed - lessons) / (lessons + 2),
    )


@kernel
def _familiarity(
    own: np.ndarray,
    prototypes: Prototypes,
    placement: Placement,
    usual: Survey,
    voters: _Voters,
    near: np.ndarray,
) -> Familiarity:
    strange = strangeness(prototypes.vectors, near, placement.distances)
    variance = placement.variance + 0.003
    surprise = alignment = 0.0
    for k in range(len(own)):
        surprise += ((own[k] - usual.bias[k]) / usual.spread[k]) ** 2 / len(own)
    for i in range(len(prototypes.ages)):
        alignment += voters.lasting[i] * placement.cosines[i] ** 2
    return Familiarity(
        log_novelty=np.log(placement.novelty + 0.01),
        is_repeat=1.0 * (placement.novelty < REPEAT),
        log_offset=np.log(placement.offset / variance + 0.1),
        log_nearest=np.log(placement.distances[near[0]] / variance + 0.02),
        log_alignment=np.log(alignment + 1e-3),
        near_similarity=_dot(voters.near, placement.cosines),
        wide_similarity=_dot(voters.wide, placement.cosines),
        recent_similarity=_dot(voters.recent, placement.cosines),
        latest_similarity=_dot(voters.latest, placement.cosines),
        log_surprise=np.log(surprise + 0.1),
        strange_nearest=strange.nearest,
        strange_mean=strange.mean,
        strange_residual=strange.residual,
        lesson_closeness=np.exp(-_log_over_nearest(_nearest_lesson(prototypes, placement), placement)),
    )


@kernel
def _nearest_lesson(prototypes: Prototypes, placement: Placement) -> float:
    """The squared distance to it, which is infinite if there is none."""
    least = np.inf
    for i in range(len(prototypes.ages)):
        if prototypes.lessons[i] > 0:
            least = min(least, placement.distances[i])
    return least


@kernel
def _log_over_nearest(distance: float, placement: Placement) -> float:
    floor = REPEAT * placement.variance + TINY
    return float(np.log((distance + floor) / (placement.distances[placement.nearest] + floor)))


@kernel
def _entropy(probabilities: np.ndarray) -> float:
    """From 0 to 1."""
    total = 0.0
    for share in probabilities:
        total -= share * np.log(share + 1e-12)
    return float(total / np.log(max(len(probabilities), 2)))


@kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


@kernel
def _fill(row: np.ndarray, values: tuple[float, ...]) -> np.ndarray:
    """Write the values at the start of `row`, and return the rest of it."""
    for column in range(len(values)):
        row[column] = values[column]
    return row[len(values) :]
