"""Which way is up, when no transform says."""

import numpy as np

from uniadapter_ros.geometry.planes import large_planes, scene_sample
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.transforms import is_gravity_frame
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import unit

_AXES = dict(zip(("x", "y", "z", "-x", "-y", "-z"), np.vstack([np.eye(3), -np.eye(3)]), strict=True))
_WIDEST_VIEW = 2.0  # x over z at the edge of a depth camera's picture, at 127 degrees across
_MOST_OUT_OF_VIEW = 0.1  # share of an optical frame's points


def assume_pose(frame: str, scene: np.ndarray | None, settings: Settings) -> tuple[Pose, str]:
    """A pose for a frame with no transform, and a warning if up had to be guessed.

    `scene` is the [n, 3] points of a cloud with several objects, which may show their support.
    """
    if settings.up != "auto":
        return _with_up(_AXES[settings.up], frame), ""
    if is_gravity_frame(frame.lstrip("/"), settings.gravity_frame):
        return Pose(frame=frame.lstrip("/")), ""
    axis = "-y" if "optical" in frame.casefold() else "z"
    if scene is not None and len(scene) >= 100 and (normal := _support_normal(scene, axis)) is not None:
        return _with_up(normal, frame), ""
    warning = (
        f"no transform from '{frame}' to {settings.gravity_frame or 'odom, map, world or base_link'}, so its "
        f"{axis} axis is taken as up. If the sensor is tilted, publish that transform on /tf or /tf_static "
        "(tf2_ros static_transform_publisher will do), or set gravity_frame or up"
    )
    return _with_up(_AXES[axis], frame), warning


def axes_hint(frame: str, xyz: np.ndarray) -> str:
    """A warning if the [n, 3] points of an optical frame lie along +x, where its camera cannot see."""
    if "optical" not in frame.casefold() or not len(xyz):
        return ""
    x, _, z = scene_sample(xyz).T
    if (x <= 0).any() or np.mean(x > _WIDEST_VIEW * z) <= _MOST_OUT_OF_VIEW:
        return ""
    return (
        f"the points of '{frame}' lie along +x, but an optical frame looks along +z, so objects are turned "
        "wrongly. Have the publisher (often Gazebo) name the camera's x-forward frame instead"
    )


def _with_up(up: np.ndarray, frame: str) -> Pose:
    # Forward is z where y is roughly vertical, as in an optical frame, and otherwise x.
    forward = _AXES["z"] if abs(up[2]) < 0.9 else _AXES["x"]
    left = unit(np.cross(up, forward))
    return Pose(np.stack([np.cross(left, up), left, up]), frame=frame)


def _support_normal(scene: np.ndarray, axis: str) -> np.ndarray | None:
    """The normal of a large plane that has the sensor and the rest of the scene above it."""
    sample = scene_sample(scene)
    centre = np.median(sample, 0)
    thickness = 0.02 * np.median(np.linalg.norm(sample - centre, axis=1))
    # Whatever its name, a frame with everything in a cone around +z is a camera's.
    camera = axis == "-y" or np.mean(np.hypot(sample[:, 0], sample[:, 1]) < 1.2 * sample[:, 2]) > 0.99
    for plane in large_planes(sample, max(thickness, 1e-9), 0.2):
        facing = plane.facing(-plane.point)
        heights = facing.heights(sample)
        above, below = np.mean(heights > 3 * thickness), np.mean(heights < -3 * thickness)
        # Seen by a camera that looks level or down, a wall's normal never points up the image.
        upright = -facing.normal[1] > 0.15 if camera else facing.normal[2] > 0.5
        if upright and above > 0.01 and below < max(0.02, 0.25 * above):
            return facing.normal
    return None
