"""What an object's photograph is made from, kept until an encoder wants one."""

from dataclasses import dataclass

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.objects.photo import photo_of

_SAMPLED = 256  # points that locate the object in the picture
_REACH = 0.7  # of the object's longer side, from its middle; a photo takes less
_WIDEST = 450  # pixels; a larger object's photo is made at once, since it is smaller than its surroundings


@dataclass(eq=False)
class Snapshot:
    """A few of an object's points, with a copy of the picture around them. It keeps no frame alive."""

    cloud: Cloud | None  # None once the photo is made
    up: np.ndarray
    _photo: np.ndarray | None = None

    @classmethod
    def of(cls, cloud: Cloud, rows: np.ndarray, up: np.ndarray) -> "Snapshot | None":
        if cloud.picture is None:
            return None
        rows = rows[:: max(1, len(rows) // _SAMPLED)]
        places = cloud.pixels_of(rows)
        shown = places >= 0
        if not shown.any():
            return None
        pixels = np.array(np.divmod(places, cloud.picture.shape[1]))
        seen = pixels.compress(shown, 1)
        low = seen.min(1)
        high = seen.max(1)
        reach = int(_REACH * (high - low).max()) + 2
        if 2 * reach > _WIDEST:
            return cls(None, up, photo_of(cloud, rows, up))
        top, left = np.maximum((low + high) // 2 - reach, 0)
        bottom, right = (low + high) // 2 + reach
        picture = cloud.picture[top:bottom, left:right].copy()
        places = np.where(shown, (pixels[0] - top) * picture.shape[1] + pixels[1] - left, -1)
        return cls(Cloud(cloud.xyz.take(rows, 0), picture=picture, pixels=places), up)

    @property
    def photo(self) -> np.ndarray | None:
        if (cloud := self.cloud) is not None:
            self._photo = photo_of(cloud, np.arange(len(cloud)), self.up)
            self.cloud = None
        return self._photo
