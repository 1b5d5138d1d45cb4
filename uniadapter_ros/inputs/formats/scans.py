"""Lidar scans as bare float32 rows: KITTI's `.bin`, and nuScenes' `.pcd.bin`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.formats.columns import NAME_THEM, Columns, untitled
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_MAX_INTENSITY = 65535


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    usual = _NUSCENES if path.name.casefold().endswith(".pcd.bin") else _KITTI
    layout = names or usual
    misfit = CloudError(f"it is cut short, or its points are not float32 {', '.join(layout)}: {NAME_THEM}")
    points, rest = divmod(path.stat().st_size, 4 * len(layout))
    check_size(points, settings)
    if rest:
        raise misfit
    columns = untitled(np.fromfile(path, "<f4").reshape(points, len(layout)), layout)
    # With another number of columns, coordinates land in this one.
    if not names and ((columns["intensity"] < 0) | (columns["intensity"] > _MAX_INTENSITY)).any():
        raise misfit
    return columns
