"""A sensor's lines of sight, and what they say about points that were seen before."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from uniadapter_ros.support.numerics import unit

_NEAREST = 4  # rays around a point; the shortest of them speaks for it
_DEPTH_ERROR = 0.005  # of the range
_CELLS = 32  # along a unit vector, so that a cell is about two degrees


class Verdicts(NamedTuple):
    """What the rays say about [n] points. A point that is none of these was met by a ray."""

    passed: np.ndarray  # the sensor saw what lies behind it
    hidden: np.ndarray  # something lies before it
    blank: np.ndarray  # nothing was measured in its direction


class Rays:
    """The lines from a sensor's [3] place to the [n, 3] points that it measured."""

    def __init__(self, origin: np.ndarray, xyz: np.ndarray) -> None:
        self._origin = origin
        self._lengths = np.append(np.linalg.norm(xyz - origin, axis=1), np.inf)  # the last is for no ray
        self._tree = cKDTree(unit(xyz - origin), balanced_tree=False, compact_nodes=False)

    def judge(self, xyz: np.ndarray, tolerance: float, least_angle: float = 0) -> Verdicts:
        """A ray meets a point that it comes within `tolerance` metres of, or `least_angle` radians."""
        ranges = np.linalg.norm(xyz - self._origin, axis=1)
        angle = max(tolerance / max(float(np.median(ranges)), tolerance), least_angle)
        _, nearest = self._tree.query(unit(xyz - self._origin), _NEAREST, distance_upper_bound=angle)
        shortest = self._lengths[nearest].min(1)
        margins = tolerance + _DEPTH_ERROR * ranges
        blank = np.isinf(shortest)
        return Verdicts(~blank & (shortest > ranges + margins), shortest < ranges - margins, blank)


class FieldOfView:
    """The directions, in a sensor's own frame, and the range in which it has measured anything."""

    def __init__(self) -> None:
        self.reach = 0.0
        self._cells = np.zeros((2 * _CELLS + 1,) * 3, bool)

    def widen(self, xyz: np.ndarray) -> None:
        self._cells[_cells_of(xyz)] = True
        self.reach = max(self.reach, float(np.linalg.norm(xyz, axis=1).max(initial=0)))

    def holds(self, xyz: np.ndarray) -> np.ndarray:
        """[n]: whether each point lies in such a direction."""
        return self._cells[_cells_of(xyz)]


def _cells_of(xyz: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple((_CELLS * unit(xyz) + (_CELLS + 0.5)).astype(int).T)
