"""Depth images of things made of blocks, from a camera that looks down at a table whose top is at z = 0."""

import numpy as np

from benchmarks.shots import Shot
from benchmarks.table_frames import CAMERA, back_projected, pose_above

__all__ = ["CAMERA", "INTRINSICS", "POSE", "TABLE", "block", "mug", "photograph"]

INTRINSICS = np.array([[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]])
POSE = pose_above([0, -np.cos(0.5), -np.sin(0.5), 0.45])


def block(x, y, size, bottom=0.0):
    """[1, 2, 3]: its least and greatest corner."""
    centre = np.array([x, y, bottom + size[2] / 2])
    return np.array([[centre - np.divide(size, 2), centre + np.divide(size, 2)]])


TABLE = block(0.8, 0, (0.9, 0.9, 0.03), -0.03)


def mug(x, y):
    """Square, 8 cm across, with a handle that makes it 12."""
    walls = [block(x + side, y, (0.004, 0.08, 0.1)) for side in (-0.038, 0.038)]
    walls += [block(x, y + side, (0.08, 0.004, 0.1)) for side in (-0.038, 0.038)]
    handle = [block(x, y - 0.06, (0.01, 0.04, 0.008), bottom) for bottom in (0.02, 0.08)]
    return np.concatenate([*walls, *handle, block(x, y - 0.076, (0.01, 0.008, 0.06), 0.02)])


def photograph(things, background):
    """The things get ids from 1. The depth has half a millimetre of noise."""
    rays = back_projected(np.ones((240, 320)), INTRINSICS) @ POSE.rotation.T
    depth = np.full(rays.shape[:2], np.inf)
    mask = np.zeros(depth.shape, int)
    for id, blocks in enumerate([np.concatenate(background), *things]):
        for corners in blocks - POSE.translation:
            crossings = corners[:, None, None] / rays
            enters = crossings.min(0).max(2)
            hit = (enters > 0) & (enters < crossings.max(0).min(2)) & (enters < depth)
            depth[hit] = enters[hit]
            mask[hit] = id
    rng = np.random.default_rng(0)
    depth = np.nan_to_num(depth + rng.normal(0, 0.0005, depth.shape), posinf=0)
    colour = rng.integers(1, 256, rays.shape, np.uint8)
    return Shot(
        depth, INTRINSICS, colour, mask, dict.fromkeys(range(1, len(things) + 1), ""), POSE.rotation[2]
    )
