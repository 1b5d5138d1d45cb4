"""How a class looks on screen."""

import colorsys
import zlib
from functools import lru_cache

from anyascii import anyascii

from uniadapter_ros.vocabulary.classes import UNKNOWN, class_key


@lru_cache(4096)
def class_colour(name: str) -> tuple[float, float, float]:
    """Red, green and blue. It depends on the name alone, so it is the same on every robot."""
    if name == UNKNOWN:
        return 0.7, 0.7, 0.7
    code = zlib.crc32(class_key(name).encode())
    hue = (code & 0xFFFF) / 0x10000
    saturation = 0.35 + 0.08 * (code >> 16 & 3)  # one of four pale levels
    return colorsys.hsv_to_rgb(hue, saturation, 1.0)


def caption(label: str, confidence: float, id: str) -> str:
    """The text beside an object. It is ASCII, since rviz has no other glyphs."""
    return anyascii(f"{label} {confidence:.0%} #{id}")
