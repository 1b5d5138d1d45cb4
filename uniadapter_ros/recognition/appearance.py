"""An object's colours and extents, described so that light and viewpoint change them little."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from uniadapter_ros.geometry.neighbours import REFERENCE
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.support.numerics import unit

_COLOURED_POINTS = 512
_HUES = 12
_SATURATIONS = (0.15, 0.45, 1.0)  # the centres of a histogram's rings; the first is grey, and has no hue
_TINTS = (0.03, 0.2, 0.6)  # the same for colours relative to the object's mean
_LIGHTNESSES = (0.15, 0.45, 0.8)
_CONTRASTS = (-0.8, 0.0, 0.5)  # logarithms of lightness over the object's mean
_DARK = 0.1  # the level below which a colour is mostly the sensor's noise
_BLACK = 0.03  # keeps ratios of colours finite
_HIGHLIGHT = 0.9  # the quantile of brightness that is taken for the exposure
_OPPONENTS = unit(np.array([[1, -1, 0], [1, 1, -2]], np.float32))  # red to green, and yellow to blue
_BINS = 1 + _HUES * (len(_SATURATIONS) - 1)

_ENDS = (0.02, 0.98)  # the quantiles between which an extent is measured
_THIN = 0.1  # of the longest side, added to the others, whose logarithms would otherwise be mostly noise
_CHORDS = 2  # from each point

_known: "WeakKeyDictionary[Sample, Appearances]" = WeakKeyDictionary()


class Appearances(NamedTuple):
    """A row an object. Histograms are square roots, of unit length. Without colour, its columns are NaN."""

    hues: np.ndarray  # [n, 25] hue and saturation, whatever the exposure
    shades: np.ndarray  # [n, 75] the same at each of three lightnesses
    patterns: np.ndarray  # [n, 75] tint and contrast against the mean, whatever the light's colour
    brightnesses: np.ndarray  # [n] logarithms
    varieties: np.ndarray  # [n] the share of the points that are not of the mean colour
    sizes: np.ndarray  # [n] logarithms of lengths in the cloud's units, like those below
    heights: np.ndarray  # [n]
    widths: np.ndarray  # [n] the longest level chord
    spans: np.ndarray  # [n] the longest chord
    axes: np.ndarray  # [n, 3] along the principal axes

    @classmethod
    def of(cls, sample: Sample) -> "Appearances":
        """A single row, which is worked out once for a sample."""
        if sample not in _known:
            columns = [*_colours(sample), np.log(sample.size), *_extents(sample)]
            _known[sample] = cls(*(np.array([column], np.float32) for column in columns))
        return _known[sample]

    @classmethod
    def joined(cls, parts: Sequence["Appearances"]) -> "Appearances":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, rows: np.ndarray | Sequence[int]) -> "Appearances":
        return Appearances(*(column.take(rows, 0) for column in self))


def _colours(sample: Sample) -> list[np.ndarray]:
    if sample.rgb is None:
        shapes = (_BINS, _BINS * len(_LIGHTNESSES), _BINS * len(_CONTRASTS), (), ())
        return [np.full(shape, np.nan) for shape in shapes]
    rgb = np.ascontiguousarray(sample.rgb[:_COLOURED_POINTS].T, np.float32)  # [3, m]
    lightness = rgb.mean(0)
    exposure = _quantiles(rgb.max(0), _HIGHLIGHT) + _BLACK
    wheel = _on_the_wheel(rgb / exposure, _SATURATIONS)
    shades = np.einsum("bm,lm->bl", wheel, _shared_out(lightness, _LIGHTNESSES))
    relative = (rgb + _BLACK) / (rgb.mean(1, keepdims=True) + _BLACK)
    contrasts = np.log((lightness + _BLACK) / (lightness.mean() + _BLACK))
    patterns = np.einsum("bm,lm->bl", _on_the_wheel(relative, _TINTS), _shared_out(contrasts, _CONTRASTS))
    variety = 1 - patterns[0, _CONTRASTS.index(0)] / len(lightness)
    histograms = [np.sqrt(counts.ravel() / len(lightness)) for counts in (shades.sum(1), shades, patterns)]
    return [*histograms, np.log(lightness.mean() + _DARK), variety]


def _on_the_wheel(rgb: np.ndarray, rings: Sequence[float]) -> np.ndarray:
    """[25, m]: each of [3, m] colours, shared out between grey and the nearest hues of the outer rings."""
    red_green, yellow_blue = _OPPONENTS @ rgb / (rgb.mean(0) + _DARK)
    hue = np.arctan2(yellow_blue, red_green) * (_HUES / (2 * np.pi))
    apart = np.abs(hue + _HUES / 2 - np.arange(_HUES, dtype=np.float32)[:, None])
    hues = np.maximum(1 - np.minimum(apart, _HUES - apart), 0)
    grey, *outer = _shared_out(np.hypot(red_green, yellow_blue), rings)
    return np.concatenate([grey[None], *(hues * ring for ring in outer)])


def _shared_out(values: np.ndarray, centres: Sequence[float]) -> np.ndarray:
    """[len(centres), m]: each value's weight in the two bins around it, so that no edge cuts a colour."""
    bins = np.arange(len(centres), dtype=np.float32)
    places = np.interp(values, centres, bins).astype(np.float32)
    return np.maximum(1 - np.abs(places - bins[:, None]), 0)


def _extents(sample: Sample) -> list[np.ndarray]:
    xyz = np.ascontiguousarray(sample.xyz[:REFERENCE].T, np.float32)  # [3, m]
    _, directions = np.linalg.eigh(np.einsum("im,jm->ij", xyz, xyz))
    ends = _quantiles(np.concatenate([directions.T @ xyz, xyz[2:]]), _ENDS)
    sides = ends[:, 1] - ends[:, 0]  # along the three axes, then upwards
    sides += _THIN * sides[2]
    chords = np.concatenate([xyz - np.roll(xyz, 1 + n, 1) for n in range(_CHORDS)], 1) ** 2
    level = chords[0] + chords[1]
    width, span = np.sqrt(_quantiles(np.stack([level, level + chords[2]]), _ENDS[1]))
    lengths = [sides[3], width, span, sides[:3]]
    return [np.log(length + np.finfo(np.float32).eps) + np.log(sample.radius) for length in lengths]


def _quantiles(values: np.ndarray, shares: float | Sequence[float]) -> np.ndarray:
    """Along the last axis. For so few values, sorting is several times quicker than `np.quantile`."""
    return np.sort(values)[..., (np.array(shares) * values.shape[-1]).astype(int)]
