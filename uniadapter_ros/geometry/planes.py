"""The plane that a scene's objects stand on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.sampling import random_order

_SAMPLE = 3000


@dataclass(frozen=True)
class Plane:
    """The points p with (p - point) . normal = 0."""

    point: np.ndarray
    normal: np.ndarray

    def heights(self, xyz: np.ndarray) -> np.ndarray:
        return np.einsum("ij,j->i", xyz - self.point, self.normal)

    def facing(self, direction: np.ndarray) -> "Plane":
        return Plane(self.point, self.normal * np.copysign(1, self.normal @ direction))


def open3d() -> Any:
    """The open3d module, made quiet."""
    try:
        import open3d as module
    except (ImportError, OSError) as error:
        raise UniAdapterError(
            f"Open3D does not load ({error}); it needs: apt-get install libusb-1.0-0 libgl1 libegl1"
        ) from error
    module.utility.set_verbosity_level(module.utility.VerbosityLevel.Error)
    return module


def scene_sample(xyz: np.ndarray) -> np.ndarray:
    """Enough of a scene to find its planes in."""
    return xyz[random_order(len(xyz), _SAMPLE)].astype(np.float64)


def large_planes(sample: np.ndarray, thickness: float, share: float) -> Iterator[Plane]:
    """Up to four planes, largest first, that each hold this share of the points."""
    o3d = open3d()
    rest, least = sample, max(share * len(sample), 10)
    for _ in range(4):
        if len(rest) < least:
            return
        o3d.utility.random.seed(0)
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(rest - sample[0]))
        # Stopping early would depend on the order in which Open3D's threads finish.
        inliers = cloud.segment_plane(thickness, 3, 200, probability=1.0)[1]
        if len(inliers) < least:
            return
        point = rest[inliers].mean(0)
        plane = Plane(point, np.linalg.eigh(np.cov(rest[inliers].T))[1][:, 0])
        yield plane
        rest = rest[np.abs(plane.heights(rest)) > thickness]
