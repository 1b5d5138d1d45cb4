"""From which sides a cloud is pictured."""

import math

import numpy as np

from uniadapter_ros.geometry.visibility import camera_axes, direction, visible

_DISC = 0.04  # the radius of surface that a point stands for, in the unit sphere
_ONE_VIEW = 0.7  # the share of its points that the sensor must see, for a cloud to be its view
_SURELY_ONE_VIEW = 0.92  # the same where the sensor's place is only guessed
_FLAT = 0.17  # height over length, below which an object lies flat
_CELL = 0.08  # of the grid on which an outline's area is counted
_OCCLUSION = 6  # the power of the visible share in a guess's merit
_BULGE = 0.1  # how much it adds that the surface bulges towards the camera, as an object's front does
_POINTS = 1024  # that are tested for visibility, at most
_GUESS_POINTS = 512  # and for each guess
_FIRST_AZIMUTH = -0.9  # radians
_FROM_ABOVE = (1.1, 0.6)  # elevations in radians, taken in turn
_FROM_BESIDE = (0.45, 0.25)
_GUESSES = [direction(a, e) for e in np.radians([8, 30, 50, 70]) for a in np.radians(np.arange(0, 360, 22.5))]


def cameras(cloud: np.ndarray, viewpoint: np.ndarray | None, count: int) -> list[np.ndarray]:
    """Directions to look from. One sensor's view is shown from that side, and a whole scan from `count`."""
    xyz = _thinned(cloud[:, :3], _POINTS)
    if viewpoint is not None and visible(xyz, viewpoint, _DISC).mean() > _ONE_VIEW:
        return [viewpoint]
    # From behind, a single view is a hollow shell. Files and data sets seldom say where the sensor was.
    coarse = _thinned(xyz, _GUESS_POINTS)
    guess = max(_GUESSES, key=lambda side: _merit(coarse, side))
    if visible(coarse, guess, _DISC).mean() > _SURELY_ONE_VIEW:
        return [guess]
    # Something that lies flat shows its outline from above; anything else, from near its own level.
    flat = np.ptp(xyz[:, 2]) < _FLAT * np.ptp(xyz[:, :2], axis=0).max()
    elevations = _FROM_ABOVE if flat else _FROM_BESIDE
    return [direction(_FIRST_AZIMUTH + 2 * np.pi * n / count, elevations[n % 2]) for n in range(count)]


def _thinned(xyz: np.ndarray, most: int) -> np.ndarray:
    return xyz[:: math.ceil(len(xyz) / most)]


def _merit(xyz: np.ndarray, side: np.ndarray) -> float:
    """How likely a side is the sensor's: from there, the points cover most and hide none of each other."""
    right, down, depth = camera_axes(side) @ xyz.T
    area = len(np.unique(np.floor(right / _CELL) + 1j * np.floor(down / _CELL)))
    terms = np.column_stack([right**2 + down**2, right, down, np.ones(len(xyz))])
    curvature = np.linalg.lstsq(terms, depth, rcond=None)[0][0]
    seen = visible(xyz, side, _DISC).mean()
    return float(area * seen**_OCCLUSION * (1 + _BULGE * np.tanh(2 * curvature)))
