"""Objects in a raw scene: remove the support plane, and cluster the rest with Open3D."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.planes import Plane, large_planes, open3d, scene_sample
from uniadapter_ros.inputs.limits import check_count
from uniadapter_ros.objects.split import Group
from uniadapter_ros.settings import Settings

_MAX_VOXELS = 500_000
_WIDEST_SCENE = 20  # the median distance from its middle, in units of the largest object


@dataclass(frozen=True)
class Preset:
    """In metres."""

    thickness: float  # of the support plane, noise included
    voxel: float
    link: float  # points this close belong together
    smallest: float  # object diagonals
    largest: float
    on_support_only: bool = False


PRESETS = {
    "tabletop": Preset(0.01, 0.005, 0.012, 0.04, 0.8, on_support_only=True),
    "room": Preset(0.03, 0.02, 0.07, 0.15, 3.5),
    "outdoor": Preset(0.3, 0.2, 0.7, 0.8, 25.0),
}


def segment(xyz: np.ndarray, up: np.ndarray, settings: Settings) -> list[Group]:
    """The rows of each object among [n, 3] points in metres. `up` is a unit vector."""
    preset = PRESETS[settings.segment_preset]
    rows = np.arange(len(xyz))
    if len(rows) < settings.min_points:
        return []
    sample = scene_sample(xyz)
    planes = [plane.facing(up) for plane in large_planes(sample, preset.thickness, 0.05)]
    level = [plane for plane in planes if plane.normal @ up > np.cos(np.radians(25))]
    support = _choose(level, sample, preset)
    if support:
        rows = rows[support.heights(xyz) > preset.thickness]
    groups = []
    for members in _clusters(xyz, rows, preset, settings.min_points):
        points = xyz[members]
        diagonal = np.linalg.norm(np.ptp(points, axis=0))
        if preset.smallest <= diagonal <= preset.largest:
            groups.append(members)
    if support and preset.on_support_only:
        groups = _above(support, sample, xyz, groups, preset)
    check_count(len(groups), settings)
    return [(None, members) for members in groups]


def units_hint(xyz: np.ndarray, settings: Settings) -> str:
    """A warning if [n, 3] points are spread too widely to be a scene in metres that the preset suits."""
    if not settings.segment or not len(xyz):
        return ""
    sample = scene_sample(xyz)
    spread = np.median(np.linalg.norm(sample - np.median(sample, 0), axis=1))
    if spread <= _WIDEST_SCENE * PRESETS[settings.segment_preset].largest:
        return ""
    return (
        f"the scene is far too large for segment_preset {settings.segment_preset}: it may be in "
        "millimetres, and must be in metres"
    )


def _choose(level: list[Plane], sample: np.ndarray, preset: Preset) -> Plane | None:
    """The floor is the lowest level plane. A table is the largest above it, if there is one."""
    if not level:
        return None
    lowest = max(level, key=lambda plane: float(plane.heights(sample).mean()))
    if not preset.on_support_only:
        return lowest
    return next((plane for plane in level if lowest.heights(plane.point[None])[0] > 0.35), level[0])


def _clusters(xyz: np.ndarray, rows: np.ndarray, preset: Preset, min_points: int) -> list[np.ndarray]:
    if not len(rows):
        return []
    # One point a voxel keeps the neighbour search linear, however dense the cloud.
    points = xyz[rows].astype(np.float64) - xyz[rows[0]]
    cells = (np.floor(points / preset.voxel).clip(-(2**20), 2**20 - 1) + 2**20).astype(np.int64)
    keys = cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]
    _, first, voxel_of = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > _MAX_VOXELS:
        raise CloudError(
            f"the scene fills {len(first):,} voxels of {preset.voxel} m, more than {_MAX_VOXELS:,}: "
            "check that it is in metres, and that segment_preset suits it"
        )
    # A distant or sparse scene, with few points a voxel, needs a longer link to hold together.
    link = max(preset.link, 5 * preset.voxel * (len(first) / len(points)) ** 0.5)
    labels = _dbscan(points[first], link, 3)[voxel_of]
    order = np.argsort(labels, kind="stable")
    clusters = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [rows[c] for c in clusters if labels[c[0]] >= 0 and len(c) >= 2 * min_points]


def _dbscan(xyz: np.ndarray, link: float, core: int) -> np.ndarray:
    o3d = open3d()
    return np.asarray(o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz)).cluster_dbscan(link, core))


def _above(
    support: Plane, sample: np.ndarray, xyz: np.ndarray, groups: list[np.ndarray], preset: Preset
) -> list[np.ndarray]:
    """The groups whose middle lies over the visible support."""
    flat = np.linalg.svd(support.normal[None])[2][1:].T
    level = sample[np.abs(support.heights(sample)) < preset.thickness]
    # Other things reach the table's height too; the table is the largest patch there.
    patches = _dbscan(level - support.point, 0.1, 5)
    level = level[patches == np.bincount(patches[patches >= 0], minlength=1).argmax()]
    try:
        outline = ConvexHull((level - support.point) @ flat)
    except (QhullError, ValueError):
        return groups
    middles = [np.append((xyz[g].mean(0) - support.point) @ flat, 1) for g in groups]
    return [g for g, middle in zip(groups, middles, strict=True) if (outline.equations @ middle).max() < 0.05]
