"""Which points of a cloud a sensor would see."""

import numpy as np

from uniadapter_ros.support.numerics import by_axis, kernel, unit


def direction(azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector at these angles, in radians from +X and above the horizon."""
    flat = np.cos(elevation)
    return np.array([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])


def camera_axes(towards_camera: np.ndarray) -> np.ndarray:
    """Rows right, down and forward of an upright camera that looks back along this vector."""
    forward = -unit(towards_camera)
    right = unit(np.array([forward[1] + 1e-9, -forward[0], 0.0]))
    return np.stack([right, np.cross(forward, right), forward])


@kernel
def _count_blockers(view: np.ndarray, reach: np.float32, margin: np.float32, blockers: np.ndarray) -> None:
    for i in range(len(blockers)):
        x, y, ahead = view[0, i], view[1, i], view[2, i] - margin
        count = 0
        for j in range(len(blockers)):
            dx, dy = view[0, j] - x, view[1, j] - y
            count += (dx * dx + dy * dy < reach) & (view[2, j] < ahead)
        blockers[i] = count


def visible(xyz: np.ndarray, towards_camera: np.ndarray, radius: float) -> np.ndarray:
    """[n]: whether each point of a unit-sphere cloud is seen from afar. Each stands for a disc of surface."""
    view = by_axis(xyz[:, :3] @ camera_axes(towards_camera).T)
    blockers = np.empty(len(xyz), np.int64)
    _count_blockers(view, np.float32(radius * radius), np.float32(2.5 * radius), blockers)
    return blockers == 0


def one_sided(xyz: np.ndarray, towards_camera: np.ndarray, radius: float = 0.06) -> np.ndarray:
    """The points that are `visible`."""
    return xyz[visible(xyz, towards_camera, radius)]


@kernel
def draw_triangle(p: np.ndarray, a: int, b: int, c: int, depth: np.ndarray) -> None:
    """Lower `depth` under the triangle of rows a, b and c of `p` (column, row, depth)."""
    ax, ay, bx, by, cx, cy = p[a, 0], p[a, 1], p[b, 0], p[b, 1], p[c, 0], p[c, 1]
    area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
    if abs(area) < 1e-9:
        return
    front = min(p[a, 2], p[b, 2], p[c, 2])
    for row in range(max(0, int(min(ay, by, cy) + 1)), min(len(depth), int(max(ay, by, cy) + 1))):
        for column in range(max(0, int(min(ax, bx, cx) + 1)), min(depth.shape[1], int(max(ax, bx, cx) + 1))):
            if depth[row, column] <= front:
                continue
            v = ((column - ax) * (cy - ay) - (cx - ax) * (row - ay)) / area
            w = ((bx - ax) * (row - ay) - (column - ax) * (by - ay)) / area
            u = 1 - v - w
            z = u * p[a, 2] + v * p[b, 2] + w * p[c, 2]
            if min(u, v, w) >= 0 and z < depth[row, column]:
                depth[row, column] = z
