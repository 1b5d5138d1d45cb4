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

    def covers(self, window: Window) -> np.ndarray:
        """For each pixel of another window, whether it is in this region."""
        if self.labels is not None:
            return self.labels[window] == self.value
        rows, columns = (np.arange(side.start, side.stop) for side in window)
        down, across = self.window
        return np.outer(
            (rows >= down.start) & (rows < down.stop), (columns >= across.start) & (columns < across.stop)
        )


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
