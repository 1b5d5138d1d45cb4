"""Points that hang together."""

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.estimates import thinned

_MAX_VOXELS = 500_000
_VOXELS_A_LINK = 2.0
_LONGEST_LINK = 2.1  # times the link that was asked for, where each point has a voxel to itself
_PROBES = 100  # voxels whose neighbours show how sparse the points are
_NEIGHBOURS = 4
_SPACINGS = 1.8  # the least link, over the typical distance to so many neighbours
_MOST_STRETCHED = 1.6  # times the link that it would otherwise be
_BITS = 21  # of a voxel's key, for each axis


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A label for each of `count` things, the same for those that pairs of `first` and `second` join."""
    graph = coo_matrix((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def by_label(labels: np.ndarray, least: int = 1) -> list[np.ndarray]:
    """The ascending indices of each label that occurs at least this often."""
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.cumsum(counts)
    return [order[ends[n] - counts[n] : ends[n]] for n in np.flatnonzero(counts >= least)]


def clusters(xyz: np.ndarray, link: float, least: int) -> list[np.ndarray]:
    """The indices of each set of at least `least` [n, 3] points that steps of about `link` join."""
    if len(xyz) < least:
        return []
    # One point a voxel keeps the neighbour search linear, however dense the cloud.
    voxel = link / _VOXELS_A_LINK
    half = 2 ** (_BITS - 1)
    x, y, z = (
        ((column - column[0]) / voxel).clip(-half, half - 1).round().astype(np.int64) + half
        for column in xyz.T
    )
    voxels, voxel_of = np.unique(x << 2 * _BITS | y << _BITS | z, return_inverse=True)
    if len(voxels) > _MAX_VOXELS:
        raise CloudError(
            f"the scene fills {len(voxels):,} voxels of {voxel:.3g} m, more than {_MAX_VOXELS:,}: "
            "check that it is in metres, and that segment_preset suits it"
        )
    counts = np.bincount(voxel_of)
    centres = np.column_stack([np.bincount(voxel_of, column) / counts for column in xyz.T])
    # A distant or sparse scene, with few points a voxel, needs a longer link to hold together.
    link *= max(1, _LONGEST_LINK * np.sqrt(len(voxels) / len(xyz)))
    tree = cKDTree(centres, balanced_tree=False)
    spacing = np.median(tree.query(thinned(centres, _PROBES), [_NEIGHBOURS + 1])[0])
    link = np.clip(_SPACINGS * spacing, link, _MOST_STRETCHED * link)
    pairs = tree.query_pairs(link, output_type="ndarray")
    return by_label(components(len(voxels), *pairs.T)[voxel_of], least)
