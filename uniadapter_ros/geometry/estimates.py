"""Quick, rough figures of many points, from a part of them."""

import numpy as np

from uniadapter_ros.geometry.cloud import is_measured
from uniadapter_ros.geometry.sampling import random_order

_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and never fall into step with a picture's rows


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """A view of at most `most` rows, at even steps through all of them."""
    return rows[:: 1 + len(rows) // most]


def quantile(values: np.ndarray, share: float) -> float:
    """The one of [n] values that this share lie below. Far quicker than np.quantile on a few thousand."""
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def median(values: np.ndarray) -> float:
    """The middle one of [n] values; of two, the greater."""
    return quantile(values, 0.5)


def spread(xyz: np.ndarray) -> float:
    """The median distance of [n, d] points from their middle."""
    offsets = xyz - [median(column) for column in xyz.T]
    return float(np.sqrt(median(np.einsum("ij,ij->i", offsets, offsets))))


def scene_sample(xyz: np.ndarray, count: int = 3000) -> np.ndarray:
    """The measured ones among `count` points from all over a scene. Any prefix is a fair sample."""
    if len(xyz) <= 4 * count:
        rows = random_order(len(xyz), count)
    else:
        steps = np.arange(count) * _GOLDEN
        rows = ((steps - np.floor(steps)) * len(xyz)).astype(int)
    sample = xyz.take(rows, 0)
    return sample.compress(is_measured(sample), 0).astype(np.float64)
