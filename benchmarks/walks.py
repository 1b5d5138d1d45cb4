"""A simulated robot that drives laps through a real room scan. Its segmenter renumbers every frame."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros import Cloud, Frame, Pose
from uniadapter_ros.geometry.visibility import camera_axes, direction

_HEIGHT = 1.2  # metres, of the camera
_PITCH = np.radians(-20)
_HALF_VIEW = np.tan(np.radians([35, 27]))
_RANGE = (0.4, 5.0)
_RETINA = (48, 36)  # cells in which nearer points hide further ones; the scans are too sparse for more
_THICKNESS = 0.2  # metres behind the nearest point of a cell that are still seen
_LEAST_POINTS = 40  # that the segmenter needs
_KEPT = 0.8  # share of the visible points that a frame measures
_NOISE = 0.004  # metres
_PERIOD = 0.25  # seconds


@dataclass(frozen=True)
class Walk:
    """How the robot and its sensors behave."""

    steps: int = 60  # frames a lap
    occlusion: bool = True
    background: bool = False  # whether points of no object are sent too
    pose_error: float = 0.01  # metres in each frame, and as many half radians
    frame: str = "map"


class Room:
    """A scan, and the name of each instance that the segmenter finds."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        scan = dict(np.load(path))
        self.xyz = scan["xyz"].astype(np.float64)
        self.rgb = scan["rgb"]
        self.names = {}
        for instance in np.unique(scan["instance"])[1:].tolist():
            semantic = scan["semantic"][scan["instance"] == instance]
            name = str(scan["class_names"][np.bincount(semantic).argmax()])
            if name in wanted:
                self.names[instance] = name
        self.instances = np.where(np.isin(scan["instance"], list(self.names)), scan["instance"], 0)

    def lap(self, number: int, walk: Walk) -> Iterator[tuple[Frame, dict[str, int]]]:
        """Each frame, with the instance behind each of its ids. No two laps take the same path."""
        rng = np.random.default_rng(number)
        low, high = np.percentile(self.xyz[:, :2], [2, 98], axis=0)
        reach = rng.uniform(0.2, 0.3) * (high - low)
        start = rng.uniform(0, 2 * np.pi)
        for step in range(walk.steps):
            angle = 2 * np.pi * step / walk.steps
            place = (low + high) / 2 + reach * [np.cos(angle), np.sin(angle)]
            heading = start + 3 * angle  # it looks about as it drives
            axes = camera_axes(-direction(heading, _PITCH))
            stamp = round(1e9 * (1 + _PERIOD * (number * walk.steps + step)))
            yield self._frame(Pose(axes.T, np.append(place, _HEIGHT), walk.frame), stamp, walk, rng)

    def _frame(
        self, pose: Pose, stamp: int, walk: Walk, rng: np.random.Generator
    ) -> tuple[Frame, dict[str, int]]:
        xyz = (self.xyz - pose.translation) @ pose.rotation
        rows = visible_rows(xyz, walk.occlusion)
        rows = rows[rng.random(len(rows)) < _KEPT]
        counts = np.bincount(self.instances[rows], minlength=self.instances.max() + 1)
        found = rng.permutation(np.flatnonzero(counts[1:] >= _LEAST_POINTS) + 1)
        ids = np.full(len(counts), -1)
        ids[found] = 1 + np.arange(len(found))
        if not walk.background:
            rows = rows[ids[self.instances[rows]] > 0]
        measured = xyz[rows] + rng.normal(0, _NOISE, (len(rows), 3))
        cloud = Cloud(measured.astype(np.float32), self.rgb[rows], ids[self.instances[rows]], "instance_id")
        turn = Rotation.from_euler("z", rng.normal(0, walk.pose_error / 2)).as_matrix()
        believed = Pose(
            turn @ pose.rotation, pose.translation + rng.normal(0, walk.pose_error, 3), pose.frame
        )
        instances = {str(ids[instance]): int(instance) for instance in found}
        return Frame([cloud], stamp, "camera_optical_frame", believed), instances


def visible_rows(xyz: np.ndarray, occlusion: bool) -> np.ndarray:
    """The rows of the points that a camera at the origin of this optical frame sees."""
    rows = np.flatnonzero((xyz[:, 2] > _RANGE[0]) & (xyz[:, 2] < _RANGE[1]))
    places = xyz[rows, :2] / xyz[rows, 2:] / _HALF_VIEW
    inside = (np.abs(places) < 1).all(1)
    rows = rows[inside]
    if not occlusion:
        return rows
    cells = np.ravel_multi_index(tuple(((places[inside] + 1) / 2 * _RETINA).astype(int).T), _RETINA)
    nearest = np.full(np.prod(_RETINA), np.inf)
    np.minimum.at(nearest, cells, xyz[rows, 2])
    return rows[xyz[rows, 2] < nearest[cells] + _THICKNESS]
