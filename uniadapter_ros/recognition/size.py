"""Real size as evidence: how well an object's box fits each everyday thing and each class."""

from collections.abc import Sequence

import numpy as np

from uniadapter_ros.support.numerics import kernel
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.everyday import everyday
from uniadapter_ros.vocabulary.kin import Kin

# Sides are compared by their logarithms, under Student's distribution with three degrees of freedom.
_SPREADS = {"low": 0.13, "medium": 0.2, "high": 0.33, "any": 0.8}  # by the table's `variation`
_HIDDEN = np.array([0.1, 0.4, 0.3])  # further spread, downwards only, of the length, width and height seen
_NOISE = 0.01  # metres added to every side, so that thin ones do not count for much
_ROUGHNESS = 0.05  # of the longest side, likewise
_COMMON_SCALE = 1.7  # spreads by which all sides of a large or a small specimen differ together
_TOPPLED = 0.3  # the chance that a thing which topples lies on another side
_RARELY_TOPPLED = 0.02  # and that any other does
_UNUSUAL = 0.2  # the chance of a specimen, or a segment, that the table did not have in mind
_UNUSUAL_SPREAD = 0.6
_LEAST_FIT = 1e-3  # the chance that a box is simply wrong, so that size alone cannot veto a name

_ANY_LENGTH = 1 / 6  # the density of the longest side's logarithm, over all things
_LONGEST_SPREAD = 0.15  # where a class gives only its longest side
_LONGEST = 30.0  # metres, where a class has a lower limit alone
_LEAST_SPAN = 0.3  # between the logarithms of two limits
_LIMIT_SLACK = 0.02  # the share by which a box may pass a class's limits, as noise makes it do
RULED_OUT = -30.0  # the fit of a class whose limits an object breaks


class Sizes:
    """The typical sizes of T things, then of K classes."""

    def __init__(self, classes: Sequence[ClassSpec], kin: Kin) -> None:
        table = everyday()
        self._kin = kin
        given = [spec.dimensions for spec in classes]
        self._boxed = [k for k, each in enumerate(given) if len(each.size) == 3]
        self._lengthy = [k for k, each in enumerate(given) if len(each.size) == 1]
        self._lengths = np.array([given[k].size[0] for k in self._lengthy])
        self._least = np.array([each.min_size for each in given]) * (1 - _LIMIT_SLACK)
        self._most = np.array([each.max_size for each in given]) * (1 + _LIMIT_SLACK)
        # Limits with no size say that any length between them is typical, whatever the table has.
        spans = np.log(self._most.clip(max=_LONGEST) / self._least.clip(min=_NOISE)).clip(min=_LEAST_SPAN)
        only_limited = [each.is_limited and not each.size for each in given]
        self._within_limits = np.where(only_limited, np.maximum(1 / (_ANY_LENGTH * spans), 1), 0)

        # A class with a box of its own is one more row. Users do not all give the height last.
        sides = np.array([*table.sides, *(given[k].size for k in self._boxed)])
        topples = np.append(table.topples, np.ones(len(self._boxed), bool))
        variations = [*table.variations, *["low"] * len(self._boxed)]
        toppled = np.where(topples, _TOPPLED, _RARELY_TOPPLED)
        self._poses = _logarithms(_lying_each_way(sides))
        self._pose_chances = np.column_stack([1 - toppled, toppled / 2, toppled / 2])
        self._spreads = np.array([_SPREADS[variation] for variation in variations])
        self._wide_spreads = np.maximum(self._spreads, _UNUSUAL_SPREAD)
        self._wide_spreads[len(table) :] = _SPREADS["high"]  # the user knows better than the table
        listed = np.asarray(kin.members.sum(0)).ravel()
        self._listed_things = listed / max(listed.sum(), np.finfo(float).tiny)

        typical = kin.members @ table.sides.max(1)
        stated = [max([each.min_size, *each.size]) for each in given]
        self.longest = float(max([0.0, *typical, *stated]))  # of the largest class, in metres

    def fits(self, sides: np.ndarray) -> np.ndarray:
        """[T + K] logarithms of how much likelier these sides are for each than for things in general."""
        things = len(everyday())
        seen = _logarithms(sides)
        typical = _densities(seen, self._poses, self._pose_chances, self._spreads)
        unusual = _densities(seen, self._poses, self._pose_chances, self._wide_spreads)
        densities = (1 - _UNUSUAL) * typical + _UNUSUAL * unusual
        general = max(densities[:things].mean(), np.finfo(float).tiny)
        ratios = densities / general
        # A class with no size is not just anything: it is likely on the scale of the others.
        others = self._listed_things @ unusual[:things] / general
        classes = self._kin.members @ ratios[:things] + self._kin.doubts * max(others, 1)
        classes[self._boxed] = ratios[things:]
        longest = sides.max()
        errors = np.log((longest + _NOISE) / (self._lengths + _NOISE))
        classes[self._lengthy] = [_density(e, _LONGEST_SPREAD, _HIDDEN[0]) / _ANY_LENGTH for e in errors]
        classes = np.maximum(classes, self._within_limits)
        fits = np.log(np.concatenate([ratios[:things], classes]) + _LEAST_FIT)
        fits[things:][(longest < self._least) | (longest > self._most)] = RULED_OUT
        return fits


def _lying_each_way(sides: np.ndarray) -> np.ndarray:
    """[n, 3] -> [n, 3, 3]: the length, width and height as it stands, and on each other side."""
    poses = sides[:, [[0, 1, 2], [0, 2, 1], [1, 2, 0]]]
    poses[..., :2] = -np.sort(-poses[..., :2])
    return poses


def _logarithms(sides: np.ndarray) -> np.ndarray:
    return np.log(sides + _NOISE + _ROUGHNESS * sides.max(-1, keepdims=True))


@kernel
def _density(error: float, spread: float, hidden: float) -> float:
    """Of an error in a side's logarithm. A partly hidden object is smaller than its class, never larger."""
    downwards = np.sqrt(spread * spread + hidden * hidden)
    deviations = error / (spread if error > 0 else downwards)
    return 0.735 / (spread + downwards) / (1 + deviations * deviations / 3) ** 2  # 0.735 normalises it


@kernel
def _densities(seen: np.ndarray, poses: np.ndarray, chances: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """For each row, summed over its poses and over a small, a typical and a large specimen."""
    result = np.zeros(len(poses))
    for row in range(len(poses)):
        for pose in range(3):
            for step in range(-1, 2):
                density = chances[row, pose] * (1 / 6 if step else 4 / 6)
                for side in range(3):
                    error = seen[side] - poses[row, pose, side] - step * _COMMON_SCALE * spreads[row]
                    density *= _density(error, spreads[row], _HIDDEN[side])
                result[row] += density
    return result
