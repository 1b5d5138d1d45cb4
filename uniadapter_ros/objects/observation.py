"""An object, prepared: sampled, upright, cleaned and boxed."""

from dataclasses import dataclass, field

import numpy as np

from uniadapter_ros.geometry.boxes import Box, upright_box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.neighbours import REFERENCE, spacing, without_strays
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.sampling import random_order
from uniadapter_ros.settings import Settings


@dataclass(eq=False)
class Object:
    """`xyz` is a shuffled float32 [m, 3] sample, +Z up, centred, in the unit sphere."""

    xyz: np.ndarray
    rgb: np.ndarray | None  # [m, 3], 0 to 1
    radius: float  # of that sphere, in the cloud's units
    viewpoint: np.ndarray | None = None  # the cloud's origin, in the frame and scale of `xyz`
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))  # in the pose's frame
    box: Box | None = None  # in the cloud's frame
    spacing: float = 0.0  # in the scale of `xyz`
    id: str | None = None  # upstream's
    problem: str = ""  # why it cannot be named
    truth: int | None = None
    features: np.ndarray | None = None  # [1 + P, d], once encoded

    def encoder_input(self, points: int, up: str, grey: float) -> tuple[np.ndarray, np.ndarray | None]:
        """The [n, 6] cloud and the viewpoint, in a model's own frame."""
        turn = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]] if up == "y" else np.eye(3), np.float32)
        cloud = np.full((min(points, len(self.xyz)), 6), grey, np.float32)
        cloud[:, :3] = self.xyz[:points] if up == "z" else self.xyz[:points] @ turn
        if self.rgb is not None:
            cloud[:, 3:] = self.rgb[:points]
        return cloud, None if self.viewpoint is None else self.viewpoint @ turn


def prepare(cloud: Cloud, rows: np.ndarray, pose: Pose, points: int, settings: Settings) -> Object:
    """The object at these rows of a cloud, with at most `points` points."""
    if not len(rows):
        return Object(np.zeros((0, 3), np.float32), None, 0.0, problem="no valid points")
    chosen = rows[random_order(len(rows), points)]
    raw = cloud.xyz.take(chosen, 0).astype(np.float64)
    # Distant objects lose their shape in float32 unless they are moved to the origin first.
    xyz, origin, scale = _normalised((raw - raw[0]) @ pose.rotation.T, pose.rotation @ raw[0], 1.0)
    step = spacing(xyz[:REFERENCE])
    if settings.remove_strays and len(xyz) >= 2 * settings.min_points:
        kept = without_strays(xyz, step)
        if len(kept) < len(xyz):
            before, chosen = scale, chosen[kept]
            xyz, origin, scale = _normalised(xyz[kept].astype(np.float64), origin, scale)
            step *= before / scale
    box = upright_box(xyz[: 2 * REFERENCE])
    rgb = None if cloud.rgb is None else unit_colours(cloud.rgb[chosen])
    truth = None
    if cloud.truth is not None:
        values, counts = np.unique(np.nan_to_num(cloud.truth[chosen], nan=-1), return_counts=True)
        truth = int(values[counts.argmax()])
    return Object(
        xyz,
        rgb if rgb is not None and rgb.any() else None,  # all black is an unfilled field
        scale,
        viewpoint=-origin / scale if np.linalg.norm(origin) > 1.2 * scale else None,
        centre=origin + pose.translation,
        box=Box(
            (origin + scale * box.centre) @ pose.rotation, pose.rotation.T @ box.rotation, scale * box.size
        ),
        spacing=step,
        problem=_problem(xyz, len(rows), settings),
        truth=truth,
    )


def _normalised(xyz: np.ndarray, origin: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Bring points that stand for `origin + scale * xyz` to the unit sphere."""
    mean = np.einsum("ij->j", xyz) / len(xyz)
    xyz = xyz - mean
    radius = max(float(np.sqrt(np.einsum("ij,ij->i", xyz, xyz).max())), 1e-30)
    return (xyz / radius).astype(np.float32), origin + scale * mean, scale * radius


def _problem(xyz: np.ndarray, count: int, settings: Settings) -> str:
    if count < settings.min_points:
        return f"too few points ({count}; min_points is {settings.min_points})"
    sample = xyz[:REFERENCE].astype(np.float64)
    _, middle, largest = np.linalg.eigvalsh(sample.T @ sample)
    if largest == 0:
        return "all points are equal"
    return "the points lie on a line" if middle < 1e-6 * largest else ""
