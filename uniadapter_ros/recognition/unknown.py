"""Whether an object is none of the classes.

The softmax over a user's list cannot say: it gives every object to some class. So the classes compete
with all the everyday things that are not their kin. The constants were fitted on the sets of
benchmarks/real_sets.py.
"""

import math
import sys
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.size import RULED_OUT
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.kin import Kin

STRANGER = 0.5  # the chance of having no listed name above which an object is `unknown`

_WEIGHTS = {"image": 0.5, "shape": 0.65, "size": 0.8}  # of each kind of evidence
# How many nats better than the mean rival the classes must explain an object, by the evidence at hand.
_BARS = {
    frozenset({"image", "shape", "size"}): 2.2,
    frozenset({"shape", "size"}): 1.8,
    frozenset({"image", "size"}): 2.0,
    frozenset({"size"}): 0.6,
    frozenset({"image", "shape"}): 0.7,
    frozenset({"image"}): -0.2,
    frozenset({"shape"}): -0.5,
}
_MANY_CLASSES = 0.27  # the bar rises by this times the logarithm of their number, as one may fit by luck
_ENOUGH_POINTS = 256  # a sparser object resembles nothing well,
_SPARSE = 1.5  # so the bar falls by this times the logarithm of the shortfall,
_NO_COLOUR = 0.7  # by this where the image model sees no colour,
_OWN_THING = 1.5  # and by this for a class with no kin or a size of its own, which encoders know poorly
_SLOPE = 1.3  # from nats to the logit of the chance


class Judge:
    """Weighs the K classes against the T everyday things that are not their kin."""

    def __init__(self, classes: Sequence[ClassSpec], kin: Kin) -> None:
        self._kin = kin
        self._things = kin.members.shape[1]
        self._rivals = kin.rivals / np.count_nonzero(kin.rivals) if kin.rivals.any() else None  # [T] weights
        # A class in the table is the mixture of its kinds. Any other is, for one half, as it was worded.
        particular = [bool(spec.description or spec.dimensions) for spec in classes]
        as_worded = np.where((kin.doubts > 0) | particular, (1 + kin.doubts) / 2, 0)
        as_worded[[bool(spec.dimensions.size) for spec in classes]] = 1
        own_things = (kin.doubts == 1) | [bool(spec.dimensions) for spec in classes]
        allowances = np.exp(_OWN_THING * own_things)
        self._worded_weights = allowances * as_worded
        self._kind_weights = allowances * (1 - as_worded)

    def chance(self, evidence: Mapping[str, np.ndarray], sample: Sample) -> float:
        """The chance that an object is a stranger, from each kind's [T + K] support and its fullest view."""
        if not evidence:
            return 0.0
        support = np.add.reduce([_WEIGHTS[kind] * own for kind, own in evidence.items()])
        top = support.max()
        odds = np.exp(support - top)
        things = odds[: self._things]
        as_worded = odds[self._things :]
        as_kinds = self._kin.members @ things
        if "size" in evidence:
            as_kinds *= evidence["size"][self._things :] > RULED_OUT / 2  # in most of its views
        listed = self._worded_weights.dot(as_worded) + self._kind_weights.dot(as_kinds)
        # With every thing listed there is no rival, and chance itself takes its place.
        rival = np.exp(-top) if self._rivals is None else self._rivals.dot(things)
        bar = _BARS[frozenset(evidence)] + _MANY_CLASSES * math.log(len(as_kinds))
        bar += _SPARSE * math.log(min(len(sample.xyz) / _ENOUGH_POINTS, 1))
        if "image" in evidence and sample.rgb is None:
            bar -= _NO_COLOUR
        tiny = sys.float_info.min
        return float(expit(_SLOPE * (bar + math.log(rival + tiny) - math.log(listed + tiny))))
