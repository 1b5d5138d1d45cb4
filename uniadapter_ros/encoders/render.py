"""Pictures of a cloud that an image model recognises: a closed, shaded surface on white.

Every small triangle between a point and two of its neighbours is drawn. Their front envelope keeps
faces flat and legs thin, where discs or spheres would make everything lumpy.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from uniadapter_ros.geometry.visibility import camera_axes
from uniadapter_ros.support.numerics import kernel, unit

# Tuned on the ModelNet40 training split, ycb and restaurant_sim. Smooth beats detailed.
NEIGHBOURS = 20
REACH = 1.7  # the longest triangle edge, in distances to the last neighbour
CLOSE = 0.3  # the radius of holes that are filled, in the same unit
FILL = 0.75  # of the picture's width
BLUR = 3.5  # of the surface normals, in pixels
BASE = 0.8  # the grey of a cloud with no colour
AMBIENT = 0.5  # the share of the light that comes from all sides
DEPTH_SHADE = 0.55  # how much darker the furthest point is
COLOUR_SHADE = 0.7  # how much of the shading a coloured surface gets
EXPOSE = 0.9  # the level that a dark cloud's highlights are raised towards
_WIDEST_HOLE = 15  # pixels that are closed
_NEUTRAL_SHADE = 0.7  # which leaves a colour as it is
_COLOUR_BLUR = 0.7  # pixels
_EDGE_BLUR = 1.2  # pixels
_EDGE_START = 0.15  # the blurred coverage at which the outline begins,
_EDGE_WIDTH = 0.3  # and over which it becomes opaque
_EMPTY = 1e9
_NO_AREA = 1e-6  # square pixels
_MARGIN = 18  # pixels around the object that the blurs can reach
_LANES = 32  # pixels that one round of a vectorised loop takes
_LIGHT = unit(np.array([0.35, 0.6, 0.7], np.float32))  # from above the camera's left shoulder


class Surface:
    """An [n, 6] unit-sphere cloud, ready to be pictured. One colour throughout counts as none."""

    def __init__(self, cloud: np.ndarray) -> None:
        self._xyz = cloud[:, :3].astype(np.float64)
        self._rgb = cloud[:, 3:] if np.ptp(cloud[:, 3:], axis=0).any() else None
        self.coloured = self._rgb is not None
        self._tree = cKDTree(self._xyz)
        distances, self._neighbours = self._tree.query(self._xyz, range(1, min(NEIGHBOURS, len(cloud)) + 1))
        self._spacing = float(np.median(distances[:, -1]))

    def picture(self, towards_camera: np.ndarray, size: int) -> np.ndarray:
        """An orthographic [size, size, 3] view, with values from 0 to 1."""
        axes = camera_axes(towards_camera)
        view = self._xyz @ axes.T
        middle = (view.min(0) + view.max(0)) / 2
        scale = FILL * size / max(np.ptp(view, axis=0)[:2].max(), 1e-6)
        spacing = self._spacing * scale
        pixels = (view - middle) * scale + size / 2
        depth = np.full((size, size), _EMPTY, np.float32)
        scratch = np.empty((3, size * size + _LANES), np.float32)
        _rasterise(pixels, self._neighbours, REACH * spacing, depth, scratch)

        # Only the object and its margin are worked on. The rest stays white.
        left, top = np.maximum(pixels.min(0)[:2].astype(int) - _MARGIN, 0)
        right, bottom = pixels.max(0)[:2].astype(int) + _MARGIN
        # Close the pinholes that random sampling leaves.
        hole = min(2 * int(CLOSE * spacing) + 1, _WIDEST_HOLE)
        depth = ndimage.grey_opening(depth[top:bottom, left:right], hole)
        covered = depth < _EMPTY
        rows, columns = ndimage.distance_transform_edt(~covered, return_distances=False, return_indices=True)
        nearest_covered = rows * depth.shape[1] + columns
        shade = _shade(depth.take(nearest_covered), size)
        colour = BASE * shade
        if self._rgb is not None:
            rows, columns = np.nonzero(covered)
            places = np.column_stack([columns + left, rows + top, depth[covered]])
            paint = np.zeros((3, depth.size), np.float32)
            paint[:, covered.ravel()] = self._colours(((places - size / 2) / scale + middle) @ axes).T
            colour = ndimage.gaussian_filter(paint.take(nearest_covered, 1), (0, _COLOUR_BLUR, _COLOUR_BLUR))
            colour *= 1 + COLOUR_SHADE * (shade - _NEUTRAL_SHADE)
        coverage = ndimage.gaussian_filter(covered.astype(np.float32), _EDGE_BLUR)
        opacity = np.clip((coverage - _EDGE_START) / _EDGE_WIDTH, 0, 1)
        planes = np.ones((3, size, size), np.float32)
        planes[:, top:bottom, left:right] = np.clip(opacity * colour + 1 - opacity, 0, 1)
        return planes.transpose(1, 2, 0)

    def _colours(self, places: np.ndarray) -> np.ndarray:
        """The surface's [n, 3] colours at [n, 3] places, brightened if the cloud is dark."""
        assert self._rgb is not None
        first, second = self._tree.query(places, 2)[1].T
        exposure = np.clip(EXPOSE / (np.quantile(self._rgb.max(1), 0.95) + 1e-6), 1, 2)
        return (self._rgb.take(first, 0) + self._rgb.take(second, 0)) * (exposure / 2)


def _shade(depth: np.ndarray, size: int) -> np.ndarray:
    """Brightness of a matte surface that also darkens with distance."""
    down, across = (ndimage.gaussian_filter(np.clip(g, -4, 4), BLUR) for g in np.gradient(depth))
    light = np.abs(_LIGHT[2] - _LIGHT[0] * across - _LIGHT[1] * down) / np.sqrt(across**2 + down**2 + 1)
    distance = (depth - depth.min()) / max(float(np.ptp(depth)), size / 4)
    return (AMBIENT + (1 - AMBIENT) * light) * (1 - DEPTH_SHADE * distance)


@kernel
def _rasterise(
    p: np.ndarray, neighbours: np.ndarray, reach: float, depth: np.ndarray, scratch: np.ndarray
) -> None:
    """Lower `depth` under each point of `p` (column, row, depth) and under its fan of triangles.

    A fan is drawn in a window of its own, laid out flat in `scratch`, so that a triangle is one long
    loop with no branch, which vectorises.
    """
    xs, ys, zs = scratch[0], scratch[1], scratch[2]
    zero, one, empty = np.float32(0), np.float32(1), np.float32(_EMPTY)
    for a in range(len(p)):
        ax, ay, az = p[a, 0], p[a, 1], p[a, 2]
        column, row = int(ax + 0.5), int(ay + 0.5)
        depth[row, column] = min(depth[row, column], az)
        left, right, top, bottom = column, column, row, row
        count = 0  # of the neighbours within reach, which come first
        while count < neighbours.shape[1] and _squared(p, a, neighbours[a, count]) < reach * reach:
            b = neighbours[a, count]
            left, right = min(left, int(p[b, 0]) + 1), max(right, int(p[b, 0]))
            top, bottom = min(top, int(p[b, 1]) + 1), max(bottom, int(p[b, 1]))
            count += 1
        width = right + 1 - left
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                at = (row - top) * width + column - left
                xs[at], ys[at], zs[at] = column - ax, row - ay, empty
        for j in range(1, count, 2):
            for k in range(j + 1, count):
                b, c = neighbours[a, j], neighbours[a, k]
                bx, by, cx, cy = p[b, 0] - ax, p[b, 1] - ay, p[c, 0] - ax, p[c, 1] - ay
                area = bx * cy - cx * by
                if abs(area) < _NO_AREA or _squared(p, b, c) >= reach * reach:
                    continue
                vx, vy = np.float32(cy / area), np.float32(-cx / area)
                wx, wy = np.float32(-by / area), np.float32(bx / area)
                bz, cz = np.float32(p[b, 2] - az), np.float32(p[c, 2] - az)
                start = (int(min(ay, min(p[b, 1], p[c, 1]))) + 1 - top) * width
                end = (int(max(ay, max(p[b, 1], p[c, 1]))) + 1 - top) * width
                # Unsigned, so that no index is checked for wrapping. Whole vectors leave no remainder.
                for step in range(np.uint64((end - start + _LANES - 1) // _LANES * _LANES)):
                    i = np.uint64(start) + step
                    v = vx * xs[i] + vy * ys[i]
                    w = wx * xs[i] + wy * ys[i]
                    z = v * bz + w * cz if (v >= zero) & (w >= zero) & (v + w <= one) else empty
                    zs[i] = z if z < zs[i] else zs[i]
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                lift = zs[(row - top) * width + column - left]
                if lift < empty:
                    depth[row, column] = min(depth[row, column], az + lift)


@kernel
def _squared(p: np.ndarray, a: int, b: int) -> float:
    return (p[a, 0] - p[b, 0]) ** 2 + (p[a, 1] - p[b, 1]) ** 2 + (p[a, 2] - p[b, 2]) ** 2
