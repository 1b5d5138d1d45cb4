"""Pictures of a cloud that an image model recognises: a closed, shaded surface on white.

Every small triangle between a point and two of its neighbours is drawn. Their front envelope keeps
faces flat and legs thin, where discs or spheres would make everything lumpy.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from uniadapter_ros.geometry.visibility import camera_axes, draw_triangle
from uniadapter_ros.support.numerics import kernel, unit

# Tuned on the ModelNet40 training split, ycb and restaurant_sim. Smooth beats detailed.
NEIGHBOURS = 20
REACH = 1.7  # the longest triangle edge, in distances to the last neighbour
CLOSE = 0.3  # the radius of holes that are filled, in the same unit
FILL = 0.75  # of the picture's width
BLUR = 3.5  # of the surface normals, in pixels
BASE, AMBIENT, DEPTH_SHADE = 0.8, 0.5, 0.55
COLOUR_SHADE, EXPOSE = 0.7, 0.9
_EMPTY = 1e9
_LIGHT = unit(np.array([0.35, 0.6, 0.7]))  # from above the camera's left shoulder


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
        depth = _rasterise((view - middle) * scale + size / 2, self._neighbours, REACH * spacing, size)
        # Close the pinholes that random sampling leaves.
        depth = ndimage.grey_opening(depth, size=min(2 * int(CLOSE * spacing) + 1, 15))
        covered = depth < _EMPTY
        rows, columns = ndimage.distance_transform_edt(~covered, return_distances=False, return_indices=True)
        shade = _shade(depth[rows, columns])[..., None]
        colour = BASE * shade
        if self._rgb is not None:
            places = np.column_stack([*np.nonzero(covered)[::-1], depth[covered]])
            near = self._tree.query(((places - size / 2) / scale + middle) @ axes, [1, 2])[1]
            colour = np.zeros((size, size, 3))
            colour[covered] = self._rgb[near].mean(1)
            colour *= np.clip(EXPOSE / (np.quantile(self._rgb.max(1), 0.95) + 1e-6), 1, 2)
            colour = ndimage.gaussian_filter(colour[rows, columns], (0.7, 0.7, 0)) * (
                1 + COLOUR_SHADE * (shade - 0.7)
            )
        opacity = np.clip((ndimage.gaussian_filter(covered.astype(float), 1.2) - 0.15) / 0.3, 0, 1)[..., None]
        return np.broadcast_to(np.clip(opacity * colour + 1 - opacity, 0, 1), (size, size, 3)).astype(
            np.float32
        )


def _shade(depth: np.ndarray) -> np.ndarray:
    """Brightness of a matte surface that also darkens with distance."""
    down, across = (ndimage.gaussian_filter(np.clip(g, -4, 4), BLUR) for g in np.gradient(depth))
    light = np.abs(unit(np.stack([-across, -down, np.ones_like(depth)], -1)) @ _LIGHT)
    distance = (depth - depth.min()) / max(np.ptp(depth), len(depth) / 4)
    return (AMBIENT + (1 - AMBIENT) * light) * (1 - DEPTH_SHADE * distance)


@kernel
def _rasterise(pixels: np.ndarray, neighbours: np.ndarray, reach: float, size: int) -> np.ndarray:
    depth = np.full((size, size), _EMPTY)
    for a in range(len(pixels)):
        column, row = int(pixels[a, 0] + 0.5), int(pixels[a, 1] + 0.5)
        depth[row, column] = min(depth[row, column], pixels[a, 2])
        for j in range(1, neighbours.shape[1], 2):
            for k in range(j + 1, neighbours.shape[1]):
                b, c = neighbours[a, j], neighbours[a, k]
                if max(_squared(pixels, a, c), _squared(pixels, b, c)) < reach * reach:
                    draw_triangle(pixels, a, b, c, depth)
    return depth


@kernel
def _squared(p: np.ndarray, a: int, b: int) -> float:
    return (p[a, 0] - p[b, 0]) ** 2 + (p[a, 1] - p[b, 1]) ** 2 + (p[a, 2] - p[b, 2]) ** 2
