"""What a 2D segmenter or detector found, as regions of the depth image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.regions import Region, regions_of
from uniadapter_ros.inputs.depth import Grid, numbers, on_grid

_MOST_CHANNELS = 4  # a last axis no longer than this holds channels, not columns
_INSIDE = 0.5  # of a soft mask
_WHITE = (255, 65535, 2**32 - 1)
_MOST_OF_BORDER = 0.5
_NOWHERE = (slice(0, 0), slice(0, 0))


def mask_regions(mask: object, grid: Grid) -> list[Region]:
    """The regions of an [H, W] image of ids, or of an [N, H, W] stack with a mask for each object."""
    image = numbers("mask", mask)
    if image.shape == (0,):
        return []
    if image.ndim == 4 and image.shape[1] == 1:  # as SAM gives them
        image = image[:, 0]
    if image.ndim == 3 and 0 < image.shape[2] <= _MOST_CHANNELS:
        image = _one_channel(image)
    if image.ndim not in (2, 3) or 0 in image.shape[-2:]:
        raise CloudError(f"mask must have shape [H, W] or [N, H, W], not {list(image.shape)}")
    if image.ndim == 3:
        return [_layer_region(on_grid("mask", layer, grid) > _INSIDE) for layer in image]
    labels = _whole_ids(on_grid("mask", image, grid))
    return [region for region in regions_of(labels) if not _is_white_background(region)]


def box_regions(boxes: object, ids: Sequence[str] | None, grid: Grid) -> list[Region]:
    """The regions of [N, 4] pixel x0, y0, x1, y1. What lies outside the image is cut off."""
    corners = numbers("boxes", boxes).astype(np.float64)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise CloudError(f"boxes must have shape [N, 4], each x0, y0, x1, y1, not {list(corners.shape)}")
    if not np.isfinite(corners).all() or (corners[:, 2:] < corners[:, :2]).any():
        raise CloudError("each box must be finite x0, y0, x1, y1, with x0 <= x1 and y0 <= y1")
    if corners.size and 0 < corners.max() <= 1:
        raise CloudError("boxes must be in pixels, not in shares of the image")
    if ids is not None and (isinstance(ids, str) or len(ids) != len(corners)):
        raise CloudError(f"box_ids must be a list with an id for each of the {len(corners)} boxes")
    names = [None] * len(corners) if ids is None else [str(id) or None for id in ids]
    height, width = grid
    pixels = np.rint(corners).clip(0, (width, height, width, height)).astype(int).tolist()
    return [
        Region((slice(y0, y1), slice(x0, x1)), id=name)
        for (x0, y0, x1, y1), name in zip(pixels, names, strict=True)
    ]


def _is_white_background(region: Region) -> bool:
    """255 is the object of a black and white mask, but some segmenters give it to all that is no object."""
    labels = region.labels
    if region.value not in _WHITE or labels is None:
        return False
    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return bool(np.mean(border == region.value) > _MOST_OF_BORDER)


def _one_channel(image: np.ndarray) -> np.ndarray:
    channels = image[..., :3]
    if (channels != channels[..., :1]).any():
        raise CloudError(
            "the mask's channels differ: give one id for each pixel, [H, W], or a stack of masks, [N, H, W]"
        )
    return image[..., 0]


def _whole_ids(image: np.ndarray) -> np.ndarray:
    """A copy, since the user may refill their array."""
    if image.dtype.kind == "b":
        return image.astype(np.uint8)
    if image.dtype.kind != "f":
        return image.astype(image.dtype.newbyteorder("="))
    with np.errstate(invalid="ignore"):
        ids = np.nan_to_num(image, posinf=0, neginf=0)
        whole = ids.astype(np.int64)
    if (whole != ids).any():
        raise CloudError("the mask's ids must be whole numbers; threshold a soft mask first")
    return whole


def _layer_region(inside: np.ndarray) -> Region:
    """The region of one mask of a stack. Its place there changes from frame to frame, so it has no id."""
    rows = np.flatnonzero(inside.any(1))
    region = Region(_NOWHERE, inside)
    if not len(rows):
        return region
    down = slice(rows[0], rows[-1] + 1)
    columns = np.flatnonzero(inside[down].any(0))
    return replace(region, window=(down, slice(columns[0], columns[-1] + 1)))
