"""A depth image, with its colours and masks, as an organised cloud."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud

_MILLIMETRE = 0.001


def depth_cloud(
    depth: np.ndarray, intrinsics: np.ndarray, colour: np.ndarray | None, mask: np.ndarray | None
) -> Cloud:
    """In the camera's optical frame: x right, y down, z ahead."""
    metres = depth.astype(np.float32)
    if depth.dtype.kind in "iu":
        metres *= _MILLIMETRE
    rows, columns = np.indices(depth.shape, np.float32, sparse=True)
    (fx, _, cx), (_, fy, cy), _ = np.asarray(intrinsics).tolist()
    xyz = np.dstack([metres * ((columns - cx) / fx), metres * ((rows - cy) / fy), metres])
    ids = None if mask is None else np.where(mask == 0, -1, mask.astype(np.int64))
    return Cloud(xyz, colour, ids, "mask")
