"""Neighbourhood tests on a shuffled sample of an object, where any prefix is a fair sample."""

import numpy as np

from uniadapter_ros.support.numerics import kernel

REFERENCE = 1024  # points that stand for the whole object


@kernel
def spacing(xyz: np.ndarray) -> float:
    """The typical distance from one of these float32 points to its fourth nearest other."""
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    fourth = np.zeros(min(len(x), 33), np.float32)
    squared = np.empty(len(x), np.float32)
    bits = squared.view(np.int32)  # ordered like the floats, and quicker to reduce
    for probe in range(len(fourth)):
        for i in range(len(x)):
            squared[i] = (x[i] - x[probe]) ** 2 + (y[i] - y[probe]) ** 2 + (z[i] - z[probe]) ** 2
        last, none = np.int32(0), np.int32(0x7F000000)
        for _ in range(4):  # repeats of a point, and equal distances, count once
            following = none
            for i in range(len(x)):
                following = min(following, bits[i] if bits[i] > last else none)
            last = last if following == none else following
        fourth.view(np.int32)[probe] = last
    return float(np.sqrt(np.median(fourth)))


@kernel
def has_neighbours(queries: np.ndarray, xyz: np.ndarray, radius: float, count: int) -> np.ndarray:
    """For each float32 query, whether `count` of the points `xyz` lie within `radius`."""
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    reach = np.float32(radius * radius)
    result = np.zeros(len(queries), np.bool_)
    for q in range(len(queries)):
        qx, qy, qz, found = queries[q, 0], queries[q, 1], queries[q, 2], np.int32(0)
        for start in range(0, len(x), 128):
            bx, by, bz = x[start : start + 128], y[start : start + 128], z[start : start + 128]
            for i in range(len(bx)):
                found += np.int32((bx[i] - qx) ** 2 + (by[i] - qy) ** 2 + (bz[i] - qz) ** 2 <= reach)
            if found >= count:
                result[q] = True
                break
    return result


@kernel
def connected_share(xyz: np.ndarray, radius: float) -> float:
    """The share of float32 points that hops of at most `radius` join to the first."""
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    reach, reached, visited = np.float32(radius * radius), 1, 0
    while visited < reached:  # reached points are swapped to the front
        px, py, pz = x[visited], y[visited], z[visited]
        for i in range(reached, len(x)):
            if (x[i] - px) ** 2 + (y[i] - py) ** 2 + (z[i] - pz) ** 2 <= reach:
                for axis in (x, y, z):
                    axis[i], axis[reached] = axis[reached], axis[i]
                reached += 1
        visited += 1
    return reached / len(x)


def without_strays(xyz: np.ndarray, step: float) -> np.ndarray:
    """Indices of the points that belong to the object, given its `spacing`."""
    kept = np.flatnonzero(has_neighbours(xyz, xyz[:REFERENCE], 2.5 * step, 3))
    if len(kept) < 0.7 * len(xyz):  # an uneven object, not a few strays
        kept = np.arange(len(xyz))
    # A small dense clump, such as a bit of wall behind the object, shows as a gap in the radii.
    offsets = xyz[kept] - xyz[kept].mean(0)
    radii = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    outer = np.sort(radii)[int(0.88 * len(radii)) :]
    gaps = np.flatnonzero(outer[1:] > 1.6 * outer[:-1] + 2.5 * step)
    return kept[radii <= outer[gaps[0]]] if len(gaps) else kept
