"""Meshes of the demo scene's objects, in metres, standing on z = 0 and facing -y.

A mesh is a [T, 3, 3] array of triangles. None of these is part of any training set.
"""

from collections.abc import Sequence

import numpy as np


def _grid(points: np.ndarray) -> np.ndarray:
    """The surface through a [rows, columns, 3] grid."""
    a, b, c, d = points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]
    return np.concatenate([np.stack(corners, 2).reshape(-1, 3, 3) for corners in ((a, b, c), (a, c, d))])


def _turned(profile: Sequence[tuple[float, float]], sides: int = 24, phase: float = 0.0) -> np.ndarray:
    """A profile of (radius, height) swept around z."""
    radius, height = np.array(profile).T[:, :, None]
    angle = phase + np.linspace(0, 2 * np.pi, sides + 1)
    return _grid(np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), -1))


def _block(size: Sequence[float], x: float = 0, y: float = 0, z: float = 0, lean: float = 0) -> np.ndarray:
    """A box on (x, y, z), whose top is `lean` further back."""
    cube = _turned([(0, 0), (0.5**0.5, 0), (0.5**0.5, 1), (0, 1)], 4, np.pi / 4)
    return cube * size + cube[..., 2:] * [0, lean, 0] + [x, y, z]


def _legs(width: float, depth: float, height: float, thickness: float) -> list[np.ndarray]:
    return [
        _block((thickness, thickness, height), x * width / 2, y * depth / 2) for x in (-1, 1) for y in (-1, 1)
    ]


def _handle() -> np.ndarray:
    ring = [(0.028 + 0.006 * np.cos(a), 0.006 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 9)]
    torus = _turned(ring)[..., [0, 2, 1]]
    return torus[torus[..., 0].min(1) > -0.006] + [0.044, 0, 0.052]


_PARTS = {
    "table": [_block((1.4, 0.8, 0.04), z=0.7), *_legs(1.26, 0.66, 0.7, 0.06)],
    "chair": [
        _block((0.45, 0.45, 0.05), z=0.42),
        _block((0.45, 0.04, 0.46), 0, 0.205, 0.47, 0.06),
        *_legs(0.4, 0.4, 0.42, 0.04),
    ],
    "sofa": [
        _block((1.9, 0.8, 0.36), z=0.06),
        _block((1.9, 0.22, 0.44), 0, 0.29, 0.42, 0.05),
        *(_block((0.2, 0.8, 0.2), x, 0, 0.42) for x in (-0.85, 0.85)),
    ],
    "bookshelf": [
        _block((0.85, 0.02, 1.6), y=0.15),
        *(_block((0.025, 0.32, 1.6), x) for x in (-0.42, 0.42)),
        *(_block((0.85, 0.32, 0.025), z=z) for z in np.linspace(0.03, 1.58, 6)),
    ],
    "lamp": [
        _turned([(0.17, 0), (0.17, 0.03), (0.018, 0.05), (0.018, 1.25)]),
        _turned([(0.24, 1.15), (0.13, 1.5)]),
    ],
    "stool": [
        _turned([(0, 0.7), (0.18, 0.7), (0.18, 0.65)]),
        *_legs(0.24, 0.24, 0.65, 0.035),
        *(_block((0.24, 0.025, 0.025), 0, y, 0.25) for y in (-0.12, 0.12)),
    ],
    "bowl": [_turned([(0, 0.006), (0.05, 0.006), (0.085, 0.025), (0.11, 0.06), (0.12, 0.095)])],
    "bottle": [_turned([(0.042, 0), (0.042, 0.18), (0.033, 0.21), (0.016, 0.245), (0.015, 0.31), (0, 0.31)])],
    "mug": [_turned([(0, 0.006), (0.044, 0.006), (0.046, 0.105)]), _handle()],
    "vase": [
        _turned(
            [(0.05, 0), (0.09, 0.07), (0.1, 0.13), (0.08, 0.19), (0.045, 0.24), (0.045, 0.27), (0.07, 0.31)]
        )
    ],
    "laptop": [_block((0.33, 0.23, 0.015)), _block((0.33, 0.008, 0.21), 0, 0.115, 0.015, 0.06)],
}
MESHES = {name: np.concatenate(parts) for name, parts in _PARTS.items()}
ODD_MESHES = {"cross brace": np.concatenate([_block((0.7, 0.06, 0.06)), _block((0.06, 0.35, 0.06))])}


def surface_points(name: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, 3] points spread evenly over a whole mesh."""
    mesh = MESHES[name]
    areas = np.linalg.norm(np.cross(mesh[:, 1] - mesh[:, 0], mesh[:, 2] - mesh[:, 0]), axis=1)
    corners = mesh[rng.choice(len(mesh), count, p=areas / areas.sum())]
    return np.einsum("nc,ncx->nx", rng.dirichlet([1, 1, 1], count), corners)
