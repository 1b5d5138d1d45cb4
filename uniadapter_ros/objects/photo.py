"""An object's photograph, cut from the picture that its cloud holds."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud

_MARGIN = 1.2  # the crop's side, over the object's
_LEAST_PIXELS = 16  # across the object; fewer show less than a rendering does
_MOST_PIXELS = 448  # across the crop, beyond which pixels are skipped
_SAMPLED = 256  # points that locate the object in the picture
_LEAST_SHOWN = 0.5  # share of them that the picture must show
_STRAY = 0.01  # share of them, on each side, that may lie outside the crop's square
_PICTORIAL = 0.7  # how well a point's place must predict its pixel, as the share of variance explained
_MOST_BLANK = 0.4  # share of pure black, which drivers send where they have no colour
_GLANCE = 32  # pixels across the crop that are looked at for that
_LEVEL = 0.3  # the sine of the camera's angle from vertical, below which the picture has no up


def photo_of(cloud: Cloud, rows: np.ndarray, up: np.ndarray) -> np.ndarray | None:
    """An upright, square [S, S, 3] crop around the points at `rows`, in the picture's own number type.

    None if the cloud has no picture, or the picture does not show them. `up` is in the cloud's frame.
    """
    if cloud.picture is None:
        return None
    rows = rows[:: max(1, len(rows) // _SAMPLED)]
    places = cloud.pixels_of(rows)
    shown = places >= 0  # a separate camera need not see every point
    if shown.mean() < _LEAST_SHOWN:
        return None
    rows = rows[shown]
    places = places[shown]
    pixels = np.column_stack(np.divmod(places, cloud.picture.shape[1]))  # row and column
    strays = round(_STRAY * (len(pixels) - 1))
    low, high = np.sort(pixels, 0)[[strays, -1 - strays]]
    if (high - low).max() < _LEAST_PIXELS:
        return None
    xyz = cloud.xyz.take(rows, 0).astype(np.float64)
    middle = xyz.mean(0)
    offsets = np.column_stack([xyz - middle, pixels - pixels.mean(0)])
    moments = offsets.T @ offsets  # [5, 5], of x, y, z, row and column
    if not _is_pictured(moments):
        return None
    crop = _square(cloud.picture, (low + high) / 2, _MARGIN * (high - low).max())
    step = max(1, len(crop) // _GLANCE)
    if 1 - crop[::step, ::step].any(-1).mean() > _MOST_BLANK:
        return None
    return np.rot90(crop, _quarter_turns(middle, moments, up))


def _is_pictured(moments: np.ndarray) -> bool:
    """Whether the grid is a camera's. Some publishers only fold a list of points into rows."""
    slopes = np.linalg.lstsq(moments[:3, :3], moments[:3, 3:], rcond=None)[0]
    explained = (slopes * moments[:3, 3:]).sum(0)
    return bool((explained >= _PICTORIAL * moments.diagonal()[3:]).all())


def _square(picture: np.ndarray, centre: np.ndarray, side: float) -> np.ndarray:
    """The [S, S, 3] crop about a row and column. Beyond the picture, its edge is repeated."""
    steps = np.arange(-side / 2, side / 2, np.ceil(side / _MOST_PIXELS))
    rows, columns = ((centre[axis] + steps).astype(int).clip(0, picture.shape[axis] - 1) for axis in (0, 1))
    window = picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]  # `take` would copy all of a view
    return window.take(rows - rows[0], 0).take(columns - columns[0], 1)


def _quarter_turns(middle: np.ndarray, moments: np.ndarray, up: np.ndarray) -> int:
    """How often to turn the crop anticlockwise, for a camera that is mounted on its side or upside down."""
    sight = middle / max(np.linalg.norm(middle), 1e-9)
    across = up - (up @ sight) * sight  # up, as seen along the line of sight
    if np.linalg.norm(across) < _LEVEL:
        return 0
    down, right = np.linalg.lstsq(moments[3:, 3:], moments[3:, :3] @ across, rcond=None)[0]  # height's slopes
    return round(np.arctan2(right, -down) / (np.pi / 2))
