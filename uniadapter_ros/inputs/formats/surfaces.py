"""Points drawn evenly from a surface of triangles."""

from dataclasses import dataclass

import numpy as np

from uniadapter_ros.errors import CloudError

POINTS_AN_OBJECT = 10_000


@dataclass(frozen=True)
class Samples:
    """Places on a mesh."""

    triangles: np.ndarray  # [n] indices of triangles
    corners: np.ndarray  # [n, 3] indices of their vertices
    weights: np.ndarray  # [n, 3] barycentric coordinates

    def blend(self, values: np.ndarray) -> np.ndarray:
        """[vertices, ...] values, interpolated."""
        return np.einsum("nk,nk...->n...", self.weights, values[self.corners])

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """[vertices, ...] values, of the nearest corner: ids cannot be blended."""
        return values[self.corners[np.arange(len(self.corners)), self.weights.argmax(1)]]


def areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The area of each of [t, 3] triangles; 0 where a corner is not finite."""
    if triangles.size and not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise CloudError("the mesh is damaged: a face names a vertex that is not there")
    a, b, c = (vertices[corner].astype(np.float64, copy=False) for corner in triangles.T)
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, posinf=0)


def sample(triangles: np.ndarray, area: np.ndarray, count: int, rng: np.random.Generator) -> Samples:
    chosen = rng.choice(len(triangles), count, p=area / area.sum())
    return Samples(chosen, triangles[chosen], rng.dirichlet(np.ones(3), count))
