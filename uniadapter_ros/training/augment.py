"""Random changes that make a CAD cloud look more like a sensor's."""

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, one_sided

MOST_POINTS = 1024  # that the network is given

_CLOSE_SQUARED = 0.02  # the squared distance within which two points lie on one surface


def random_view(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The side seen from any azimuth, between level and 55 degrees above."""
    camera = direction(rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(0, 55)))
    return one_sided(xyz, camera, rng.uniform(0.04, 0.08))


def _fill_in(xyz: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Add points between close pairs: a camera's view is denser than half of a CAD sample."""
    first, second = xyz[rng.integers(len(xyz), size=(2, 12 * count))]
    gaps = first - second
    close = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) < _CLOSE_SQUARED)[:count]
    share = rng.random((len(close), 1))
    return np.concatenate([xyz, share * first[close] + (1 - share) * second[close]])


def _scan(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a walk past the object shows: several views from one half of the room, no underside."""
    start = rng.uniform(0, 2 * np.pi)
    cameras = [direction(start + rng.uniform(0, 3.5), rng.uniform(0.15, 1.0)) for _ in range(3)]
    return np.unique(np.concatenate([one_sided(xyz, camera) for camera in cameras]), axis=0)


def with_surroundings(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add what a careless segmenter leaves: floor, a bit of wall, or things that stand on top."""
    kind = rng.random()
    count = int(len(xyz) * rng.uniform(0.03, 0.25))
    if kind < 0.45:
        patch = _sheet(xyz, 2, count, rng)
    elif kind < 0.7:
        patch = _sheet(xyz, int(rng.integers(2)), count, rng)
    else:
        patch = _box_on_top(xyz, count // 2, rng)
    return np.concatenate([xyz, patch])


def _sheet(xyz: np.ndarray, axis: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, 3] points of a plane across `axis` that touches the cloud: the floor, or a wall."""
    low = xyz.min(0)
    high = xyz.max(0)
    half = (high - low) / 2
    centre = (low + high) / 2 + half * rng.uniform(-0.6, 0.6, 3)
    sheet = centre + rng.uniform(-1, 1, (count, 3)) * half * rng.uniform(0.4, 1.1, 3)
    is_floor = axis == 2
    side = low if is_floor or rng.random() < 0.5 else high
    sheet[:, axis] = side[axis]
    return sheet


def _box_on_top(xyz: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, 3] points of a small box that stands on one of the cloud's highest points."""
    half = rng.uniform(0.04, 0.2, 3)
    rays = rng.normal(size=(count, 3))
    centre = xyz[np.argmax(xyz[:, 2] + 0.2 * rng.random(len(xyz)))] + [0, 0, half[2]]
    return centre + half * rays / np.abs(rays).max(1, keepdims=True)


def _in_scan_lines(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each point up or down onto the nearest line of a distant LiDAR."""
    rays = xyz + 4 * direction(rng.uniform(0, 2 * np.pi), rng.uniform(-0.4, 0))
    lines = rays[:, 2] / np.linalg.norm(rays, axis=1) / rng.uniform(0.01, 0.03)
    return xyz - np.outer((lines - lines.round()) * rays[:, 2] / (lines + 1e-9), [0, 0, 1])


def _drifted(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend the cloud as a reconstruction's slow drift does."""
    return xyz + rng.uniform(0, 0.03) * np.sin(xyz @ rng.normal(0, 3, (3, 3)) + rng.uniform(0, 6, 3))


def _tilted(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return xyz @ Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix()


def _noisy(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return xyz + rng.normal(0, rng.uniform(0, 0.018), xyz.shape)


def _cropped(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lose an edge to the frame or the floor, or a patch to an occluder."""
    if rng.random() < 0.6:
        score = xyz @ direction(rng.uniform(0, 2 * np.pi), rng.uniform(-1.57, 0.5))
    else:
        score = -np.linalg.norm(xyz - xyz[rng.integers(len(xyz))], axis=1)
    return xyz[score <= np.quantile(score, rng.uniform(0.7, 1))]


# Each flaw and its chance, in the order in which they are applied.
_FLAWS = (
    (_cropped, 0.35),
    (with_surroundings, 0.3),
    (_in_scan_lines, 0.08),
    (_drifted, 0.35),
    (_tilted, 0.35),
    (_noisy, 0.55),
)


def augment(xyz: np.ndarray, rng: np.random.Generator, partial: bool = False) -> np.ndarray:
    """One random variant of a unit-sphere, +Z up [n, 3] cloud. Yaw is left out: the network ignores it."""
    xyz = xyz * rng.uniform(0.85, 1.15, 3) * [rng.choice([-1, 1]), 1, 1]  # stretched, perhaps mirrored
    sensor = rng.random()  # from low to high: one view, a walk past, a whole shape, a nearly clean one
    if sensor < 0.62 and not partial:
        xyz = random_view(xyz, rng) if sensor < 0.4 else _scan(xyz, rng)
        if rng.random() < 0.5:
            xyz = _fill_in(xyz, max(0, MOST_POINTS - len(xyz)), rng)
    harshness = 1.0 if sensor < 0.7 else 0.25
    for flaw, chance in _FLAWS:
        if rng.random() < chance * harshness:
            xyz = flaw(xyz, rng)
    kept = MOST_POINTS
    if rng.random() < 0.2:  # a sparse cloud
        kept = min(kept, max(64, int(len(xyz) * rng.uniform(0.2, 1))))
    return to_unit_sphere(xyz[rng.permutation(len(xyz))[:kept]])
