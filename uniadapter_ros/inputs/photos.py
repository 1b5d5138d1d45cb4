"""Giving a cloud the picture of a separate camera."""

import math
from dataclasses import replace

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.camera import Camera, grid_of
from uniadapter_ros.inputs.depth import camera_matrix, colour_image, numbers

_CELLS = 100  # across the picture; within a cell, a near point hides a far one
_HIDDEN = 1.25  # a point so many times as far as the nearest in its cell lies behind something else


def with_photo(cloud: Cloud, colour: np.ndarray, intrinsics: np.ndarray, pose: Pose | None = None) -> Cloud:
    """The cloud with an undistorted grey, RGB or RGBA picture, from which its objects get their photos.

    `intrinsics` is 3 x 3. `pose` takes the cloud's points into the camera's optical frame, if they are
    not there already.
    """
    image = numbers("colour", colour)
    if image.ndim < 2:
        raise CloudError(f"colour must be a picture, not of shape {list(image.shape)}")
    grid = grid_of(image)
    (fx, _, cx), (_, fy, cy), _ = camera_matrix(intrinsics).tolist()
    return pictured(cloud, colour_image(image, grid), Camera(grid, fx, fy, cx, cy), pose or Pose())


def pictured(cloud: Cloud, picture: np.ndarray, camera: Camera, pose: Pose) -> Cloud:
    """As `with_photo`, for any camera."""
    return replace(cloud, picture=picture, pixels=pixels_of(cloud.xyz, camera, pose))


def pixels_of(xyz: np.ndarray, camera: Camera, pose: Pose) -> np.ndarray:
    """Each of [n, 3] points' place in the flattened picture; -1 outside it, behind the camera, or hidden."""
    with np.errstate(all="ignore"):
        x, y, z = np.einsum("ij,nj->in", pose.rotation, xyz) + pose.translation[:, None]
        z[~((z > 0) & xyz.any(1))] = np.nan
        pixels = camera.pixels_at(*camera.project(x / z, y / z))
    seen = np.flatnonzero(pixels >= 0)
    rows, columns = np.divmod(pixels[seen], camera.grid[1])
    side = math.ceil(max(camera.grid) / _CELLS)  # of a cell, in pixels
    cells = rows // side * _CELLS + columns // side
    nearest = np.full(_CELLS**2, np.inf)
    np.minimum.at(nearest, cells, z[seen])
    pixels[seen[z[seen] > _HIDDEN * nearest[cells]]] = -1
    return pixels
