"""Clusters above a support, and which of them are pieces of one object.

A depth camera sees a bowl as two sheets, the near wall's outside and the far wall's inside. It may see
a mug's handle apart from the mug.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist

from uniadapter_ros.geometry.clusters import by_label, components
from uniadapter_ros.geometry.estimates import quantile, thinned
from uniadapter_ros.geometry.planes import Plane

_OUTLINED = 600  # points that stand for a piece
_COMPARED = 150  # of those, where pairs of points are compared
_MOST_PIECES = 200  # that are tried for joining; the largest
_TOP = 0.98  # share of a piece's points that lie below its top
_RIM = 0.008  # metres under a piece's top
_RIM_STEP = 0.02  # metres between the tops of one rim's two sides
_RIM_ERROR = 0.1  # of the radius
_AFLOAT_RIM_ERROR = 0.18  # likewise, where one side does not stand by itself
_RIM_ARC = 0.97  # the mean of the directions to an arc is shorter than this if it spans over 50 degrees
_WIDEST_RIM = 0.25  # radius, metres
_UNDER = 0.7  # share of a foot's points that lie under its object
_AFLOAT = 0.025  # metres from the support up to a piece that does not stand by itself
_NEAR = 0.025  # metres from such a piece to its object, seen from above
_HANDLE = 0.1  # metres across such a piece; a larger one is an object that lies on others
_MINOR = 0.5  # its points, over those of the object
_SCRAP = 0.08  # likewise, for a piece that belongs to its neighbour even if it reaches the support


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a cloud's [n, 3] points, measured from a plane under them."""

    xyz: np.ndarray
    rows: np.ndarray
    plane: Plane

    @cached_property
    def points(self) -> np.ndarray:
        """[m, 3]: an even part of its points."""
        return self.xyz.take(thinned(self.rows, _OUTLINED), 0).astype(np.float64)

    @cached_property
    def places(self) -> np.ndarray:
        return self.plane.places(self.points)

    @cached_property
    def heights(self) -> np.ndarray:
        return self.plane.heights(self.points)

    @cached_property
    def top(self) -> float:
        return quantile(self.heights, _TOP)

    @cached_property
    def bottom(self) -> float:
        return float(self.heights.min())

    @cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm([np.ptp(side) for side in (*self.places.T, self.heights)]))

    @cached_property
    def rim(self) -> np.ndarray:
        return self.places[self.heights > self.top - _RIM]


def joined(pieces: list[Piece]) -> list[Piece]:
    """The objects that these pieces of table-top things make up."""
    pieces = sorted(pieces, key=lambda piece: -len(piece.rows))
    tried = pieces[:_MOST_PIECES]
    if len(tried) < 2:
        return pieces
    centres = np.array([piece.places.mean(0) for piece in tried])
    diagonals = np.array([piece.diagonal for piece in tried])
    near = cdist(centres, centres) < (diagonals + diagonals[:, None]) / 2 + _NEAR
    owners = [_owner(tried, n, np.flatnonzero(near[n, :n])) for n in range(len(tried))]
    labels = components(len(tried), np.arange(len(tried)), np.array(owners))
    wholes = [_union([tried[n] for n in members]) for members in by_label(labels)]
    return wholes + pieces[_MOST_PIECES:]


def _owner(pieces: list[Piece], number: int, larger: np.ndarray) -> int:
    """The larger piece that this one belongs to, or else itself. One owner each: no scrap is a bridge."""
    piece = pieces[number]
    for other in larger:
        if _is_under(piece, pieces[other]) or _share_a_rim(piece, pieces[other]):
            return other
    share = _MINOR if piece.bottom > _AFLOAT and piece.diagonal < _HANDLE else _SCRAP
    gaps = {n: _gap(piece, pieces[n]) for n in larger if len(piece.rows) < share * len(pieces[n].rows)}
    return min((n for n, gap in gaps.items() if gap < _NEAR), key=gaps.__getitem__, default=number)


def _gap(piece: Piece, other: Piece) -> float:
    """The distance between two pieces, seen from above. What hangs clear over the other is not near it."""
    if piece.bottom > other.top + _NEAR:
        return np.inf
    first, second = (thinned(each.places, _COMPARED) for each in (piece, other))
    return float(cdist(first, second).min())


def _is_under(piece: Piece, other: Piece) -> bool:
    """Whether it lies within the other's outline and below its top, as the foot of a flared bowl does."""
    if piece.top > other.top - _RIM:
        return False
    try:
        edges = ConvexHull(other.places).equations
    except QhullError:
        return False
    return bool(np.mean((piece.places @ edges[:, :2].T + edges[:, 2]).max(1) < 0) > _UNDER)


def _share_a_rim(first: Piece, second: Piece) -> bool:
    """Whether their tops are arcs of one level circle."""
    if abs(first.top - second.top) > _RIM_STEP:
        return False
    rim = np.concatenate([first.rim, second.rim])
    system = np.column_stack([2 * rim, np.ones(len(rim))])
    centre = np.linalg.lstsq(system, np.einsum("ij,ij->i", rim, rim), rcond=None)[0][:2]
    radius = np.linalg.norm(rim - centre, axis=1).mean()
    error = _AFLOAT_RIM_ERROR if max(first.bottom, second.bottom) > _AFLOAT else _RIM_ERROR
    for piece in (first, second):
        offsets = piece.rim - centre
        distances = np.linalg.norm(offsets, axis=1).clip(1e-9)
        if np.sqrt(np.mean((distances - radius) ** 2)) > error * radius:
            return False
        if piece is second and np.linalg.norm((offsets / distances[:, None]).mean(0)) > _RIM_ARC:
            return False
    return bool(radius < _WIDEST_RIM)


def _union(pieces: list[Piece]) -> Piece:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    return Piece(first.xyz, np.sort(np.concatenate([piece.rows for piece in pieces])), first.plane)
