"""Objects in a raw scene: remove the support, and cluster the rest."""

import numpy as np

from uniadapter_ros.geometry.cloud import is_measured
from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.estimates import scene_sample, spread
from uniadapter_ros.geometry.planes import Plane
from uniadapter_ros.objects.pieces import Piece
from uniadapter_ros.objects.presets import PRESETS, ROOM, TABLETOP
from uniadapter_ros.objects.room import in_room
from uniadapter_ros.objects.split import Group
from uniadapter_ros.objects.support import Support, support_on
from uniadapter_ros.objects.survey import Survey
from uniadapter_ros.objects.tabletop import on_table
from uniadapter_ros.settings import Settings

_WIDEST_SCENE = 20  # the median distance from its middle, in units of the largest object


def segment(xyz: np.ndarray, up: np.ndarray, settings: Settings) -> list[Group]:
    """The rows of each object among [n, 3] points in metres. `up` is a unit vector."""
    survey = Survey(xyz, PRESETS[settings.segment_preset].thickness)
    return objects_on(raw_support(survey, up, settings), xyz, up, settings)


def raw_support(survey: Survey, up: np.ndarray, settings: Settings) -> Support | None:
    """The table or the floor, as the preset has it."""
    if PRESETS[settings.segment_preset] is TABLETOP:
        table = survey.table(up)
        return table.support if table else None
    floor = survey.floor(up)
    if floor is None:
        return None
    return support_on(floor.plane, survey.sample, survey.thickness, whole=True)


def objects_on(support: Support | None, xyz: np.ndarray, up: np.ndarray, settings: Settings) -> list[Group]:
    """The rows of each object on a support. With none, as when upstream has removed it, every cluster."""
    preset = PRESETS[settings.segment_preset]
    least = 2 * settings.min_points
    if support and preset is TABLETOP:
        pieces = on_table(xyz, support)
    elif support and preset is ROOM:
        pieces = in_room(xyz, np.flatnonzero(is_measured(xyz)), support.plane, least)
    else:
        rows = np.flatnonzero(is_measured(xyz))
        if support:
            rows = rows[support.plane.heights(xyz.take(rows, 0)) > preset.thickness]
        level = Plane(np.zeros(3), up)
        pieces = [Piece(xyz, rows[each], level) for each in clusters(xyz.take(rows, 0), preset.link, least)]
    return [
        (None, piece.rows)
        for piece in sorted(pieces, key=lambda piece: piece.rows[0])
        if len(piece.rows) >= least and preset.smallest <= piece.diagonal <= preset.largest
    ]


def units_hint(xyz: np.ndarray, settings: Settings) -> str:
    """A warning if [n, 3] points are spread too widely to be a scene in metres that the preset suits."""
    return size_hint(scene_sample(xyz), settings) if settings.segment else ""


def size_hint(sample: np.ndarray, settings: Settings) -> str:
    """A warning if a scene's [n, 3] sample is spread too widely for the preset."""
    if not len(sample) or spread(sample) <= _WIDEST_SCENE * PRESETS[settings.segment_preset].largest:
        return ""
    return (
        f"the scene is far too large for segment_preset {settings.segment_preset}: it may be in "
        "millimetres, and must be in metres"
    )
