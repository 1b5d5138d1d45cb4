"""How far figures can be trusted, given that the answers about one object are not independent.

Answers are summed by group, such as a physical object, and it is the groups that count as samples.
"""

import math
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from uniadapter_ros.evaluation.metrics import LEVEL, standard_errors

LEAST_GROUPS = 10  # with fewer, a standard error is itself mostly noise
LEAST_CHANGED = 6  # groups; that five all change one way happens by chance once in 16 times
_FLIPS = 10_000

HELPED = "helped"
HURT = "hurt"
UNCHANGED = "unchanged"
WITHIN_NOISE = "within the noise"
TOO_FEW = "too few to tell"


class Groups:
    """One method's answers, and its right ones, in each group."""

    def __init__(self) -> None:
        self._answers: Counter[Hashable] = Counter()
        self._right: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self._answers)

    def add(self, group: Hashable, right: bool) -> None:
        self._answers[group] += 1
        if right:
            self._right[group] += 1

    def accuracy(self) -> dict[str, Any]:
        """The counts, and an interval in percent if there are groups enough."""
        answers = self._column(self._answers)
        right = self._column(self._right)
        return {
            "right": int(right.sum()),
            "answers": int(answers.sum()),
            "groups": len(self),
            "groups_with_mistakes": int(np.count_nonzero(right < answers)),
            "interval": _wilson(right, answers) if len(self) >= LEAST_GROUPS else None,
        }

    def change_over(self, baseline: "Groups") -> dict[str, Any]:
        """The paired difference in points from a method that gave answers about the same detections."""
        answers = self._column(self._answers)
        gains = self._column(self._right) - self._column(baseline._right)
        change = 100 * float(gains.sum() / answers.sum())
        bounds = None
        if len(self) >= LEAST_GROUPS:
            reach = 100 * standard_errors(len(self)) * _standard_error(gains, answers)
            bounds = [change - reach, change + reach]
        return {
            "change": change,
            "interval": bounds,
            "groups_better": int(np.count_nonzero(gains > 0)),
            "groups_worse": int(np.count_nonzero(gains < 0)),
            "finding": _finding(gains, bounds),
        }

    def _column(self, counts: Counter[Hashable]) -> np.ndarray:
        return np.array([counts[group] for group in self._answers])


def _finding(gains: np.ndarray, bounds: list[float] | None) -> str:
    if bounds is None:
        return TOO_FEW
    changed = gains[gains != 0]
    if not len(changed):
        return UNCHANGED
    if len(changed) < LEAST_CHANGED:
        return TOO_FEW
    low, high = bounds
    if low <= 0 <= high or _chance_by_luck(changed) > 1 - LEVEL:
        return WITHIN_NOISE
    return HELPED if low > 0 else HURT


def _standard_error(values: np.ndarray, answers: np.ndarray) -> float:
    """Of values.sum() / answers.sum(), where each of the [groups] entries is one sample."""
    residuals = values - answers * values.sum() / answers.sum()
    return float(math.sqrt(len(values)) * residuals.std(ddof=1) / answers.sum())


def _wilson(right: np.ndarray, answers: np.ndarray) -> list[float]:
    """Wilson's interval in percent, for as many independent answers as would vary this much."""
    share = float(right.sum() / answers.sum())
    error = _standard_error(right, answers)
    independent = float(len(answers))
    if error > 0:
        independent = min(share * (1 - share) / error**2, float(answers.sum()))
    weight = standard_errors(len(answers)) ** 2 / independent
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return [100 * max(middle - reach, 0), 100 * min(middle + reach, 1)]


def _chance_by_luck(gains: np.ndarray) -> float:
    """How often the total is as far from zero when each group's gain may as well have been a loss.

    Unlike the interval, this holds when a few groups carry most of the change.
    """
    rng = np.random.default_rng(0)
    totals = np.zeros(_FLIPS, int)
    for size, count in Counter(np.abs(gains).tolist()).items():
        positive = rng.binomial(count, 0.5, _FLIPS)
        totals += size * (2 * positive - count)
    return float(np.mean(np.abs(totals) >= abs(gains.sum())))
