"""One frame as the memory sees it: in the memory's frame, with the sensor's lines of sight."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.fit import PROBES, tolerance
from uniadapter_ros.memory.rays import FieldOfView, Rays
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.objects.surface import Surface

VACATED = 0.5  # share of a surface that must be plainly absent for its object to have left

_OBJECT_RAYS = 256  # for each object
_BACKGROUND_RAYS = 3000
_BACKGROUND_ANGLE = 0.02  # radians between those
_SAME_POSE = 0.05  # metres
_SAME_HEADING = np.radians(2)
_SAME_VANTAGE = 0.15  # of the range: how far from a place the same line of sight is taken to be clear


class Absence(NamedTuple):
    """Shares of a surface, each of which includes the one before."""

    passed: float  # the sensor saw what lies behind it
    plain: float  # the sensor would have seen it
    unseen: float  # it is in the field of view, and nothing that was measured hides it


class Glance:
    """A scene in the memory's frame. `into` takes its pose's frame there, if that is another."""

    def __init__(self, scene: Scene, into: Pose | None, field: FieldOfView, tick: int) -> None:
        self.scene = scene
        self.field = field
        self.tick = tick
        self.pose = scene.pose.then(into) if into else scene.pose
        # A cloud that is in the fixed frame already does not say where its sensor was.
        placed = scene.pose.translation.any() or not np.array_equal(scene.pose.rotation, np.eye(3))
        self.vantage = self.pose.translation if placed else None
        self._into = into
        self._surfaces: dict[Observation, Surface] = {}

    def centre_of(self, observation: Observation) -> np.ndarray:
        return self._into.apply(observation.centre) if self._into else observation.centre

    def surface_of(self, observation: Observation) -> Surface:
        """Its surface in the memory's frame. The directions of its points join the field of view."""
        if observation not in self._surfaces:
            surface = Surface.of(observation)
            self.field.widen(self.scene.pose.undo(surface.points(_OBJECT_RAYS)))
            self._surfaces[observation] = surface.moved(self._into) if self._into else surface
        return self._surfaces[observation]

    def survey(self) -> None:
        """Widen the sensor's field of view by all that this frame holds."""
        self.field.widen(self.pose.undo(self._object_points))
        self.field.widen(self._background)

    def _is_near(self, pose: Pose, surface: Surface) -> bool:
        """Whether the sensor has about the line of sight to a surface that it had from this pose."""
        reach = _SAME_VANTAGE * np.linalg.norm(surface.centre - self.pose.translation)
        return bool(np.linalg.norm(pose.translation - self.pose.translation) < reach)

    def repeats(self, pose: Pose) -> bool:
        """Whether the sensor is where it was at this pose, and looks the same way."""
        way, turn = self.pose.separation(pose)
        return way < _SAME_POSE and turn < _SAME_HEADING

    def absence(self, surface: Surface, seen_from: Sequence[Pose]) -> Absence:
        """What has become of a surface that sensors saw from these poses."""
        if self.vantage is None:
            return Absence(0.0, 0.0, 0.0)
        probes = surface.points(PROBES)
        passed, _, blank = self._object_rays.judge(probes, tolerance(surface))
        if len(self._background) and blank.any():
            behind = self._background_rays.judge(probes, tolerance(surface), _BACKGROUND_ANGLE)
            passed |= blank & behind.passed
            blank &= behind.blank
        unseen = passed | (blank & self.field.holds(self.pose.undo(probes)))
        # Where only objects are sent, an empty direction may hold a wall, unless it has been clear before.
        plain = unseen if any(self._is_near(pose, surface) for pose in seen_from) else passed
        return Absence(float(passed.mean()), float(plain.mean()), float(unseen.mean()))

    @cached_property
    def _object_points(self) -> np.ndarray:
        """[n, 3] in the memory's frame."""
        parts = [
            each.centre + each.sample.radius * each.sample.xyz[:_OBJECT_RAYS] for each in self.scene.objects
        ]
        xyz = np.concatenate([np.zeros((0, 3)), *parts])
        return self._into.apply(xyz) if self._into else xyz

    @cached_property
    def _background(self) -> np.ndarray:
        """[n, 3] of all the frame's points, in the sensor's frame; none if it holds only objects."""
        clouds = self.scene.frame.clouds
        count = sum(map(len, clouds))
        if count == sum(each.count for each in self.scene.objects):
            return np.zeros((0, 3))
        stride = count // _BACKGROUND_RAYS | 1  # odd, or it would keep to a few columns
        return np.concatenate([Cloud(cloud.xyz[::stride]).measured().xyz for cloud in clouds])

    @cached_property
    def _object_rays(self) -> Rays:
        return Rays(self.pose.translation, self._object_points)

    @cached_property
    def _background_rays(self) -> Rays:
        return Rays(self.pose.translation, self.pose.apply(self._background))
