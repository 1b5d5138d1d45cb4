"""Bringing images into one pinhole view: undoing a lens, and registering depth to another camera."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.camera import Camera
from uniadapter_ros.inputs.depth import Grid, back_projected
from uniadapter_ros.support.numerics import kernel

_DENSITY = 0.9  # a registered image's focal length over the depth's own; at 1, cracks would open in it
_CACHED = 4  # maps: of the depth, the colour and the mask, and one to spare


def undistorted(image: np.ndarray, camera: Camera, grid: Grid) -> np.ndarray:
    """The camera's image as its pinhole alone would show it on `grid`, and 0 where it has nothing to show.

    Where there is no lens to undo, the image keeps its resolution.
    """
    if camera.lens is None:
        return image
    pixels = _sources(camera, grid)
    result = image.reshape(-1, *image.shape[2:]).take(pixels, 0)
    result[pixels < 0] = 0
    return result


def undistorted_boxes(boxes: np.ndarray, camera: Camera, grid: Grid) -> np.ndarray:
    """[N, 4] x0, y0, x1, y1 in the camera's image -> the same in its `undistorted` image on `grid`."""
    if camera.lens is None:
        return boxes * np.tile(np.divide(grid, camera.grid)[::-1], 2)
    rows, columns = np.divmod(_sources(camera, grid), camera.grid[1])
    result = np.zeros_like(boxes)
    for box, (x0, y0, x1, y1) in zip(result, boxes, strict=True):
        inside = (columns >= x0) & (columns < x1) & (rows >= max(y0, 0)) & (rows < y1)
        if inside.any():
            across = np.flatnonzero(inside.any(0))
            down = np.flatnonzero(inside.any(1))
            box[:] = across[0], down[0], across[-1] + 1, down[-1] + 1
    return result


def registered(depth: np.ndarray, camera: Camera, other: Camera, pose: Pose) -> tuple[np.ndarray, Camera]:
    """An undistorted depth image in metres as the other camera's pinhole would see it, and that pinhole.

    `pose` takes points from the first camera to the other. The result is no finer than the depth was.
    """
    scale = min(1, _DENSITY * min(camera.fx / other.fx, camera.fy / other.fy))
    grid = max(round(scale * other.grid[0]), 1), max(round(scale * other.grid[1]), 1)
    view = replace(other, lens=None).resized(grid)
    projection = view.intrinsics @ np.column_stack([pose.rotation, pose.translation])
    image = np.zeros(grid, np.float32)
    _draw_nearest(back_projected(depth, camera.intrinsics).reshape(-1, 3), projection, image)
    return image, view


@lru_cache(_CACHED)
def _sources(camera: Camera, grid: Grid) -> np.ndarray:
    """For each pixel of the undistorted image, its place in the camera's flattened one, or -1."""
    view = camera.resized(grid)
    rows, columns = np.indices(grid)
    return camera.pixels_at(*camera.project((columns - view.cx) / view.fx, (rows - view.cy) / view.fy))


@kernel
def _draw_nearest(xyz: np.ndarray, projection: np.ndarray, image: np.ndarray) -> None:
    """Give each pixel the depth of the nearest of the [n, 3] points that the 3 x 4 projection puts on it."""
    height, width = image.shape
    for n in range(len(xyz)):
        x, y, z = xyz[n, 0], xyz[n, 1], xyz[n, 2]
        depth = projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3]
        if z <= 0 or depth <= 0:
            continue
        across = projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + projection[0, 3]
        down = projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + projection[1, 3]
        column = across / depth + 0.5
        row = down / depth + 0.5
        if 0 <= column < width and 0 <= row < height:
            drawn = image[int(row), int(column)]
            if drawn == 0 or depth < drawn:
                image[int(row), int(column)] = depth
