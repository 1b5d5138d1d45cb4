"""Neighbourhood tests on a shuffled sample of an object, where any prefix is a fair sample."""

import math
import statistics

import numpy as np

from uniadapter_ros.support.numerics import by_axis, kernel

REFERENCE = 1024  # points that stand for the whole object
_PROBES = 33  # points at which the spacing is measured
_BLOCK = 128  # points that are compared before a search may end
_NONE = np.int32(0x7F000000)  # the bits of a float32 beyond any distance


def spacing(xyz: np.ndarray) -> float:
    """The typical distance from one of these float32 points to its fourth nearest other."""
    fourth = np.empty(min(len(xyz), _PROBES), np.float32)
    squared = np.empty(len(xyz), np.float32)
    # Their bits are ordered like the floats, and quicker to reduce.
    _fourth_nearest(by_axis(xyz), squared, squared.view(np.int32), fourth.view(np.int32))
    return math.sqrt(statistics.median(fourth.tolist()))


@kernel
def _fourth_nearest(axes: np.ndarray, squared: np.ndarray, bits: np.ndarray, fourth: np.ndarray) -> None:
    for probe in range(len(fourth)):
        x, y, z = axes[0, probe], axes[1, probe], axes[2, probe]
        for i in range(len(squared)):
            dx, dy, dz = axes[0, i] - x, axes[1, i] - y, axes[2, i] - z
            squared[i] = dx * dx + dy * dy + dz * dz
        last = np.int32(0)
        for _ in range(4):  # repeats of a point, and equal distances, count once
            following = _NONE
            for i in range(len(bits)):
                further = bits[i] if bits[i] > last else _NONE
                following = further if further < following else following
            last = last if following == _NONE else following
        fourth[probe] = last


def has_neighbours(queries: np.ndarray, xyz: np.ndarray, radius: float, count: int) -> np.ndarray:
    """For each float32 query, whether `count` of the points `xyz` lie within `radius`."""
    result = np.zeros(len(queries), bool)
    _find_neighbours(by_axis(queries), by_axis(xyz), np.float32(radius * radius), count, result)
    return result


@kernel
def _find_neighbours(
    queries: np.ndarray, axes: np.ndarray, reach: np.float32, count: int, result: np.ndarray
) -> None:
    size = axes.shape[1]
    for q in range(len(result)):
        x, y, z = queries[0, q], queries[1, q], queries[2, q]
        found = 0
        for start in range(0, size, _BLOCK):
            for offset in range(_BLOCK if start + _BLOCK < size else size - start):
                i = np.uintp(start + offset)  # an index that might be negative would not vectorise
                dx, dy, dz = axes[0, i] - x, axes[1, i] - y, axes[2, i] - z
                found += dx * dx + dy * dy + dz * dz <= reach
            if found >= count:
                result[q] = True
                break


def connected_share(xyz: np.ndarray, radius: float) -> float:
    """The share of float32 points that hops of at most `radius` join to the first."""
    return _count_connected(by_axis(xyz), np.float32(radius * radius)) / len(xyz)


@kernel
def _count_connected(axes: np.ndarray, reach: np.float32) -> int:
    reached = 1
    visited = 0
    while visited < reached:  # reached points are swapped to the front
        x, y, z = axes[0, visited], axes[1, visited], axes[2, visited]
        for other in range(reached, axes.shape[1]):
            i = np.uintp(other)
            dx, dy, dz = axes[0, i] - x, axes[1, i] - y, axes[2, i] - z
            if dx * dx + dy * dy + dz * dz <= reach:
                for axis in range(3):
                    axes[axis, i], axes[axis, reached] = axes[axis, reached], axes[axis, i]
                reached += 1
        visited += 1
    return reached


def without_strays(xyz: np.ndarray, step: float) -> np.ndarray:
    """Indices of the points that belong to the object, given its `spacing`."""
    kept = np.flatnonzero(has_neighbours(xyz, xyz[:REFERENCE], 2.5 * step, 3))
    if len(kept) < 0.7 * len(xyz):  # an uneven object, not a few strays
        kept = np.arange(len(xyz))
    # A small dense clump, such as a bit of wall behind the object, shows as a gap in the radii.
    offsets = by_axis(xyz.take(kept, 0))
    offsets -= offsets.mean(1, keepdims=True)
    radii = np.sqrt(np.einsum("ji,ji->i", offsets, offsets))
    outer = np.sort(radii)[int(0.88 * len(radii)) :]
    gaps = np.flatnonzero(outer[1:] > 1.6 * outer[:-1] + 2.5 * step)
    return kept[radii <= outer[gaps[0]]] if len(gaps) else kept
