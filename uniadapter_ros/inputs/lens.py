"""The distortion models of sensor_msgs, by OpenCV's equations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uniadapter_ros.errors import CloudError

_POLYNOMIAL = ("plumb_bob", "rational_polynomial", "")
_FISHEYE = "equidistant"
_TERMS = 8  # k1, k2, p1, p2, k3, k4, k5, k6; a fisheye has k1 to k4
_RADII = np.tan(np.radians(np.arange(0, 89.5, 0.25)))  # of rays, at which the model is tried


@dataclass(frozen=True)
class Lens:
    """How a lens bends rays."""

    coefficients: tuple[float, ...]
    fisheye: bool = False

    @classmethod
    def of(cls, model: str, coefficients: Sequence[float]) -> "Lens | None":
        """The lens of a CameraInfo's distortion model; None if it does not distort."""
        values = np.asarray(coefficients, np.float64)
        if model != _FISHEYE and not values.any():
            return None
        if model not in (*_POLYNOMIAL, _FISHEYE) or values[_TERMS:].any() or not np.isfinite(values).all():
            raise CloudError(
                f"its distortion, '{model}' with {len(values)} coefficients, is not supported: "
                "use the rectified image"
            )
        return cls((*values.tolist(), *[0.0] * _TERMS)[:_TERMS], model == _FISHEYE)

    def distort(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the rays (x, y, 1) appear; NaN for those beyond the model's reach."""
        squared = x * x + y * y
        with np.errstate(all="ignore"):
            gain = np.where(squared <= self._reach**2, self._gain(squared), np.nan)
            if self.fisheye:
                return gain * x, gain * y
            p1, p2 = self.coefficients[2:4]
            return (
                gain * x + 2 * p1 * x * y + p2 * (squared + 2 * x * x),
                gain * y + 2 * p2 * x * y + p1 * (squared + 2 * y * y),
            )

    @cached_property
    def _reach(self) -> float:
        """The radius at which the polynomial turns round, and would fold wider rays into the picture."""
        turns = np.flatnonzero(~(np.diff(_RADII * self._gain(_RADII**2)) > 0))
        if len(turns):
            return float(_RADII[turns[0]])
        return float(_RADII[-1])

    def _gain(self, squared: np.ndarray) -> np.ndarray:
        """A ray's distorted radius over its true one, from the square of the true one."""
        if self.fisheye:
            radius = np.maximum(np.sqrt(squared), 1e-9)
            angle = np.arctan(radius)
            return angle * np.polyval([*self.coefficients[3::-1], 1], angle * angle) / radius
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients
        return np.polyval([k3, k2, k1, 1], squared) / np.polyval([k6, k5, k4, 1], squared)
