"""Colour words, and the share of an object's points that each describes."""

from typing import NamedTuple

import numpy as np

_EVERY_HUE = (0, 360)


class _Range(NamedTuple):
    hue: tuple[float, float]  # degrees; the first may be negative
    saturation: tuple[float, float]
    value: tuple[float, float]


# Wide and overlapping, since indoor light is warm and cameras expose as they please.
_GREY = _Range(_EVERY_HUE, (0, 0.2), (0.25, 0.7))
_PURPLE = _Range((255, 325), (0.2, 1), (0.15, 1))
COLOURS = {
    "red": _Range((-25, 14), (0.42, 1), (0.2, 1)),
    "orange": _Range((12, 40), (0.55, 1), (0.5, 1)),
    "yellow": _Range((38, 70), (0.4, 1), (0.4, 1)),
    "green": _Range((65, 175), (0.22, 1), (0.13, 1)),
    "turquoise": _Range((160, 200), (0.25, 1), (0.3, 1)),
    "blue": _Range((185, 260), (0.28, 1), (0.15, 1)),
    "purple": _PURPLE,
    "violet": _PURPLE,
    "pink": _Range((-60, 8), (0.15, 0.65), (0.5, 1)),
    "brown": _Range((5, 45), (0.3, 1), (0.12, 0.6)),
    "beige": _Range((20, 60), (0.12, 0.42), (0.5, 1)),
    "black": _Range(_EVERY_HUE, (0, 1), (0, 0.22)),
    "white": _Range(_EVERY_HUE, (0, 0.22), (0.6, 1)),
    "grey": _GREY,
    "gray": _GREY,
    "silver": _Range(_EVERY_HUE, (0, 0.2), (0.35, 0.9)),
}


def colour_shares(rgb: np.ndarray, word: str) -> np.ndarray:
    """[n, m, 3] uint8 colours of n objects -> the [n] shares that one of COLOURS describes."""
    from matplotlib.colors import rgb_to_hsv

    hue, saturation, value = np.moveaxis(rgb_to_hsv(rgb / np.float32(255)), -1, 0)
    wanted = COLOURS[word]
    fits = (360 * hue - wanted.hue[0]) % 360 <= wanted.hue[1] - wanted.hue[0]
    for channel, (low, high) in ((saturation, wanted.saturation), (value, wanted.value)):
        fits &= (channel >= low) & (channel <= high)
    return fits.mean(1)
