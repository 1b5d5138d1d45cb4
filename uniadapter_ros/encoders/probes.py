"""Things like those that a robot meets, on which a fast path must agree with float32."""

import numpy as np

from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, visible

SENSOR = direction(0.7, 0.5)

_POINTS = 4096
_NOISE = 0.004  # of a depth camera, in the unit sphere
_DISC = 0.04  # the radius of surface that a point stands for
_STRIPES = 14  # radians of a colour's wave across a unit of length

# A part is a box or an upright tube, its centre, and its half sizes.
_Part = tuple[str, tuple[float, float, float], tuple[float, float, float]]
_MUG: list[_Part] = [
    ("tube", (0, 0, 0), (0.4, 0.4, 0.5)),
    ("box", (0, 0.7, 0), (0.06, 0.04, 0.3)),
    *(("box", (0, 0.55, z), (0.06, 0.15, 0.04)) for z in (-0.27, 0.27)),
]
_CHAIR: list[_Part] = [
    ("box", (0, 0, 0), (0.45, 0.45, 0.05)),
    ("box", (-0.42, 0, 0.55), (0.04, 0.45, 0.45)),
    *(("tube", (x, y, -0.45), (0.04, 0.04, 0.45)) for x in (-0.4, 0.4) for y in (-0.4, 0.4)),
]
_HAMMER: list[_Part] = [("box", (0, 0, 0), (0.9, 0.07, 0.05)), ("box", (0.9, 0, 0), (0.1, 0.35, 0.1))]


def probe_objects() -> list[np.ndarray]:
    """[n, 6] clouds, +Z up: a noisy view of a coloured mug, a whole grey chair, and a sparse, thin tool."""
    rng = np.random.default_rng(0)
    mug, chair, hammer = (_surface(parts, rng) for parts in (_MUG, _CHAIR, _HAMMER))
    mug = mug[visible(mug, SENSOR, _DISC)]
    mug += rng.normal(0, _NOISE, mug.shape)
    hammer = hammer[: _POINTS // 8]
    colours = (
        0.5 + 0.45 * np.sin(_STRIPES * mug),
        np.full_like(chair, 0.4),
        0.5 + 0.45 * np.sign(hammer - 0.3),
    )
    return [
        np.column_stack([to_unit_sphere(xyz), rgb]).astype(np.float32)
        for xyz, rgb in zip((mug, chair, hammer), colours, strict=True)
    ]


def probe_photo(rendering: np.ndarray) -> np.ndarray:
    """An [S, S, 3] rendering with a grained, unevenly lit table in place of its white."""
    rows, columns = np.indices(rendering.shape[:2])[..., None] / len(rendering)
    grain = 0.05 * np.sin(60 * rows + 9 * columns) + np.random.default_rng(0).normal(0, 0.02, rendering.shape)
    table = np.array([0.7, 0.5, 0.3]) * (0.4 + 0.8 * rows) + grain
    return np.where(rendering.min(-1, keepdims=True) < 1, rendering, table.clip(0, 1)).astype(np.float32)


def _surface(parts: list[_Part], rng: np.random.Generator) -> np.ndarray:
    """[n, 3] shuffled points in the unit sphere, more of them on larger parts."""
    areas = np.array([x * y + y * z + z * x for _, _, (x, y, z) in parts])
    pieces = []
    for (kind, centre, half_sizes), area in zip(parts, areas, strict=True):
        points = rng.uniform(-1, 1, (int(_POINTS * area / areas.sum()), 3))
        if kind == "box":
            points /= np.abs(points).max(1, keepdims=True)
        else:
            points[:, :2] /= np.linalg.norm(points[:, :2], axis=1, keepdims=True)
        pieces.append(points * half_sizes + centre)
    return to_unit_sphere(rng.permutation(np.concatenate(pieces)))
