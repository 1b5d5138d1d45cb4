"""An object's photograph, cut from the picture that its cloud holds."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud

_MARGIN = 1.2  # the crop's side, over the object's
_LEAST_PIXELS = 16  # across the object; fewer show less than a rendering does
_MOST_PIXELS = 448  # across the crop, beyond which pixels are skipped
_SAMPLED = 256  # points that locate the object in the picture
_LEAST_SHOWN = 0.5  # share of them that the picture must show
_STRAY = 1  # percent of them, on each side, that may lie outside the crop's square
_PICTORIAL = 0.7  # how well a point's place must predict its pixel, as the share of variance explained
_MOST_BLANK = 0.4  # share of pure black, which drivers send where they have no colour
_LEVEL = 0.3  # the sine of the camera's angle from vertical, below which the picture has no up


def photo_of(cloud: Cloud, rows: np.ndarray, up: np.ndarray) -> np.ndarray | None:
    """An upright, square [S, S, 3] crop around the points at `rows`, in the picture's own number type.

    None if the cloud has no picture, or the picture does not show them. `up` is in the cloud's frame.
    """
    if cloud.picture is None:
        return None
    rows = rows[:: max(1, len(rows) // _SAMPLED)]
    places = rows if cloud.pixels is None else cloud.pixels[rows]
    shown = places >= 0  # a separate camera need not see every point
    if shown.mean() < _LEAST_SHOWN:
        return None
    rows, places = rows[shown], places[shown]
    pixels = np.column_stack(np.divmod(places, cloud.picture.shape[1]))  # row and column
    low, high = np.percentile(pixels, [_STRAY, 100 - _STRAY], axis=0)
    if (high - low).max() < _LEAST_PIXELS:
        return None
    xyz = cloud.xyz[rows].astype(np.float64)
    if not _is_pictured(xyz, pixels):
        return None
    crop = _square(cloud.picture, (low + high) / 2, _MARGIN * (high - low).max())
    if 1 - crop.any(-1).mean() > _MOST_BLANK:
        return None
    return np.rot90(crop, _quarter_turns(xyz, pixels, up))


def _is_pictured(xyz: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether the grid is a camera's. Some publishers only fold a list of points into rows."""
    offsets = pixels - pixels.mean(0)
    centred = xyz - xyz.mean(0)
    errors = offsets - centred @ np.linalg.lstsq(centred, offsets, rcond=None)[0]
    return bool((errors.var(0) <= (1 - _PICTORIAL) * offsets.var(0)).all())


def _square(picture: np.ndarray, centre: np.ndarray, side: float) -> np.ndarray:
    """Beyond the picture, its edge is repeated."""
    steps = np.arange(-side / 2, side / 2, np.ceil(side / _MOST_PIXELS))
    for axis in (0, 1):
        picture = picture.take((centre[axis] + steps).astype(int), axis, mode="clip")
    return picture


def _quarter_turns(xyz: np.ndarray, pixels: np.ndarray, up: np.ndarray) -> int:
    """How often to turn the crop anticlockwise, for a camera that is mounted on its side or upside down."""
    sight = xyz.mean(0) / max(np.linalg.norm(xyz.mean(0)), 1e-9)
    across = up - (up @ sight) * sight  # up, as seen along the line of sight
    if np.linalg.norm(across) < _LEVEL:
        return 0
    heights = (xyz - xyz.mean(0)) @ across
    down, right, _ = np.linalg.lstsq(np.column_stack([pixels, np.ones(len(xyz))]), heights, rcond=None)[0]
    return round(np.arctan2(right, -down) / (np.pi / 2))
