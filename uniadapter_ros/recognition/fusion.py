"""One set of probabilities from those of several channels."""

from collections.abc import Sequence

import numpy as np

from uniadapter_ros.recognition.channel import Channel
from uniadapter_ros.support.numerics import softmax

SUPERVISED_WEIGHT = 0.5  # an encoder trained on CAD is surer on real sensors than it should be
_DOUBT = 0.01  # the chance that a channel is simply wrong, so that none can veto a name alone


def fuse(opinions: Sequence[tuple[Channel, np.ndarray]]) -> np.ndarray:
    """[K] probabilities, as the weighted product of each channel's. A lone channel's stand as they are."""
    if len(opinions) == 1 or not len(opinions[0][1]):
        return opinions[0][1]
    return softmax(np.sum([_log_odds(channel, probabilities) for channel, probabilities in opinions], 0))


def _log_odds(channel: Channel, probabilities: np.ndarray) -> np.ndarray:
    """[K]: how far a channel puts each name above or below chance; 0 for names that it does not know."""
    odds = np.zeros(len(probabilities))
    familiar = probabilities[channel.familiar]
    if familiar.sum() > 0:
        over_chance = len(familiar) * familiar / familiar.sum()
        odds[channel.familiar] = np.log((1 - _DOUBT) * over_chance + _DOUBT)
    return odds * SUPERVISED_WEIGHT if channel.encoder.trained_on else odds
