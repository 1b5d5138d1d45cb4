"""A camera that a test moves among the demo's objects."""

from dataclasses import dataclass, replace

import numpy as np
from scenes import box
from scipy.spatial.transform import Rotation
from support import shape

from benchmarks.walks import visible_rows
from uniadapter_ros import Cloud, Frame, Pose
from uniadapter_ros.geometry.visibility import camera_axes, direction


@dataclass(frozen=True, eq=False)
class Item:
    name: str
    at: tuple
    colour: tuple = (0.5, 0.5, 0.5)
    points: np.ndarray | None = None
    yaw: float = 0.0

    def placed(self):
        xyz = shape(self.name, count=3000) if self.points is None else self.points
        return Rotation.from_euler("z", self.yaw).apply(xyz) + self.at


def bracket():
    """An L, which looks different from every side."""
    return np.r_[box((0.3, 0.06, 0.05)), box((0.05, 0.06, 0.2)) + np.array([0.12, 0, 0])]


class Camera:
    """It renumbers its objects in every frame. `offset` is the error of its fixed frame."""

    def __init__(self, classifier, frame="map", background=False):
        self.classifier, self.frame, self.background = classifier, frame, background
        self.place, self.heading, self.seconds = (0, 0), 0.0, 1.0
        self.offset = self.into_map = None
        self._rng = np.random.default_rng(0)

    def pose(self):
        axes = camera_axes(-direction(self.heading, np.radians(-15)))
        return Pose(axes.T, [*self.place, 1.2], self.frame or "")

    def cloud(self, items):
        parts = [(item.placed(), item.colour) for item in items]
        ids = list(self._rng.permutation(len(parts)))
        if self.background:
            floor = np.c_[self._rng.uniform(-5, 5, (40_000, 2)), np.zeros(40_000)]
            wall = np.c_[np.full(8000, 4.4), self._rng.uniform((-3, 0), (3, 2), (8000, 2))]
            parts.append((np.r_[floor, wall], (0.3, 0.3, 0.3)))
            ids.append(-1)
        counts = np.array([len(xyz) for xyz, _ in parts], int)
        xyz = self.pose().undo(np.concatenate([np.zeros((0, 3)), *(xyz for xyz, _ in parts)]))
        rgb = np.repeat(np.reshape([colour for _, colour in parts], (-1, 3)), counts, 0)
        return Cloud(xyz, rgb, np.repeat(np.array(ids, int), counts)).select(
            visible_rows(xyz, occlusion=True)
        )

    def look(self, items, frames=1, period=0.1):
        """The id under each label in the last of these frames."""
        for _ in range(frames):
            self.seconds += period
            pose = self.pose().then(self.offset) if self.offset else self.pose()
            pose = replace(pose, in_map=self.into_map and pose.then(self.into_map))
            frame = Frame([self.cloud(items)], round(self.seconds * 1e9), "optical", self.frame and pose)
            predictions = self.classifier.observe(frame)
        return {prediction.label: prediction.id for prediction in predictions}
