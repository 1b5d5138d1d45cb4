"""The furniture of a room, without its floor, walls and ceiling."""

import numpy as np

from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.estimates import quantile, scene_sample
from uniadapter_ros.geometry.planes import Plane, large_planes
from uniadapter_ros.geometry.terrain import heights_above
from uniadapter_ros.objects.pieces import Piece
from uniadapter_ros.objects.presets import ROOM

_ABOVE_FLOOR = 0.07  # metres
_SAMPLE = 8000  # points
_GUESSES = 800
_WALL_SHARE = 0.015  # of the points above the floor
_STEEP = np.sin(np.radians(12))
_CELL = 0.25  # metres, of the map of a plane
_WALL_HEIGHT = 1.3  # metres; lower planes are the backs and sides of furniture
_WALL_AREA = 0.5  # square metres above that height
_WIDE_WALL = 2.0  # metres; a plane this wide is a wall even with something behind it
_BEHIND = 0.05  # share of the scene that may lie behind a narrower wall
_WALL_DEPTH = 0.06  # metres either side of a wall: its skirting, frames and pictures
_CEILING = 2.0  # metres; no lower
_LOWEST = 0.15  # metres, of an object's top
_HIGHEST_FOOT = 0.75  # metres; a scan may miss a table's legs
_SHEET = 0.04  # metres; the standard deviation through a scrap of wall or floor
_SHEET_SHARE = 0.08  # of its length, if that is less
_LEVEL = np.cos(np.radians(25))
_LOWEST_TABLE = 0.3  # metres; a lower level sheet is floor
_AT_WALL = 0.18  # metres; most of a scrap lies this near to a wall
_MOST = 0.85  # share of a cluster's points


def in_room(xyz: np.ndarray, rows: np.ndarray, floor: Plane, least: int) -> list[Piece]:
    """The objects among these rows of [n, 3] points. Each has at least `least` points."""
    if not len(rows):
        return []
    heights = heights_above(floor, xyz.take(rows, 0))
    raised = heights > _ABOVE_FLOOR
    rows = rows[raised]
    heights = heights[raised]
    points = xyz.take(rows, 0)
    sample = scene_sample(points, _SAMPLE)
    planes = large_planes(sample, ROOM.thickness, _WALL_SHARE, _GUESSES)
    shell = [plane for plane in planes if _is_ceiling(plane, floor) or _is_wall(plane, floor, sample)]
    clearance = _clearance(points, shell)
    free = np.flatnonzero(clearance > _WALL_DEPTH)
    found = (free[members] for members in clusters(points.take(free, 0), ROOM.link, least))
    return [
        Piece(xyz, rows[own], floor)
        for own in found
        if not _is_scrap(points[own].astype(np.float64), heights[own], clearance[own], floor.normal)
    ]


def _clearance(points: np.ndarray, shell: list[Plane]) -> np.ndarray:
    """[n] distances from the nearest wall or ceiling."""
    clearance = np.full(len(points), np.inf)
    for plane in shell:
        np.minimum(clearance, np.abs(plane.heights(points)), out=clearance)
    return clearance


def _is_ceiling(plane: Plane, floor: Plane) -> bool:
    return bool(abs(plane.normal @ floor.normal) > 1 - _STEEP and floor.heights(plane.point) > _CEILING)


def _is_wall(plane: Plane, floor: Plane, sample: np.ndarray) -> bool:
    if abs(plane.normal @ floor.normal) > _STEEP:
        return False
    distances = plane.heights(sample)
    points = sample[np.abs(distances) < ROOM.thickness]
    heights = floor.heights(points)
    along = points @ np.cross(plane.normal, floor.normal)
    cells, counts = np.unique(np.floor(np.column_stack([along, heights]) / _CELL), axis=0, return_counts=True)
    cells = cells[counts > 1]
    high = cells[cells[:, 1] >= _WALL_HEIGHT // _CELL]
    behind = min(np.mean(distances > 2 * _WALL_DEPTH), np.mean(distances < -2 * _WALL_DEPTH))
    if len(np.unique(high[:, 0])) * _CELL >= _WIDE_WALL:
        return True
    wide = len(np.unique(cells[:, 0])) * _CELL >= _WIDE_WALL
    return bool(behind < _BEHIND and (len(high) * _CELL**2 >= _WALL_AREA or wide))


def _is_scrap(points: np.ndarray, heights: np.ndarray, clearance: np.ndarray, up: np.ndarray) -> bool:
    """Whether a cluster is what is left of the floor or of a wall, or hangs on one."""
    top = quantile(heights, _MOST)
    bottom = heights.min()
    length = np.ptp(points, axis=0).max()
    if top < _LOWEST or bottom > min(_HIGHEST_FOOT, length) or quantile(clearance, _MOST) < _AT_WALL:
        return True
    sheet = Plane.through(points)
    if sheet.heights(points).std() > min(_SHEET, _SHEET_SHARE * length):
        return False
    level = abs(sheet.normal @ up) > _LEVEL
    return not level or top < _LOWEST_TABLE
