"""One set of probabilities from those of several channels, and from size.

It is their weighted product. The weights were fitted on the sets of benchmarks/real_sets.py.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.channel import Channel
from uniadapter_ros.support.numerics import over_chance, softmax


class Weights(NamedTuple):
    open: float  # of an encoder that knows every name
    trained: float  # of a supervised encoder, on the names that it was trained on
    untrained: float  # and on the others
    size: float
    # Each adapter corrects its own encoder's bias, and so do the other channels. In full, that would be
    # done twice, so beside another channel only these shares of a correction count.
    open_adapted: float
    supervised_adapted: float


class Opinion(NamedTuple):
    """One channel's [K] probabilities."""

    channel: Channel
    adapted: np.ndarray
    unadapted: np.ndarray


# A small object, or a photograph, is clear to an image model. A rendering of a rough scan is not.
_CLEAR = Weights(open=0.95, trained=0.8, untrained=0.35, size=0.85, open_adapted=0.4, supervised_adapted=0)
_ROUGH = Weights(open=0.5, trained=0.58, untrained=0.33, size=0.75, open_adapted=0.5, supervised_adapted=0.25)
_SMALL = 0.35  # metres, up to which an object counts as clear
_LARGE = 0.9  # and from which as rough
_HALF_ROUGH = 0.5
_ALONE = 1.05  # how much more a lone channel counts, with no other to repeat what it says
_LEAST = 1e-6  # probability, so that no channel can veto a name


def roughness(sample: Sample, in_metres: bool, photographed: bool) -> float:
    """How rough a view is, from 0 to 1. One of unknown size is half way, and a colourless one at least so."""
    if photographed:
        return 0.0
    if not in_metres:
        return _HALF_ROUGH
    by_size = math.log(max(*sample.sides.tolist(), _SMALL) / _SMALL) / math.log(_LARGE / _SMALL)
    least = _HALF_ROUGH if sample.rgb is None else 0.0
    return min(max(by_size, least), 1.0)


def fuse(opinions: Sequence[Opinion], fits: np.ndarray | None, rough: float) -> np.ndarray:
    """[K] probabilities, from each channel's and the [K] fits of size. A lone channel's stand unchanged."""
    if len(opinions) == 1 and fits is None:
        return opinions[0].adapted
    weights = Weights(*(clear + rough * (other - clear) for clear, other in zip(_CLEAR, _ROUGH, strict=True)))
    logits = 0.0 if fits is None else weights.size * fits
    if len(opinions) == 1:
        return softmax(_ALONE * (logits + _logits(opinions[0].channel, opinions[0].adapted, weights)))
    for channel, adapted, unadapted in opinions:
        share = weights.supervised_adapted if channel.encoder.trained_on else weights.open_adapted
        logits += share * _logits(channel, adapted, weights)
        logits += (1 - share) * _logits(channel, unadapted, weights)
    return softmax(np.asarray(logits))


def _logits(channel: Channel, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    if not channel.encoder.trained_on:
        return weights.open * np.log(probabilities + _LEAST)
    own = np.where(channel.familiar, weights.trained, weights.untrained)
    own[channel.meaningless] = 0
    return own * np.log(over_chance(probabilities))
