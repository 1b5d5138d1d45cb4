"""A camera's model, as sensor_msgs/CameraInfo gives it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.depth import Grid, same_aspect
from uniadapter_ros.inputs.lens import Lens

_SAME_VIEW = 0.5  # pixels


@dataclass(frozen=True)
class Camera:
    """The pinhole of one picture, and its lens. Whole coordinates are the centres of pixels."""

    grid: Grid
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens | None = None
    shift: tuple[float, float] = (0.0, 0.0)  # from its frame's x and y to its own, in a stereo pair

    @classmethod
    def of(cls, info: Any, rectified: bool, grid: Grid | None = None) -> "Camera":
        """The camera of a rectified image, by P, or of a raw one, by K and D. `grid` is the image's size."""
        k = np.asarray(info.k, np.float64).reshape(3, 3)
        p = np.asarray(info.p, np.float64).reshape(3, 4)
        by_projection = p[0, 0] > 0 and (rectified or not k[0, 0])
        matrix = p if by_projection else k
        if not np.isfinite(matrix).all() or min(matrix[0, 0], matrix[1, 1]) <= 0:
            raise CloudError("it has no focal lengths: the camera is not calibrated")
        (fx, _, cx, *_), (_, fy, cy, *_), _ = matrix.tolist()
        roi = info.roi
        window = (roi.height or info.height, roi.width or info.width)
        if not all(window):
            if not grid:
                raise CloudError("it has no width and height")
            window = grid
        camera = cls(window, fx, fy, cx - roi.x_offset, cy - roi.y_offset)
        if by_projection:
            camera = replace(camera, shift=(float(p[0, 3]) / fx, float(p[1, 3]) / fy))
        elif not rectified:
            camera = replace(camera, lens=Lens.of(info.distortion_model, info.d))
        down = max(info.binning_y, 1)
        across = max(info.binning_x, 1)
        binned = max(camera.grid[0] // down, 1), max(camera.grid[1] // across, 1)
        camera = camera._scaled(binned, 1 / across, 1 / down)
        return camera.resized(grid) if grid else camera

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def fits(self, grid: Grid) -> bool:
        """Whether a picture of this size can show its view."""
        return same_aspect(grid, self.grid)

    def resized(self, grid: Grid) -> "Camera":
        """The same view at another resolution."""
        if not self.fits(grid):
            raise CloudError(
                f"it describes {self.grid[1]} x {self.grid[0]} pixels, and an image of {grid[1]} x {grid[0]} "
                "has another aspect ratio, so it was cropped or padded, or is another camera's"
            )
        return self._scaled(grid, grid[1] / self.grid[1], grid[0] / self.grid[0])

    def shares_pinhole(self, other: "Camera") -> bool:
        """Whether the two would show the same view from the same place, lenses aside."""
        if not self.fits(other.grid):
            return False
        ours = self.resized(other.grid)
        # Drivers scale the centre with or without regard to the half pixel.
        slack = _SAME_VIEW * max(1, other.grid[1] / self.grid[1])
        return bool(np.abs(ours.intrinsics - other.intrinsics).max() <= slack)

    def project(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns and rows at which the rays (x, y, 1) appear; NaN where the lens cannot see."""
        if self.lens:
            x, y = self.lens.distort(x, y)
        return self.fx * x + self.cx, self.fy * y + self.cy

    def pixels_at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each place's index in the flattened picture; -1 outside it."""
        height, width = self.grid
        columns = np.rint(columns)
        rows = np.rint(rows)
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        pixels = np.full(inside.shape, -1)
        pixels[inside] = rows[inside].astype(int) * width + columns[inside].astype(int)
        return pixels

    def _scaled(self, grid: Grid, across: float, down: float) -> "Camera":
        cx = self.cx * across + (across - 1) / 2
        cy = self.cy * down + (down - 1) / 2
        return replace(self, grid=grid, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)


def grid_of(image: np.ndarray) -> Grid:
    return image.shape[0], image.shape[1]
