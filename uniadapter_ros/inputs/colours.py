"""The colour encodings of sensor_msgs, as red, green and blue."""

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import unit_colours

# Two pixels share their chroma. The value is the channel that holds the luma.
PAIRED = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}
# Four pixels share it, in a plane below the luma. The value is the place of U in each pair.
HALF_CHROMA = {"nv12": 0, "nv21": 1}

# ITU-R BT.601 with its limited range, which is how cv_bridge reads these.
_YUV_ZERO = np.array([16, 128, 128], np.float32)
_YUV_TO_RGB = np.array([[1.164, 1.164, 1.164], [0, -0.391, 2.018], [1.596, -0.813, 0]], np.float32)


def as_rgb(image: np.ndarray, encoding: str) -> np.ndarray:
    """[H, W, channels] numbers -> [H, W, 3] uint8. Unnamed channels are in OpenCV's order, blue first."""
    if encoding in PAIRED:
        return _from_pairs(image, PAIRED[encoding])
    if encoding in HALF_CHROMA:
        return _from_planes(image[..., 0], HALF_CHROMA[encoding])
    if image.shape[2] == 2:
        raise CloudError(f"the colour image is {encoding}, which has neither one channel nor three")
    image = eight_bits(image[..., :3])
    if encoding.startswith("bayer"):
        return _from_mosaic(image[..., 0], encoding.removeprefix("bayer_")[:4])
    if image.shape[2] == 1:
        return image.repeat(3, 2)
    return image if encoding.startswith("rgb") else image[..., ::-1]


def eight_bits(image: np.ndarray) -> np.ndarray:
    """Colour channels of any numeric type, as uint8."""
    if image.dtype == np.uint8:
        return image
    return np.rint(255 * unit_colours(image)).astype(np.uint8)


def _from_pairs(image: np.ndarray, luma: int) -> np.ndarray:
    _check_even(image.shape[1])
    chroma = image[..., 1 - luma].reshape(len(image), -1, 2)
    return _from_yuv(image[..., luma], chroma.repeat(2, 1))


def _from_planes(planes: np.ndarray, u: int) -> np.ndarray:
    height = len(planes) - len(planes) // 3
    _check_even(height, planes.shape[1])
    chroma = planes[height:].reshape(height // 2, -1, 2)[..., [u, 1 - u]]
    return _from_yuv(planes[:height], chroma.repeat(2, 0).repeat(2, 1))


def _from_yuv(luma: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    rgb = (np.dstack([luma, chroma]) - _YUV_ZERO) @ _YUV_TO_RGB
    return np.rint(rgb).clip(0, 255).astype(np.uint8)


def _from_mosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Each square of four pixels gets one colour. `pattern` names their filters, row by row."""
    _check_even(*mosaic.shape)
    if sorted(pattern) != sorted("rggb"):
        raise CloudError(f"there is no Bayer pattern '{pattern}'")
    places = [divmod(pattern.index(colour), 2) for colour in "rgb"]
    return np.dstack([mosaic[row::2, column::2] for row, column in places]).repeat(2, 0).repeat(2, 1)


def _check_even(*sides: int) -> None:
    if any(side % 2 for side in sides):
        raise CloudError("the colour image has a side of odd length, which its encoding does not allow")
