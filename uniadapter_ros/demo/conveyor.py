"""The demo's objects as a sensor sees them whose noise is 4.5% of their size."""

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.demo.furniture import MESHES, surface_points
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, visible

_POINTS = 500
_NOISE = 0.045  # of an object's longest side
_STRETCH = (0.9, 1.1)
_SENSOR = direction(0, np.radians(30))
_PITCH = 4.0  # metres between objects


def noisy_batch(rng: np.random.Generator) -> tuple[Cloud, list[str]]:
    """One object of each kind, in a random order, and their names."""
    names = rng.permutation(list(MESHES)).tolist()
    parts = [_seen(name, rng) + np.array([_PITCH * place, 0, 0]) for place, name in enumerate(names)]
    ids = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Cloud(np.concatenate(parts), None, ids), names


def _seen(name: str, rng: np.random.Generator) -> np.ndarray:
    xyz = surface_points(name, _POINTS, rng) * rng.uniform(*_STRETCH, 3)
    xyz = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).apply(xyz)
    xyz = xyz[visible(to_unit_sphere(xyz), _SENSOR, 2 / np.sqrt(_POINTS))]
    return xyz + rng.normal(0, _NOISE * np.ptp(xyz, axis=0).max(), xyz.shape)
