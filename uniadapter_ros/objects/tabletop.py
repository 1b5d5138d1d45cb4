"""The objects that stand on a table."""

import numpy as np

from uniadapter_ros.geometry.cloud import is_measured
from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.estimates import median, scene_sample
from uniadapter_ros.geometry.planes import large_planes
from uniadapter_ros.objects.pieces import Piece, joined
from uniadapter_ros.objects.presets import TABLETOP
from uniadapter_ros.objects.support import Support

_OVERHANG = 0.15  # metres beyond the table's outline that an object on it may reach
_CUT = 0.02  # metres; what comes this near to the limits of the search goes on beyond them
_EDGE = 0.025  # metres about the outline, within which a thing must touch the table to be on it
_TOUCHING = 0.03  # metres above the table
_LOWEST = 0.015  # metres; a table that the camera shows warped rises nearly this far
_LEAST_SHOWN = 0.06  # metres across an object whose foot is hidden
_MOST_HIDDEN = 1.5  # of an object's height, over the diagonal of what shows of it
_LEAST_PIECE = 8  # points
_WALL_SHARE = 0.4  # of a cluster that is too large for an object
_WALL_THICKNESS = 0.02  # metres
_STEEP = np.sin(np.radians(20))
_MOST_WALLS = 2
_WALL_GUESSES = 40


def on_table(xyz: np.ndarray, table: Support) -> list[Piece]:
    """The table's objects among [n, 3] points, of which some may be unmeasured."""
    with np.errstate(all="ignore"):
        heights = table.plane.heights(xyz)
        rows = np.flatnonzero((heights > TABLETOP.thickness) & (heights < TABLETOP.largest))
    points = xyz.take(rows, 0)
    with np.errstate(all="ignore"):
        near = is_measured(points) & (table.beyond(points) < _OVERHANG)
    pieces = _pieces(xyz, rows[near], table, _MOST_WALLS)
    return [piece for piece in joined(pieces) if _stands_on(piece, table)]


def _pieces(xyz: np.ndarray, rows: np.ndarray, table: Support, walls: int) -> list[Piece]:
    """The clusters that end within the search. Up to `walls` walls are peeled off the others."""
    pieces = []
    for members in clusters(xyz.take(rows, 0), TABLETOP.link, _LEAST_PIECE):
        piece = Piece(xyz, rows[members], table.plane)
        goes_on = table.beyond(piece.points).max() > _OVERHANG - _CUT or piece.top > TABLETOP.largest - _CUT
        if not goes_on and piece.diagonal <= TABLETOP.largest:
            pieces.append(piece)
        elif walls and (rest := _before_wall(piece, table)) is not None:
            pieces += _pieces(xyz, rest, table, walls - 1)
    return pieces


def _before_wall(piece: Piece, table: Support) -> np.ndarray | None:
    """The rows in front of a cluster's wall, if it has one: objects that lean on it."""
    sample = scene_sample(piece.points)
    wall = next(large_planes(sample, TABLETOP.thickness, _WALL_SHARE, _WALL_GUESSES), None)
    if wall is None or abs(wall.normal @ table.normal) > _STEEP:
        return None
    wall = wall.facing(table.centre - wall.point)
    return piece.rows[wall.heights(piece.xyz.take(piece.rows, 0)) > _WALL_THICKNESS]


def _stands_on(piece: Piece, table: Support) -> bool:
    """Whether a piece is on the table. Away from the edge, one whose foot is hidden counts too."""
    beyond = median(table.beyond(piece.points))
    if piece.bottom > _TOUCHING:
        return beyond < -_EDGE and max(piece.bottom / _MOST_HIDDEN, _LEAST_SHOWN) < piece.diagonal
    lowest = _LOWEST if beyond < -_EDGE else _TOUCHING
    return beyond < _EDGE and piece.top > lowest
