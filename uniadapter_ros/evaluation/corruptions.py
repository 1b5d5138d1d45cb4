"""The 15 corruptions of ModelNet40-C (Sun et al., 2022), on +Z up clouds.

Each takes [n, 3] points in the unit sphere, a severity from 1 to 5 and a generator. It returns the
new points and, for each, the index of the point whose colour it takes.
The numbers in each function are that benchmark's definition of it.

There is no mesh here, so points stand in for it: `occlusion` and `lidar` keep the points that
nearer ones do not hide, and `density_inc` thins a cloud of 1,024 points where the original has 2,048.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.special import comb

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.visibility import camera_axes, direction, one_sided

CLEAN = "clean"
POINTS = 1024
SEVERITIES = 5
Generator = np.random.Generator
Result = tuple[np.ndarray, np.ndarray]

_LATTICE = np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 3, indexing="ij"), -1).reshape(-1, 3)


def _moved(xyz: np.ndarray) -> Result:
    return xyz, np.arange(len(xyz))


def _signed(centre: float, spread: float, count: int, rng: Generator) -> np.ndarray:
    return rng.uniform(centre - spread, centre + spread, count) * rng.choice([-1, 1], count)


def _uniform(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    return _moved(xyz + 0.01 * severity * rng.uniform(-1, 1, xyz.shape))


def _gaussian(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    return _moved((xyz + rng.normal(0, 0.005 * (severity + 1), xyz.shape)).clip(-1, 1))


def _background(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    count = len(xyz) // (45, 40, 35, 30, 20)[severity - 1]
    added = rng.uniform(-1, 1, (count, 3))
    sources = rng.integers(len(xyz), size=count)
    return np.r_[xyz, added], np.r_[: len(xyz), sources]


def _impulse(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    hit = rng.permutation(len(xyz))[: len(xyz) // (35 - 5 * severity)]
    xyz = xyz.copy()
    xyz[hit] += rng.choice([-0.1, 0.1], (len(hit), 3))
    return _moved(xyz)


def _upsampling(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    copied = rng.permutation(len(xyz))[: len(xyz) // (6 - severity)]
    added = xyz[copied] + rng.uniform(-0.05, 0.05, (len(copied), 3))
    return np.r_[xyz, added], np.r_[: len(xyz), copied]


def _rotation(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    angles = _signed((2.5, 5, 7.5, 10, 15)[severity - 1], 2.5, 3, rng)
    return _moved(xyz @ Rotation.from_euler("XZY", angles, degrees=True).as_matrix())


def _shear(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    a, b, c, d = _signed(0.05 * severity, 0.05, 4, rng)
    return _moved(xyz @ np.array([[1, a, 0], [b, 1, 0], [c, d, 1]]))  # heights stay


def _distortion(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    # Free-form deformation: Bernstein polynomials weigh the shifts of the lattice's nodes.
    share = (xyz[..., None] + 1) / 2
    power = np.arange(5)
    x, y, z = (comb(4, power) * share**power * (1 - share) ** (4 - power)).transpose(1, 0, 2)
    weights = np.einsum("ni,nj,nk->nijk", x, y, z).reshape(len(xyz), -1)
    return _moved(xyz + weights @ (2 * 0.1 * severity * rng.uniform(-1, 1, _LATTICE.shape)))


def _warp(power: float, xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    def basis(points: np.ndarray) -> np.ndarray:
        return np.c_[(cdist(points, _LATTICE, "sqeuclidean") + 0.25) ** power, np.ones(len(points)), points]

    azimuth, polar = rng.uniform(-np.pi, np.pi, (2, len(_LATTICE)))
    directions = np.c_[np.cos(azimuth) * np.sin(polar), np.sin(azimuth) * np.sin(polar), np.cos(polar)]
    shifts = 0.025 * severity * directions
    top = basis(_LATTICE)
    system = np.r_[top, np.c_[top[:, -4:].T, np.zeros((4, 4))]]
    weights = np.linalg.solve(system, np.r_[shifts, np.zeros((4, 3))])
    return _moved(xyz + basis(xyz) @ weights)


def _patches(xyz: np.ndarray, count: int, size: int, taken: int, rng: Generator) -> np.ndarray:
    """Indices left after taking, `count` times, `taken` of the `size` points nearest a random one."""
    left = np.arange(len(xyz))
    size = size * len(xyz) // POINTS
    taken = taken * len(xyz) // POINTS
    for _ in range(count):
        near = np.linalg.norm(xyz[left] - xyz[rng.choice(left)], axis=1).argsort()[:size]
        left = np.delete(left, rng.permutation(near)[:taken])
    return left


def _cutout(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    left = _patches(xyz, (2, 3, 5, 7, 10)[severity - 1], 30, 30, rng)
    return xyz[left], left


def _density(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    left = _patches(xyz, severity, 100, 75, rng)
    return xyz[left], left


def _density_inc(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    # Half of the original's points, in patches of the same extent and at the same density ratio.
    rest = _patches(xyz, severity, 50, 50, rng)
    dense = np.setdiff1d(np.arange(len(xyz)), rest)
    rows = np.r_[dense, rng.choice(rest, max(0, len(xyz) // 2 - len(dense)))]
    return xyz[rows], rows


def _seen(xyz: np.ndarray, severity: int, elevation: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The severity picks the viewing side, not the difficulty."""
    camera = direction(np.radians(72 * severity + rng.uniform(-36, 36)), np.radians(elevation))
    numbered = np.c_[xyz, np.arange(len(xyz))]
    rows = one_sided(numbered, camera)[:, 3].astype(int)
    return rows, camera


def _occlusion(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    rows = _seen(xyz, severity, rng.uniform(30, 60), rng)[0]
    return xyz[rows], rows


def _lidar(xyz: np.ndarray, severity: int, rng: Generator) -> Result:
    rows, camera = _seen(xyz, severity, 22.5, rng)
    rays = xyz[rows] - 5 * camera * np.ptp(xyz, axis=0).max() / 2
    axes = camera_axes(camera)
    ranges = np.linalg.norm(rays, axis=1)
    angles = np.degrees(np.arcsin(rays @ axes[1] / ranges))
    off = angles - np.floor(angles) - 0.5  # from the middle of a band of one degree
    on_line = np.flatnonzero(np.abs(off) <= max(0.25, np.abs(off).min()))
    drawn = rng.choice(on_line, 3 * len(xyz) // 4)
    on_their_lines = xyz[rows] - np.outer(np.radians(off) * ranges, axes[1])
    return on_their_lines[drawn], rows[drawn]


# In the order of the Uni-Adapter paper's Table 1.
CORRUPTIONS: dict[str, Callable[[np.ndarray, int, Generator], Result]] = {
    "uniform": _uniform,
    "gaussian": _gaussian,
    "background": _background,
    "impulse": _impulse,
    "upsampling": _upsampling,
    "distortion_rbf": partial(_warp, 0.5),
    "distortion_rbf_inv": partial(_warp, -0.5),
    "density": _density,
    "density_inc": _density_inc,
    "shear": _shear,
    "rotation": _rotation,
    "cutout": _cutout,
    "distortion": _distortion,
    "occlusion": _occlusion,
    "lidar": _lidar,
}


def corrupt(cloud: Cloud, name: str, severity: int, rng: Generator) -> Cloud:
    """A corrupted sample of 1,024 of the cloud's points, at the cloud's own place and size."""
    if len(cloud) < 2:
        return cloud
    cloud = cloud.select(rng.permutation(len(cloud))[:POINTS])
    xyz = cloud.xyz.astype(np.float64)
    centre = xyz.mean(0)
    radius = max(np.linalg.norm(xyz - centre, axis=1).max(), 1e-30)
    xyz, sources = CORRUPTIONS[name]((xyz - centre) / radius, severity, rng)
    return Cloud(centre + radius * xyz, None if cloud.rgb is None else cloud.rgb[sources])
