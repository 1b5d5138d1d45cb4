"""A cloud as the pipeline sees it, whatever it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.regions import Region, Window

ID_FIELDS = ("instance_id", "instance", "cluster", "cluster_id", "object_id", "label")
_ROW_SHAPES = {"xyz": (3,), "rgb": (3,), "ids": (), "truth": (), "instances": (), "pixels": (), "cells": ()}
_SPANNED = 256  # points that show an object's extent
_WIDEST = 4  # a grid more elongated than this is a LiDAR's sweep, not a camera's picture
_FURTHEST = 1e30  # beyond this, a coordinate stands for no reading
_UNIT_COLOUR = 1.5  # float colours that go higher are on an integer's scale


@dataclass(frozen=True)
class Cloud:
    """[n, 3] positions, and optionally [n, 3] colours (uint8, or floats to 1) and [n] ids.

    An organised cloud may give [H, W] in place of [n]. It is flattened, and its colours stay a picture.
    """

    xyz: np.ndarray
    rgb: np.ndarray | None = None
    ids: np.ndarray | None = None
    id_field: str = ""
    truth: np.ndarray | None = None  # [n] class numbers, in evaluation
    dense: bool = False  # it is known to hold measured points only
    picture: np.ndarray | None = None  # [H, W, 3]: what the camera saw
    pixels: np.ndarray | None = None  # [n] places in the flattened picture, -1 if unseen; None: the rows
    grid: tuple[int, int] | None = None  # H and W of an organised cloud, with or without colour
    cells: np.ndarray | None = None  # [n] places in the flattened grid; None: the rows
    regions: Sequence[Region] | None = None  # its objects, in place of ids: masks or 2D boxes
    raw: bool = False  # it is known to be a whole scene, whose objects are yet to be found
    instances: np.ndarray | None = None  # [n] numbers of physical objects, in evaluation

    def __post_init__(self) -> None:
        if isinstance(self.xyz, np.ndarray) and self.xyz.ndim == 3:
            self._flatten(self.xyz.shape[:2])
        if self.regions is not None and self.grid is None:
            raise CloudError("a cloud with masks or boxes must keep its grid")
        for name, row in _ROW_SHAPES.items():
            if name == "xyz" or getattr(self, name) is not None:
                object.__setattr__(self, name, _column(name, getattr(self, name), row))
        for name in _ROW_SHAPES:
            column = getattr(self, name)
            if column is not None and len(column) != len(self.xyz):
                raise CloudError(
                    f"the cloud has {len(self.xyz):,} points, but {len(column):,} rows of {name}"
                )

    def _flatten(self, grid: tuple[int, ...]) -> None:
        if self.regions is not None or max(grid) <= _WIDEST * min(grid):
            object.__setattr__(self, "grid", grid)
            if self.rgb is not None and np.shape(self.rgb) == (*grid, 3):
                object.__setattr__(self, "picture", np.asarray(self.rgb))
        for name, row in _ROW_SHAPES.items():
            column = getattr(self, name)
            if isinstance(column, np.ndarray) and column.shape == (*grid, *row):
                object.__setattr__(self, name, column.reshape(-1, *row))

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, rows: np.ndarray) -> "Cloud":
        """The points at these indices."""
        columns = {name: getattr(self, name) for name in _ROW_SHAPES}
        selected = {name: column.take(rows, 0) for name, column in columns.items() if column is not None}
        if self.picture is not None:
            selected.setdefault("pixels", rows)
        if self.grid is not None:
            selected.setdefault("cells", rows)
        return replace(self, **selected)

    def cells_of(self, rows: np.ndarray) -> np.ndarray:
        """The places of these rows in the flattened grid."""
        return rows if self.cells is None else self.cells[rows]

    def pixels_of(self, rows: np.ndarray) -> np.ndarray:
        """The places of these rows in the flattened picture; -1 where it does not show them."""
        return rows if self.pixels is None else self.pixels[rows]

    def extent_of(self, rows: np.ndarray) -> list[int]:
        """About how many pixels these rows span, down and across the grid."""
        assert self.grid
        cells = self.cells_of(rows[:: 1 + len(rows) // _SPANNED])
        return [int(np.ptp(side)) + 1 for side in np.divmod(cells, self.grid[1])]

    def rows_in(self, window: Window) -> np.ndarray:
        """For each pixel of a window of the grid, the row of its point; -1 where it has been dropped."""
        assert self.grid
        if self.cells is not None:
            return self._rows_of_cells[window]
        down, across = (np.arange(side.start, side.stop, side.step) for side in window)
        return down[:, None] * self.grid[1] + across

    @cached_property
    def _rows_of_cells(self) -> np.ndarray:
        assert self.grid
        rows = np.full(self.grid, -1)
        rows.reshape(-1)[self.cells] = np.arange(len(self))
        return rows

    def measured(self) -> "Cloud":
        """The cloud without NaN, infinite and (0, 0, 0) points, which drivers send for no reading."""
        if self.dense:
            return self
        good = is_measured(self.xyz)
        kept = self if good.all() else self.select(np.flatnonzero(good))
        return replace(kept, dense=True)

    @classmethod
    def from_array(cls, points: object) -> "Cloud":
        """From [n, 3 or 6] or organised [H, W, 3 or 6] numbers. Colours above 1 are read as 0 to 255."""
        try:
            array = np.asarray(points, np.float64)
        except (TypeError, ValueError) as error:
            raise CloudError(f"a cloud must be an array of numbers: {error}") from error
        if array.shape == (0,):
            array = array.reshape(0, 3)
        if array.ndim not in (2, 3) or array.shape[-1] not in (3, 6):
            raise CloudError(f"a cloud must have shape [n, 3] or [n, 6], not {list(array.shape)}")
        rgb = unit_colours(array[..., 3:]) if array.shape[-1] == 6 else None
        return cls(array[..., :3], rgb).measured()


def is_measured(xyz: np.ndarray) -> np.ndarray:
    """For each of [..., 3] points, whether it is finite and not (0, 0, 0)."""
    with np.errstate(all="ignore"):
        length = np.abs(xyz) @ np.ones(3, np.result_type(xyz, np.float32))
        return (length > 0) & (length < _FURTHEST)


def _column(name: str, values: object, row: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise CloudError(f"a cloud's {name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "iufb" or not array.ndim or array.shape[1:] != row:
        wanted = "[n, 3]" if row else "[n]"
        raise CloudError(
            f"a cloud's {name} must be {wanted} numbers, not {list(array.shape)} of {array.dtype}"
        )
    return array


def unit_colours(rgb: np.ndarray) -> np.ndarray:
    """Colour channels of any numeric type, from 0 to 1."""
    values = np.nan_to_num(rgb.astype(np.float32), posinf=0, neginf=0)
    top = values.max(initial=0)
    if rgb.dtype.kind in "iu" or top > _UNIT_COLOUR:
        values /= np.float32(255 if top <= 255 else 65535)
    return values.clip(0, 1)
