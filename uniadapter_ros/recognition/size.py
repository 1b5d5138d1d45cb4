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
_SPECIMENS = {-1: 1 / 6, 0: 4 / 6, 1: 1 / 6}  # the chances of a small, a typical and a large one
_STUDENT_PEAK = 0.735  # the density at the centre, times the sum of the spreads on its two sides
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
        lengths = np.log(np.array([given[k].size[0] for k in self._lengthy]) + _NOISE)
        self._lengths = _Mixtures(
            lengths[None, None], np.ones((1, 1)), np.full(len(lengths), _LONGEST_SPREAD)
        )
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
        poses = _logarithms(_lying_each_way(sides))
        pose_chances = np.array([1 - toppled, toppled / 2, toppled / 2])
        spreads = np.array([_SPREADS[variation] for variation in variations])
        wide_spreads = np.maximum(spreads, _UNUSUAL_SPREAD)
        wide_spreads[len(table) :] = _SPREADS["high"]  # the user knows better than the table
        self._typical = _specimens(poses, pose_chances, spreads)
        self._unusual = _specimens(poses, pose_chances, wide_spreads)
        listed = np.asarray(kin.members.sum(0)).ravel()
        self._listed_things = listed / max(listed.sum(), np.finfo(float).tiny)

        typical = kin.members @ table.sides.max(1)
        stated = [max([each.min_size, *each.size]) for each in given]
        self.longest = float(max([0.0, *typical, *stated]))  # of the largest class, in metres

    def fits(self, sides: np.ndarray) -> np.ndarray:
        """[T + K] logarithms of how much likelier these sides are for each than for things in general."""
        things = len(everyday())
        seen = _logarithms(sides)
        typical = self._typical.densities(seen)
        unusual = self._unusual.densities(seen)
        densities = (1 - _UNUSUAL) * typical + _UNUSUAL * unusual
        general = max(densities[:things].mean(), np.finfo(float).tiny)
        ratios = densities / general
        # A class with no size is not just anything: it is likely on the scale of the others.
        others = self._listed_things @ unusual[:things] / general
        classes = self._kin.members @ ratios[:things] + self._kin.doubts * max(others, 1)
        classes[self._boxed] = ratios[things:]
        longest = sides.max()
        if self._lengthy:
            classes[self._lengthy] = self._lengths.densities(np.log([float(longest) + _NOISE])) / _ANY_LENGTH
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


class _Mixtures:
    """For each of R rows, a mixture of N Student's distributions over the logarithms of S sides."""

    def __init__(self, centres: np.ndarray, chances: np.ndarray, spreads: np.ndarray) -> None:
        """From [N, S, R] centres, [N, R] chances and [R] spreads."""
        # A partly hidden object is smaller than its class, never larger.
        downwards = np.hypot(spreads, _HIDDEN[: centres.shape[1], None])
        self._centres = np.ascontiguousarray(centres)
        self._peaks = np.ascontiguousarray(chances * (_STUDENT_PEAK / (spreads + downwards)).prod(0))
        self._above = 1 / (3 * spreads**2)
        self._below = 1 / (3 * downwards**2)

    def densities(self, seen: np.ndarray) -> np.ndarray:
        """The [R] densities at the [S] logarithms that were seen."""
        result = np.zeros(len(self._above))
        tails = np.ones(len(self._above))
        arrays = self._centres, self._peaks, self._above, self._below
        _add_densities(seen.astype(np.float64), *arrays, tails, result)
        return result


def _specimens(poses: np.ndarray, chances: np.ndarray, spreads: np.ndarray) -> _Mixtures:
    """A small, a typical and a large specimen in each of [R, 3, 3] poses, which have [3, R] chances."""
    centres = [poses.transpose(1, 2, 0) + step * _COMMON_SCALE * spreads for step in _SPECIMENS]
    shares = [share * chances for share in _SPECIMENS.values()]
    return _Mixtures(np.concatenate(centres), np.concatenate(shares), spreads)


@kernel
def _add_densities(
    seen: np.ndarray,
    centres: np.ndarray,
    peaks: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    tails: np.ndarray,
    result: np.ndarray,
) -> None:
    for part in range(len(centres)):
        for side in range(len(seen)):
            logarithm = seen[side]
            for row in range(len(result)):
                error = logarithm - centres[part, side, row]
                upwards = above[row]
                downwards = below[side, row]
                tails[row] *= 1 + error * error * (upwards if error > 0 else downwards)
        for row in range(len(result)):
            result[row] += peaks[part, row] / (tails[row] * tails[row])
            tails[row] = 1.0
