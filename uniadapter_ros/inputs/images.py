"""Image and CompressedImage messages as arrays, for rclpy's messages and a bag's alike."""

import re
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.colours import HALF_CHROMA, PAIRED, as_rgb
from uniadapter_ros.inputs.compressed import decompressed, is_lossy
from uniadapter_ros.inputs.limits import check_pixels
from uniadapter_ros.settings import Settings

DEPTH_ENCODINGS = ("16uc1", "32fc1", "64fc1", "mono16")

_NAMED = re.compile(r"(?P<channels>mono|rgba?|bgra?|bayer_[rgb]{4})(?P<bits>8|16)")
_GENERIC = re.compile(r"(?P<bits>8|16|32|64)(?P<kind>[usf])c(?P<channels>[1-4]?)")
_KINDS = {"u": "u", "s": "i", "f": "f"}


def depth_of(message: Any, settings: Settings) -> np.ndarray:
    """[H, W] float metres or 16-bit millimetres, as REP 118 has them."""
    image, encoding = _pixels(message, "depth", settings)
    if encoding not in DEPTH_ENCODINGS:
        raise CloudError(f"the depth image is {encoding}, not 16UC1 millimetres or 32FC1 metres")
    return image[..., 0]


def colour_of(message: Any, settings: Settings) -> np.ndarray:
    """[H, W, 3] uint8 red, green and blue."""
    return as_rgb(*_pixels(message, "colour", settings))


def mask_of(message: Any, settings: Settings) -> np.ndarray:
    """[H, W] ids. In a mask of several channels, as simulators send, each colour is an id."""
    image, encoding = _pixels(message, "mask", settings)
    if image.shape[2] == 1 and not encoding.startswith(("bayer", *HALF_CHROMA)):
        return image[..., 0]
    if image.shape[2] < 3 or image.dtype != np.uint8:
        raise CloudError(f"the mask is {encoding}, not an id for each pixel, such as mono8, 16UC1 or 32SC1")
    red, green, blue = np.moveaxis(as_rgb(image, encoding), 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue


def encoding_of(message: Any) -> str:
    """The encoding in lower case; of a compressed image, the one that it says it had before."""
    stated = message.format.partition(";")[0] if hasattr(message, "format") else message.encoding
    return str(stated).strip().casefold()


def _pixels(message: Any, name: str, settings: Settings) -> tuple[np.ndarray, str]:
    """[H, W, channels] numbers, and their encoding."""
    try:
        if not hasattr(message, "format"):
            return _view(message, settings), encoding_of(message)
        if name != "colour" and is_lossy(message):
            raise CloudError("JPEG has changed its values: send it raw or as PNG")
        return decompressed(message, settings, indexed=name == "mask")
    except CloudError as error:
        raise CloudError(f"the {name} image cannot be read: {error}") from error


def _view(message: Any, settings: Settings) -> np.ndarray:
    """[H, W, channels] of the message's own data, which is copied only if its bytes must be swapped."""
    encoding = encoding_of(message)
    dtype, channels = _layout(encoding)
    check_pixels(message.width * message.height, settings)
    if not message.width * message.height:
        raise CloudError("it has no pixels")
    rows = message.height
    if encoding in HALF_CHROMA:
        rows += message.height // 2
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * channels * dtype.itemsize
    # Some publishers leave the step 0, or give it in pixels; then the rows are simply packed.
    step = row_bytes if len(data) == rows * row_bytes else message.step
    if step < row_bytes or len(data) < step * (rows - 1) + row_bytes:
        raise CloudError(
            f"{len(data):,} bytes with step {message.step:,} are not "
            f"{message.width} x {message.height} pixels of {message.encoding}"
        )
    stored = dtype.newbyteorder(">" if message.is_bigendian else "<")
    strides = step, channels * dtype.itemsize, dtype.itemsize
    return np.ndarray((rows, message.width, channels), stored, data, 0, strides).astype(dtype, copy=False)


def _layout(encoding: str) -> tuple[np.dtype, int]:
    """The type of a channel, and how many a pixel has."""
    if encoding in PAIRED:
        return np.dtype(np.uint8), 2
    if encoding in HALF_CHROMA:
        return np.dtype(np.uint8), 1
    if named := _NAMED.fullmatch(encoding):
        channels = len(named["channels"]) if named["channels"].startswith(("rgb", "bgr")) else 1
        return np.dtype(f"uint{named['bits']}"), channels
    if (generic := _GENERIC.fullmatch(encoding)) and not encoding.startswith("8f"):
        dtype = np.dtype(f"{_KINDS[generic['kind']]}{int(generic['bits']) // 8}")
        return dtype, int(generic["channels"] or 1)
    raise CloudError(f"its encoding '{encoding}' is not supported")
