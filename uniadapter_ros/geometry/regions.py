"""Parts of a camera's picture that each show one object."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

Window = tuple[slice, slice]  # rows, then columns

_DENSE_IDS = 4096  # ids below this index a table as they are


@dataclass(frozen=True, eq=False)
class Region:
    """The pixels of a window at which `labels` equals `value`; with no labels, a 2D box."""

    window: Window
    labels: np.ndarray | None = None  # [H, W], of the whole picture
    value: int = 1
    id: str | None = None  # upstream's

    def of(self, values: np.ndarray) -> np.ndarray:
        """Those of the window's [h, w] values that lie in the region."""
        if self.labels is None:
            return values.ravel()
        return values[self.labels[self.window] == self.value]


def regions_of(labels: np.ndarray) -> list[Region]:
    """One for each positive value of [H, W] whole numbers, in their order, with that value as its id."""
    if labels.max() < _DENSE_IDS:
        values = np.arange(_DENSE_IDS)
        numbered = labels
    else:
        values = np.union1d(labels[labels > 0], np.zeros(1, labels.dtype))
        numbered = np.searchsorted(values, labels)
    windows = ndimage.find_objects(numbered)
    return [
        Region(window, labels, int(value), str(value))
        for value, window in zip(values[1:], windows, strict=False)
        if window
    ]
