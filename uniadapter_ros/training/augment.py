"""Random changes that make a CAD cloud look more like a sensor's."""

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, one_sided


def random_view(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The side seen from any azimuth, between level and 55 degrees above."""
    camera = direction(rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(0, 55)))
    return one_sided(xyz, camera, rng.uniform(0.04, 0.08))


def _fill_in(xyz: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Add points between close pairs: a camera's view is denser than half of a CAD sample."""
    first, second = xyz[rng.integers(len(xyz), size=(2, 12 * count))]
    close = np.flatnonzero(np.einsum("ij,ij->i", first - second, first - second) < 0.02)[:count]
    share = rng.random((len(close), 1))
    return np.concatenate([xyz, share * first[close] + (1 - share) * second[close]])


def _scan(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a walk past the object shows: several views from one half of the room, no underside."""
    start = rng.uniform(0, 2 * np.pi)
    cameras = [direction(start + rng.uniform(0, 3.5), rng.uniform(0.15, 1.0)) for _ in range(3)]
    return np.unique(np.concatenate([one_sided(xyz, camera) for camera in cameras]), axis=0)


def with_surroundings(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add what a careless segmenter leaves: floor, a bit of wall, or things that stand on top."""
    low, high, kind = xyz.min(0), xyz.max(0), rng.random()
    count = int(len(xyz) * rng.uniform(0.03, 0.25))
    middle, half = (low + high) / 2, (high - low) / 2
    if kind < 0.7:
        axis = 2 if kind < 0.45 else rng.integers(2)
        patch = (
            middle
            + half * rng.uniform(-0.6, 0.6, 3)
            + rng.uniform(-1, 1, (count, 3)) * half * rng.uniform(0.4, 1.1, 3)
        )
        patch[:, axis] = low[axis] if axis == 2 or rng.random() < 0.5 else high[axis]
    else:
        size = rng.uniform(0.04, 0.2, 3)
        rays = rng.normal(size=(count // 2, 3))
        place = xyz[np.argmax(xyz[:, 2] + 0.2 * rng.random(len(xyz)))] + [0, 0, size[2]]
        patch = place + size * rays / np.abs(rays).max(1, keepdims=True)
    return np.concatenate([xyz, patch])


def _cropped(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lose an edge to the frame or the floor, or a patch to an occluder."""
    if rng.random() < 0.6:
        score = xyz @ direction(rng.uniform(0, 2 * np.pi), rng.uniform(-1.57, 0.5))
    else:
        score = -np.linalg.norm(xyz - xyz[rng.integers(len(xyz))], axis=1)
    return xyz[score <= np.quantile(score, rng.uniform(0.7, 1))]


def augment(xyz: np.ndarray, rng: np.random.Generator, partial: bool = False) -> np.ndarray:
    """One random variant of a unit-sphere, +Z up cloud. Yaw is left out: the network ignores it."""
    xyz = xyz * rng.uniform(0.85, 1.15, 3) * [rng.choice([-1, 1]), 1, 1]
    sensor = rng.random()
    if sensor < 0.62 and not partial:
        xyz = random_view(xyz, rng) if sensor < 0.4 else _scan(xyz, rng)
        if rng.random() < 0.5:
            xyz = _fill_in(xyz, max(0, 1024 - len(xyz)), rng)
    harshness = 1.0 if sensor < 0.7 else 0.25
    if rng.random() < 0.35 * harshness:
        xyz = _cropped(xyz, rng)
    if rng.random() < 0.3 * harshness:
        xyz = with_surroundings(xyz, rng)
    if rng.random() < 0.08 * harshness:  # a LiDAR's scan lines
        rays = xyz + 4 * direction(rng.uniform(0, 2 * np.pi), rng.uniform(-0.4, 0))
        lines = rays[:, 2] / np.linalg.norm(rays, axis=1) / rng.uniform(0.01, 0.03)
        xyz = xyz - np.outer((lines - lines.round()) * rays[:, 2] / (lines + 1e-9), [0, 0, 1])
    if rng.random() < 0.35 * harshness:  # a reconstruction's slow drift
        xyz = xyz + rng.uniform(0, 0.03) * np.sin(xyz @ rng.normal(0, 3, (3, 3)) + rng.uniform(0, 6, 3))
    if rng.random() < 0.35 * harshness:
        xyz = xyz @ Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix()
    if rng.random() < 0.55 * harshness:
        xyz = xyz + rng.normal(0, rng.uniform(0, 0.018), xyz.shape)
    kept = max(64, int(len(xyz) * rng.uniform(0.2, 1))) if rng.random() < 0.2 else 1024
    return to_unit_sphere(xyz[rng.permutation(len(xyz))[: min(kept, 1024)]])
