"""A depth image, with its colours, as an organised cloud."""

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.colours import eight_bits

Grid = tuple[int, int]  # rows, columns

_MILLIMETRE = np.float32(0.001)
_SATURATED = 65535  # what some drivers send in a 16-bit image where they have no reading
_FURTHEST = 1e9  # beyond this, a float stands for no reading
_ASPECT = 0.02  # two pictures whose aspect ratios differ by less show the same view


def numbers(name: str, values: object) -> np.ndarray:
    """Whatever the user gave, as an array."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CloudError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "iufb":
        raise CloudError(f"{name} must be an array of numbers, not of {array.dtype}")
    return array


def depth_image(depth: object) -> np.ndarray:
    """The [H, W] image, checked but not yet converted."""
    image = numbers("depth", depth)
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.ndim != 2 or not image.size:
        raise CloudError(f"depth must have shape [H, W], not {list(image.shape)}")
    if image.itemsize == 1:
        raise CloudError(
            f"depth must be float metres or uint16 millimetres, not {image.dtype}: "
            "an 8-bit picture of the depth has lost the distances"
        )
    return image


def back_projected(depth: np.ndarray, intrinsics: object) -> np.ndarray:
    """[H, W, 3] points in the optical frame: x right, y down, z ahead. With no reading, (0, 0, 0)."""
    (fx, skew, cx), (_, fy, cy), _ = camera_matrix(intrinsics).tolist()
    metres = _metres(depth)
    rows = np.arange(depth.shape[0], dtype=np.float32)[:, None]
    columns = np.arange(depth.shape[1], dtype=np.float32)
    down = (rows - cy) / fy
    if skew:
        columns = columns - skew * down
    xyz = np.empty((*depth.shape, 3), np.float32)
    np.multiply(metres, (columns - cx) / fx, out=xyz[..., 0])
    np.multiply(metres, down, out=xyz[..., 1])
    xyz[..., 2] = metres
    return xyz


def colour_image(colour: object, grid: Grid) -> np.ndarray:
    """[H, W, 3] colours on the depth image's grid, from grey, RGB or RGBA."""
    image = numbers("colour", colour)
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise CloudError(f"colour must have shape [H, W], [H, W, 3] or [H, W, 4], not {list(image.shape)}")
    # The scale must be judged here, on the whole picture, and not later on a dark object.
    image = eight_bits(on_grid("colour", image, grid)[..., :3])
    return image if image.shape[2] == 3 else image.repeat(3, 2)


def same_aspect(grid: Grid, other: Grid) -> bool:
    """Whether pictures of these two sizes can show the same view."""
    return abs(grid[1] * other[0] - grid[0] * other[1]) <= _ASPECT * grid[0] * other[1]


def on_grid(name: str, image: np.ndarray, grid: Grid) -> np.ndarray:
    """A picture of the same view, at the depth image's resolution. Each pixel takes the nearest value."""
    height, width = image.shape[:2]
    if (height, width) == grid:
        return image
    if not same_aspect((height, width), grid):
        raise CloudError(
            f"the {name} is {width} x {height} and the depth {grid[1]} x {grid[0]}: with another aspect "
            f"ratio they cannot show the same view. Register the depth to the {name}, or remove its padding"
        )
    for axis, count in enumerate(grid):
        image = image.take(((np.arange(count) + 0.5) * image.shape[axis] / count).astype(int), axis)
    return image


def _metres(depth: np.ndarray) -> np.ndarray:
    """[H, W] float32 depths, 0 where there is no reading."""
    with np.errstate(all="ignore"):
        if depth.dtype.kind == "f":
            metres = np.fmax(depth, 0, dtype=np.float32, casting="unsafe")
            limit = _FURTHEST
        else:
            metres = np.multiply(depth, _MILLIMETRE, dtype=np.float32, casting="unsafe")
            limit = float(_SATURATED * _MILLIMETRE) if depth.itemsize == 2 else _FURTHEST
    if metres.max() >= limit or (depth.dtype.kind == "i" and metres.min() < 0):
        np.putmask(metres, (metres >= limit) | (metres < 0), 0)
    return metres


def camera_matrix(intrinsics: object) -> np.ndarray:
    """The user's intrinsics as a checked [3, 3] matrix."""
    matrix = numbers("intrinsics", intrinsics).astype(np.float64)
    if matrix.shape not in ((3, 3), (9,)):
        raise CloudError(
            f"intrinsics must be 3 x 3, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {list(matrix.shape)}"
        )
    matrix = matrix.reshape(3, 3)
    (fx, _, _), (_, fy, _), last = matrix
    if not np.isfinite(matrix).all() or min(fx, fy) < 1:
        raise CloudError(
            f"intrinsics must be finite, with fx and fy in pixels, not {fx:g} and {fy:g}: "
            "is the camera calibrated?"
        )
    if not np.allclose(last, [0, 0, 1]):
        raise CloudError(
            f"the last row of intrinsics must be 0, 0, 1, not {last.tolist()}: is it transposed?"
        )
    return matrix
