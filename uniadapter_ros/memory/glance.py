"""One frame as the memory sees it: in the memory's frame, with the sensor's lines of sight."""

from functools import cached_property

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.fit import PROBES, tolerance
from uniadapter_ros.memory.rays import FieldOfView, Rays
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.objects.surface import Surface

VACATED = 0.5  # share of a surface that must be plainly absent for its object to have left

_BACKGROUND_RAYS = 3000
_OBJECT_RAYS = 256  # for each object, since a few rays would pass through a thin one
_SAME_VANTAGE = 0.15  # of the range: how far from a place the same line of sight is taken to be clear


class Glance:
    """`into` takes the frame of the scene's pose into the memory's, if that is another."""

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
        if observation not in self._surfaces:
            surface = Surface.of(observation)
            self._surfaces[observation] = surface.moved(self._into) if self._into else surface
        return self._surfaces[observation]

    def points(self, most_each: int) -> np.ndarray:
        """[n, 3] points of all its objects."""
        parts = [
            each.centre + each.sample.radius * each.sample.xyz[:most_each] for each in self.scene.objects
        ]
        xyz = np.concatenate([np.zeros((0, 3)), *parts])
        return self._into.apply(xyz) if self._into else xyz

    def survey(self) -> None:
        """Widen the sensor's field of view by what this frame holds."""
        self.field.widen(self._measured)

    @cached_property
    def _measured(self) -> np.ndarray:
        """[n, 3] of the frame's points, in the sensor's frame."""
        clouds = self.scene.frame.clouds
        stride = sum(map(len, clouds)) // _BACKGROUND_RAYS | 1  # odd, or it would keep to a few columns
        background = [Cloud(cloud.xyz[::stride]).measured().xyz for cloud in clouds]
        return np.concatenate([self.pose.undo(self.points(_OBJECT_RAYS)), *background])

    @cached_property
    def _rays(self) -> Rays:
        return Rays(self.pose.translation, self.pose.apply(self._measured))

    def absence(self, surface: Surface, vantages: list[np.ndarray]) -> tuple[float, float]:
        """The shares of a surface that the sensor saw through, and that it would have seen but did not.

        Where only objects are sent, an empty direction may hold a wall. So the second share counts only
        near one of the `vantages`, from which the surface has been seen.
        """
        if self.vantage is None:
            return 0.0, 0.0
        probes = surface.points(PROBES)
        verdicts = self._rays.judge(probes, tolerance(surface))
        passed = float(verdicts.passed.mean())
        near = _SAME_VANTAGE * np.linalg.norm(surface.centre - self.vantage)
        if not any(np.linalg.norm(vantage - self.vantage) < near for vantage in vantages):
            return passed, passed
        return passed, passed + float(np.mean(verdicts.blank & self.field.holds(self.pose.undo(probes))))
