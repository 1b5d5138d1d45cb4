"""A cloud as the pipeline sees it, whatever it came from."""

from dataclasses import dataclass, replace

import numpy as np

from uniadapter_ros.errors import CloudError

ID_FIELDS = ("instance_id", "instance", "cluster", "cluster_id", "object_id", "label")


@dataclass(frozen=True)
class Cloud:
    """[n, 3] positions, and optionally [n, 3] colours (uint8, or floats to 1) and [n] ids."""

    xyz: np.ndarray
    rgb: np.ndarray | None = None
    ids: np.ndarray | None = None
    id_field: str = ""
    truth: np.ndarray | None = None  # [n] class numbers, in evaluation

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, rows: np.ndarray) -> "Cloud":
        """The points at these indices."""
        columns = {name: getattr(self, name) for name in ("xyz", "rgb", "ids", "truth")}
        return replace(self, **{name: a.take(rows, 0) for name, a in columns.items() if a is not None})

    def measured(self) -> "Cloud":
        """Without NaN, infinite and (0, 0, 0) points, which drivers send where they saw nothing."""
        x, y, z = self.xyz.T
        with np.errstate(all="ignore"):
            length = np.abs(x, dtype=np.float64) + np.abs(y) + np.abs(z)
        good = (length > 0) & (length < 1e30)
        return self if good.all() else self.select(np.flatnonzero(good))

    @classmethod
    def from_array(cls, points: object) -> "Cloud":
        """From [n, 3] or [n, 6] numbers. Colours above 1 are read as 0 to 255."""
        try:
            array = np.asarray(points, np.float64)
        except (TypeError, ValueError) as error:
            raise CloudError(f"a cloud must be an array of numbers: {error}") from error
        if array.shape == (0,):
            array = array.reshape(0, 3)
        if array.ndim != 2 or array.shape[1] not in (3, 6):
            raise CloudError(f"a cloud must have shape [n, 3] or [n, 6], not {list(array.shape)}")
        return cls(array[:, :3], unit_colours(array[:, 3:]) if array.shape[1] == 6 else None).measured()


def unit_colours(rgb: np.ndarray) -> np.ndarray:
    """Colour channels of any numeric type, from 0 to 1."""
    values = np.nan_to_num(rgb.astype(np.float32), posinf=0, neginf=0)
    top = values.max(initial=0)
    if rgb.dtype.kind in "iu" or top > 1.5:
        values /= np.float32(255 if top <= 255 else 65535)
    return values.clip(0, 1)
