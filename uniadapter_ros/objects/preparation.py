"""From an object's points to its observation: sampled, upright, cleaned and boxed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.neighbours import REFERENCE, spacing, without_strays
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.sampling import random_order
from uniadapter_ros.geometry.yaw import held_box, steady_box
from uniadapter_ros.objects.observation import Observation, Sample
from uniadapter_ros.objects.snapshot import Snapshot
from uniadapter_ros.settings import Settings

MOST_POINTS = 10_000  # that any encoder takes
_SENSOR_CLEARANCE = 1.2  # radii; an origin nearer than this to the object is no sensor's position
_LINE = 1e-6  # variance across an object, over that along it


class _Normalised(NamedTuple):
    """Points in the unit sphere, which stand for `origin + radius * xyz`."""

    xyz: np.ndarray
    origin: np.ndarray
    radius: float


class _Drawn(NamedTuple):
    sample: Sample
    origin: np.ndarray  # of the sample, turned upright but not moved


def prepare(
    cloud: Cloud, rows: np.ndarray, pose: Pose, settings: Settings, id: str | None = None
) -> Observation:
    """The object at these rows of a cloud."""
    if not len(rows):
        nothing = np.zeros((0, 3), np.float32)
        sample = Sample(nothing, None, 0.0)
        return Observation(nothing, None, 0, pose, sample, np.zeros(3), id=id, problem="no valid points")
    cleaned = settings.remove_strays and min(len(rows), REFERENCE) >= 2 * settings.min_points
    sample, origin = _draw(cloud.xyz, cloud.rgb, rows[random_order(len(rows), REFERENCE)], pose, cleaned)
    box = steady_box(sample.xyz, sample.box)
    kept = rows
    if len(rows) > MOST_POINTS:
        kept = rows[random_order(len(rows), MOST_POINTS)]
    return Observation(
        points=cloud.xyz.take(kept, 0),
        colours=None if cloud.rgb is None else cloud.rgb.take(kept, 0),
        count=len(rows),
        pose=pose,
        sample=sample,
        centre=origin + pose.translation,
        box=Box(
            centre=(origin + sample.radius * box.centre) @ pose.rotation,
            rotation=pose.rotation.T @ box.rotation,
            size=sample.radius * box.size,
        ),
        cleaned=cleaned,
        id=id,
        problem=_problem(sample.xyz, len(rows), settings),
        snapshot=Snapshot.of(cloud, rows, pose.rotation[2]),
    )


def steadied(observation: Observation, earlier: Observation) -> Observation:
    """The observation, with its box turned no further than it must be from that of a frame before."""
    pose = observation.pose
    sample = observation.sample
    if observation.box is None or earlier.box is None or earlier.pose.frame != pose.frame:
        return observation
    origin = observation.centre - pose.translation
    box = observation.box
    upright = Box(pose.rotation @ box.centre - origin, pose.rotation @ box.rotation, box.size)
    held = held_box(sample.xyz * np.float32(sample.radius), upright, earlier.box.moved(earlier.pose))
    return replace(
        observation,
        box=Box((origin + held.centre) @ pose.rotation, pose.rotation.T @ held.rotation, held.size),
    )


def sample_of(observation: Observation, points: int) -> Sample:
    """A sample for an encoder that takes this many points."""
    kept = len(observation.points)
    if min(points, kept) <= REFERENCE:
        return observation.sample
    shuffled = observation.count > kept
    chosen = np.arange(kept)[-points:] if shuffled else random_order(kept, points)
    return _draw(
        observation.points, observation.colours, chosen, observation.pose, observation.cleaned
    ).sample


def _draw(xyz: np.ndarray, rgb: np.ndarray | None, chosen: np.ndarray, pose: Pose, cleaned: bool) -> _Drawn:
    """The sample of the `chosen` rows of [n, 3] points and colours; if `cleaned`, without strays."""
    raw = xyz.take(chosen, 0).astype(np.float64)
    # Distant objects lose their shape in float32 unless they are moved to the origin first.
    points = _normalised((raw - raw[0]) @ pose.rotation.T, pose.rotation @ raw[0], 1.0)
    step = spacing(points.xyz[:REFERENCE])
    if cleaned and len(kept := without_strays(points.xyz, step)) < len(chosen):
        chosen = chosen[kept]
        with_strays = points
        points = _normalised(points.xyz[kept].astype(np.float64), points.origin, points.radius)
        step *= with_strays.radius / points.radius
    colours = None if rgb is None else unit_colours(rgb[chosen])
    if colours is not None and not colours.any():  # all black is an unfilled field
        colours = None
    viewpoint = None
    if np.linalg.norm(points.origin) > _SENSOR_CLEARANCE * points.radius:
        viewpoint = -points.origin / points.radius
    return _Drawn(Sample(points.xyz, colours, points.radius, viewpoint, step), points.origin)


def _normalised(xyz: np.ndarray, origin: np.ndarray, scale: float) -> _Normalised:
    """Bring points that stand for `origin + scale * xyz` to the unit sphere."""
    mean = np.einsum("ij->j", xyz) / len(xyz)
    xyz = xyz - mean
    radius = max(float(np.sqrt(np.einsum("ij,ij->i", xyz, xyz).max())), 1e-30)
    return _Normalised((xyz / radius).astype(np.float32), origin + scale * mean, scale * radius)


def _problem(xyz: np.ndarray, count: int, settings: Settings) -> str:
    if count < settings.min_points:
        return f"too few points ({count}; min_points is {settings.min_points})"
    sample = xyz.astype(np.float64)
    _, middle, largest = np.linalg.eigvalsh(sample.T @ sample)
    if largest == 0:
        return "all points are equal"
    if middle < _LINE * largest:
        return "the points lie on a line"
    return ""
