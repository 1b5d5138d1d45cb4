"""CompressedImage messages, as image_transport's `compressed` and `compressedDepth` write them."""

import io
import struct
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.limits import check_pixels
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import kernel

_JPEG = b"\xff\xd8"
_DEPTH_HEADER = struct.Struct("<4xff")  # the two numbers with which float depth was quantised
_RVL_HEADER = struct.Struct("<II")  # width, height
_ENCODINGS = {"L": "mono8", "P": "mono8", "I;16": "16uc1", "I": "16uc1", "F": "32fc1", "RGB": "rgb8"}
_MOST_NIBBLES = 11  # of three bits each, in one number of RVL


def is_lossy(message: Any) -> bool:
    return bytes(message.data[: len(_JPEG)]) == _JPEG


def decompressed(message: Any, settings: Settings, indexed: bool = False) -> tuple[np.ndarray, str]:
    """[H, W, channels] numbers, and their encoding. With `indexed`, a palette's indices stand as they are."""
    data = memoryview(message.data).cast("B")
    original, _, method = (part.strip() for part in message.format.casefold().partition(";"))
    if not len(data):
        raise CloudError("it has no data; image_transport sends depth on .../compressedDepth")
    is_depth = "compresseddepth" in method or (not method and original in ("16uc1", "32fc1"))
    if is_depth:
        return _depth(data, original, method, settings)
    image, encoding = _opened(data, settings, indexed)
    if encoding == "rgb8" and "compressed rgb" in method:  # the codec took those channels for blue first
        encoding = "bgr8"
    if original.startswith("bayer") and image.shape[2] == 1 and "mono" not in method:
        encoding = original
    return image, encoding


def _opened(data: memoryview, settings: Settings, indexed: bool = False) -> tuple[np.ndarray, str]:
    from PIL import Image

    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"])
        check_pixels(image.width * image.height, settings)
        if image.mode == "1":
            image = image.convert("L")
        if image.mode not in _ENCODINGS or (image.mode == "P" and not indexed):
            image = image.convert("RGB")
        return np.atleast_3d(np.asarray(image)), _ENCODINGS[image.mode]
    except CloudError:
        raise
    except Image.UnidentifiedImageError as error:
        raise CloudError("it is not JPEG, PNG or TIFF") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise CloudError(str(error)) from error


def _depth(data: memoryview, original: str, method: str, settings: Settings) -> tuple[np.ndarray, str]:
    if len(data) < _DEPTH_HEADER.size + _RVL_HEADER.size:
        raise CloudError("it is cut short")
    body = data[_DEPTH_HEADER.size :]
    if method.endswith("rvl"):
        image, encoding = _from_rvl(body, settings)
    else:
        image, encoding = _opened(body, settings)
    if original != "32fc1":
        return image, encoding
    scale, offset = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        metres = np.float32(scale) / (image.astype(np.float32) - np.float32(offset))
    return np.where(image == 0, np.float32(0), metres), original


def _from_rvl(data: memoryview, settings: Settings) -> tuple[np.ndarray, str]:
    """Depth by Wilson, "Fast Lossless Depth Image Compression", ISS 2017."""
    width, height = _RVL_HEADER.unpack_from(data)
    check_pixels(width * height, settings)
    words = np.frombuffer(data, "<u4", (len(data) - _RVL_HEADER.size) // 4, _RVL_HEADER.size)
    pixels = np.zeros(width * height, np.uint16)
    numbers = np.empty(8 * len(words), np.int64)
    count = _read_numbers(words.astype(np.int64), numbers)
    if not len(pixels) or not _fill_runs(numbers[:count], pixels):
        raise CloudError("its RVL data is damaged")
    return pixels.reshape(height, width, 1), "16uc1"


@kernel
def _read_numbers(words: np.ndarray, numbers: np.ndarray) -> int:
    """Fill `numbers`, and return their count.

    Each nibble, from a word's top, holds three bits, and says if more follow.
    """
    count = 0
    value = 0
    nibbles = 0
    for word in words:
        for shift in range(28, -4, -4):
            nibble = (word >> shift) & 15
            value |= (nibble & 7) << (3 * nibbles)
            nibbles += 1
            if nibble < 8 or nibbles == _MOST_NIBBLES:
                numbers[count] = value
                count += 1
                value = 0
                nibbles = 0
    return count


@kernel
def _fill_runs(numbers: np.ndarray, pixels: np.ndarray) -> bool:
    """Fill `pixels`, and return whether the runs fit them.

    A run is a count of blanks, a count of readings, and the step to each.
    """
    read = 0
    written = 0
    depth = 0
    while written < len(pixels):
        if read + 2 > len(numbers):
            return False
        written += numbers[read]
        readings = numbers[read + 1]
        read += 2
        if written + readings > len(pixels) or read + readings > len(numbers):
            return False
        for n in range(read, read + readings):
            step = numbers[n]
            depth += (step >> 1) ^ -(step & 1)  # the sign is in the lowest bit
            pixels[written] = depth
            written += 1
        read += readings
    return True
