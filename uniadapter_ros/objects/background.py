"""Ids that stand for everything else, and clouds that are a whole scene."""

from collections.abc import Sequence

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud, is_measured
from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.estimates import scene_sample, spread, thinned
from uniadapter_ros.geometry.neighbours import REFERENCE, connected_share, spacing
from uniadapter_ros.geometry.planes import large_planes
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.objects.split import Group
from uniadapter_ros.objects.support import support_on
from uniadapter_ros.objects.survey import Survey

_MOSTLY_LABELLED = 0.9  # share of a cloud's points; with less, the points with no id are the background
_MOST_OF_BORDER = 0.5  # of a picture's border, of its measured pixels
_SEEN_BORDER = 0.1  # share of the border that must be measured, at least
_MOST_OTHERS = 0.75  # share of the other objects that a background must surround or carry
_COMPARED = 50  # other objects
_THICKNESS = 0.03  # of a floor, over the spread of its id
_FLOOR_SHARE = 0.25  # of its id's points
_MOST_UNDER = 0.02  # of its id's points; a table has more, in its legs
_CONNECTED = 0.85  # share of an object's points that hang together
_SCATTERED = 2.5  # metres across an id that falls apart and is no object
_LINK = 2.5  # spacings between points that hang together
_OFF_FLOOR = 3  # thicknesses above or below a floor, from which a point is not of it
_WELL_WITHIN = 6  # thicknesses inside a floor's outline
_BORDER_INSET = 16  # a picture's shorter side, over the distance of its border from its edge
_LEAST_SCENE = 5000  # points
_LEAST_TABLE = 0.4  # metres across; a plate or a pan is smaller
_SUSPECT = 50_000  # points of id 0, which are seldom those of one object
_SUSPECT_SHARE = 0.7  # of the cloud
_FULL_PICTURE = 0.5  # share of a picture's pixels that are measured
_TILTED = np.cos(np.radians(70))  # from the guessed up, of a table under a camera
_CLEAR = 3.0  # thicknesses above a support and within its outline, where the things on it are counted
_LEAST_THING = 0.003  # share of a scene
_BARE = 0.6  # share of a scene in its support, with which one thing on it is enough
_LEAST_THINGS = 3  # on a support that is less bare


def without_background(cloud: Cloud, groups: list[Group], pictured: bool) -> list[Group]:
    """The groups, less one that is the background.

    Id 0 may be that in any cloud. So may the largest id of a picture in which all has an id.
    """
    suspects = [group for group in groups if group[0] == "0"]
    labelled = sum(len(rows) for _, rows in groups)
    if pictured and len(groups) > 1 and labelled >= _MOSTLY_LABELLED * len(cloud):
        suspects = suspects or [max(groups, key=lambda group: len(group[1]))]
    for suspect in suspects:
        others = [group for group in groups if group is not suspect]
        if (pictured and _frames_picture(cloud, suspect[1])) or _is_setting(cloud, suspect[1], others):
            return others
    return groups


def scene_hint(cloud: Cloud, up: np.ndarray) -> str:
    """A warning if a cloud with no ids, which is named as one object, plainly holds more."""
    if len(cloud) < _LEAST_SCENE or not _is_scene(cloud, up):
        return ""
    return (
        "the cloud looks like a whole scene, but it has no object ids, so it is named as one object. Set "
        "segment to true to find the objects in it, or id_field to the field that holds their ids"
    )


def background_hint(cloud: Cloud, groups: Sequence[Group]) -> str:
    """A warning if id 0 was taken for an object, though it has most of a large cloud."""
    count = sum(len(rows) for id, rows in groups if id == "0")
    if len(groups) < 2 or count < max(_SUSPECT, _SUSPECT_SHARE * len(cloud)):
        return ""
    return "id 0 has most of the cloud, yet is named. If it is the background, add it to ignore_ids"


def _frames_picture(cloud: Cloud, rows: np.ndarray) -> bool:
    """Whether these ascending rows hold most of the picture's border."""
    assert cloud.grid
    height, width = cloud.grid
    inset = min(height, width) // _BORDER_INSET  # many cameras measure nothing at the very edge
    down = slice(inset, height - inset)
    across = slice(inset, width - inset)
    sides = [(slice(row, row + 1), across) for row in (down.start, down.stop - 1)]
    sides += [(down, slice(column, column + 1)) for column in (across.start, across.stop - 1)]
    border = np.concatenate([cloud.rows_in(side).ravel() for side in sides])
    seen = border[(border >= 0) & is_measured(cloud.xyz[border])]
    held = rows.take(np.searchsorted(rows, seen), mode="clip") == seen
    return bool(len(seen) > _SEEN_BORDER * len(border) and held.mean() > _MOST_OF_BORDER)


def _is_setting(cloud: Cloud, rows: np.ndarray, others: Sequence[Group]) -> bool:
    """Whether these rows are a bare surface under the other objects, or scattered all around them."""
    middles = [each[len(each) // 2] for _, each in others[:: 1 + len(others) // _COMPARED] if len(each)]
    places = scene_sample(cloud.xyz[middles])
    sample = scene_sample(cloud.xyz.take(thinned(rows, 8 * REFERENCE), 0), REFERENCE)
    if not len(places) or not len(sample):
        return False
    centre = sample.mean(0)
    radius = np.linalg.norm(sample - centre, axis=1).max()
    if np.mean(np.linalg.norm(places - centre, axis=1) < radius) < _MOST_OTHERS:
        return False
    return _is_floor(sample, places) or (2 * radius > _SCATTERED and _falls_apart(sample))


def _is_floor(sample: np.ndarray, places: np.ndarray) -> bool:
    """Whether an id's [n, 3] sample is a bare plane under most of the other objects' [m, 3] places."""
    thickness = _THICKNESS * spread(sample)
    for plane in large_planes(sample, thickness, _FLOOR_SHARE):
        plane = plane.facing(places.mean(0) - plane.point)
        support = support_on(plane, sample, thickness, whole=True)
        heights = plane.heights(sample)
        if support and np.mean(heights < -_OFF_FLOOR * thickness) < _MOST_UNDER:
            rest = heights > _OFF_FLOOR * thickness
            # A sofa's back, too, has its cushions before it. A floor has nothing of its own id on it.
            bare = np.mean(rest & (support.beyond(sample) < -_WELL_WITHIN * thickness)) < _MOST_UNDER
            if bare and np.mean(support.beyond(places) < 0) >= _MOST_OTHERS:
                return True
    return False


def _falls_apart(sample: np.ndarray) -> bool:
    glance = to_unit_sphere(sample).astype(np.float32)
    return connected_share(glance, _LINK * spacing(glance)) < _CONNECTED


def _is_scene(cloud: Cloud, up: np.ndarray) -> bool:
    if cloud.grid and len(cloud) > _FULL_PICTURE * np.prod(cloud.grid):
        return True
    survey = Survey(cloud.xyz)
    # With no transform, `up` is only a guess.
    seen = [each for each in survey.facing(np.zeros(3)) if each.plane.normal @ up > _TILTED]
    for surface in dict.fromkeys([*survey.level(up), *seen]):
        if surface.support is None or not surface.carries:
            continue
        if np.ptp(surface.support.outline, axis=0).max() < _LEAST_TABLE:
            continue
        clear = _CLEAR * survey.thickness
        raised = survey.sample[(surface.heights > clear) & (surface.support.beyond(survey.sample) < -clear)]
        things = clusters(raised, clear, int(_LEAST_THING * len(survey.sample)) + 1)
        bare = np.mean(np.abs(surface.heights) < clear) > _BARE
        if len(things) >= _LEAST_THINGS or (bare and things):
            return True
    return False
