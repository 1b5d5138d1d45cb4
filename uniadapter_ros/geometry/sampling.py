"""Choosing points, and bringing them to the unit sphere."""

import numpy as np

from uniadapter_ros.support.numerics import by_axis, kernel


def random_order(total: int, count: int) -> np.ndarray:
    """At most `count` distinct indices below `total`: shuffled, and the same on every call."""
    return np.random.default_rng(0).choice(total, min(total, count), replace=False)


def to_unit_sphere(xyz: np.ndarray) -> np.ndarray:
    """Subtract the mean of [n, 3] points and divide by the largest distance from it."""
    centred = xyz - xyz.mean(0)
    return centred / max(np.sqrt(np.einsum("ij,ij->i", centred, centred).max()), 1e-30)


def farthest_points(xyz: np.ndarray, count: int, excluded: float) -> np.ndarray:
    """Farthest point sampling of float32 [n, 3] points, from point 0.

    Points whose squared length is at most `excluded` are never added, as in pointnet2_ops.
    """
    axes = by_axis(xyz)
    nearest = np.full(len(xyz), 1e30, np.float32)
    if excluded >= 0:
        nearest[(axes * axes).sum(0).astype(np.float64) <= excluded] = -1
    chosen = np.zeros(count, np.int64)
    # Non-negative floats order like their bits, and an integer maximum vectorises.
    _choose_farthest(axes, nearest, nearest.view(np.int32), chosen)
    return chosen


@kernel
def _choose_farthest(axes: np.ndarray, nearest: np.ndarray, bits: np.ndarray, chosen: np.ndarray) -> None:
    last = 0
    for step in range(1, len(chosen)):
        x, y, z = axes[0, last], axes[1, last], axes[2, last]
        for i in range(len(nearest)):
            dx, dy, dz = axes[0, i] - x, axes[1, i] - y, axes[2, i] - z
            distance = dx * dx + dy * dy + dz * dz
            nearest[i] = distance if distance < nearest[i] else nearest[i]
        best = bits[0]
        for i in range(len(bits)):
            best = bits[i] if bits[i] > best else best
        last = 0
        while bits[last] != best:
            last += 1
        chosen[step] = last
