"""Which way is up, when no transform says."""

from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.estimates import scene_sample
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.transforms import is_gravity_frame
from uniadapter_ros.objects.survey import Face, Survey
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import unit

_AXES = dict(zip(("x", "y", "z", "-x", "-y", "-z"), np.vstack([np.eye(3), -np.eye(3)]), strict=True))
_WIDEST_VIEW = 2.0  # x over z at the edge of a depth camera's picture, at 127 degrees across
_MOST_OUT_OF_VIEW = 0.1  # share of an optical frame's points
_CHECKED = 500  # points
_LEAST_POINTS = 100  # of a scene that can show its support
_CONE = 1.2  # the tangent of the angle from +z within which all of a camera's points lie
_IN_CONE = 0.99  # the share that counts as all
_Z_IS_UP = 0.9  # the cosine between up and z, from which z cannot be forward
_UPRIGHT = 0.5  # the cosine between a support's normal and the frame's likely up
_LOOKING_DOWN = 0.15  # the same for a camera, which may look steeply down
_PARALLEL = np.cos(np.radians(5))
_CLEAR = 4.0  # thicknesses from a plane at which a point is plainly off it
_TABLE_SHARE = 0.06  # of the scene, for a plane that things stand on
_DOMINANT = 0.33  # likewise, for one that might by its direction be a wall
_GROUND_SHARE = 0.2  # of the scene, for a plane under everything
_LEAST_ABOVE = 0.01  # share of the scene
_MOST_BELOW = 0.02  # share of the scene
_MOST_BELOW_OF_ABOVE = 0.25  # share of what is above, if that is more


class Scenery(NamedTuple):
    """A cloud with more in it than one object."""

    survey: Survey
    surroundings: bool  # it holds more than objects, so that a plane is not just the face of one
    small_things: bool  # its objects may lie on a table that the camera sees from straight above


def assume_pose(frame: str, scenery: Scenery | None, settings: Settings) -> tuple[Pose, str]:
    """A pose for a frame with no transform, and a warning if up had to be guessed."""
    if settings.up != "auto":
        return _with_up(_AXES[settings.up], frame), ""
    if is_gravity_frame(frame.lstrip("/"), settings.gravity_frame):
        return Pose(frame=frame.lstrip("/")), ""
    axis = "-y" if "optical" in frame.casefold() else "z"
    up = _AXES[axis]
    guess = f"its {axis} axis is taken as up. If the sensor is tilted"
    if scenery and len(scenery.survey.sample) >= _LEAST_POINTS:
        if surface := _upright_support(scenery, axis):
            return _with_up(_normal(scenery.survey, surface), frame), ""
        if surface := _other_support(scenery):
            up = _normal(scenery.survey, surface)
            guess = "the plane that the objects touch is taken as level. If that is a wall"
    warning = (
        f"no transform from '{frame}' to {settings.gravity_frame or 'odom, map, world or base_link'}, so "
        f"{guess}, publish that transform on /tf or /tf_static "
        "(tf2_ros static_transform_publisher will do), or set gravity_frame or up"
    )
    return _with_up(up, frame), warning


def axes_hint(frame: str, xyz: np.ndarray) -> str:
    """A warning if the [n, 3] points of an optical frame lie along +x, where its camera cannot see."""
    if "optical" not in frame.casefold() or not len(xyz):
        return ""
    x, _, z = scene_sample(xyz, _CHECKED).T
    if not len(x) or (x <= 0).any() or np.mean(x > _WIDEST_VIEW * z) <= _MOST_OUT_OF_VIEW:
        return ""
    return (
        f"the points of '{frame}' lie along +x, but an optical frame looks along +z, so objects are turned "
        "wrongly. Have the publisher (often Gazebo) name the camera's x-forward frame instead"
    )


def _with_up(up: np.ndarray, frame: str) -> Pose:
    # Forward is z where y is roughly vertical, as in an optical frame, and otherwise x.
    forward = _AXES["z"] if abs(up[2]) < _Z_IS_UP else _AXES["x"]
    left = unit(np.cross(up, forward))
    return Pose(np.stack([np.cross(left, up), left, up]), frame=frame)


def _upright_support(scenery: Scenery, axis: str) -> Face | None:
    """A large plane under the sensor that things stand on, and that faces roughly the way expected."""
    survey = scenery.survey
    x, y, z = survey.sample[:_CHECKED].T
    # Whatever its name, a frame with everything in a cone around +z is a camera's.
    camera = axis == "-y" or np.mean(np.hypot(x, y) < _CONE * z) > _IN_CONE
    if camera:
        likely = _AXES["-y"]
        least = _LOOKING_DOWN  # if it looks level or down, a wall's normal never points up the image
    else:
        likely = _AXES["z"]
        least = _UPRIGHT
    surfaces = [each for each in survey.facing(np.zeros(3)) if each.plane.normal @ likely > least]
    surfaces = [each for each in surfaces if each.plane.normal @ likely > _UPRIGHT or each.share > _DOMINANT]
    surfaces.sort(key=lambda each: each.plane.normal @ likely < _UPRIGHT)
    carrying = (
        each for each in surfaces if scenery.surroundings and each.share > _TABLE_SHARE and each.carries
    )
    return next(carrying, None) or next(filter(_is_under_everything, surfaces), None)


def _other_support(scenery: Scenery) -> Face | None:
    """The support of a camera that looks straight down, or is mounted on its side or upside down."""
    if not (scenery.surroundings and scenery.small_things):
        return None
    carrying = (
        each for each in scenery.survey.facing(np.zeros(3)) if each.share > _DOMINANT and each.carries
    )
    return max(carrying, key=lambda each: each.load, default=None)


def _is_under_everything(surface: Face) -> bool:
    heights = surface.heights / surface.thickness
    above = np.mean(heights > _CLEAR)
    below = np.mean(heights < -_CLEAR)
    large = surface.share >= _GROUND_SHARE
    return bool(large and above > _LEAST_ABOVE and below < max(_MOST_BELOW, _MOST_BELOW_OF_ABOVE * above))


def _normal(survey: Survey, surface: Face) -> np.ndarray:
    """Up, by a surface. A table parallel to it is nearer than the floor, and so is measured better."""
    table = survey.table(surface.plane.normal)
    if table and table.carries and table.plane.normal @ surface.plane.normal > _PARALLEL:
        surface = table
    return surface.support.normal if surface.support else surface.plane.normal
