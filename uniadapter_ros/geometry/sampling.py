"""Choosing points, and bringing them to the unit sphere."""

import numpy as np

from uniadapter_ros.support.numerics import kernel


def random_order(total: int, count: int) -> np.ndarray:
    """At most `count` distinct indices below `total`: shuffled, and the same on every call."""
    return np.random.default_rng(0).choice(total, min(total, count), replace=False)


def to_unit_sphere(xyz: np.ndarray) -> np.ndarray:
    """Subtract the mean of [n, 3] points and divide by the largest distance from it."""
    centred = xyz - xyz.mean(0)
    return centred / max(np.sqrt(np.einsum("ij,ij->i", centred, centred).max()), 1e-30)


@kernel
def farthest_points(xyz: np.ndarray, count: int, excluded: float) -> np.ndarray:
    """Farthest point sampling of float32 [n, 3] points, from point 0.

    Points whose squared length is at most `excluded` are never added, as in pointnet2_ops.
    """
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    nearest = np.where(x * x + y * y + z * z <= excluded, np.float32(-1), np.float32(1e30))
    # Non-negative floats order like their bits, and an integer maximum vectorises.
    bits = nearest.view(np.int32)
    chosen = np.zeros(count, np.int64)
    for step in range(1, count):
        last = chosen[step - 1]
        cx, cy, cz = x[last], y[last], z[last]
        for i in range(len(x)):
            distance = (x[i] - cx) ** 2 + (y[i] - cy) ** 2 + (z[i] - cz) ** 2
            nearest[i] = distance if distance < nearest[i] else nearest[i]
        best = bits[0]
        for i in range(len(x)):
            best = max(best, bits[i])
        while bits[chosen[step]] != best:
            chosen[step] += 1
    return chosen
