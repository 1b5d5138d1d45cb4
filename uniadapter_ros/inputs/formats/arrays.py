"""NumPy files. Nothing is unpickled, and an array's size is checked before it is read."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.inputs.decode import id_field_among
from uniadapter_ros.inputs.formats.columns import Columns, untitled
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

_POINTS = ("points", "xyz")
_COLOURS = ("rgb", "colors", "colours", "color")
_MAX_POINT_BYTES = 512


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            _check(content.shape, content.dtype, settings)
            return _columns(content, names)
        with content:
            return _archive(content, settings, names)
    except CloudError:
        raise
    except (ValueError, EOFError, IndexError, BadZipFile) as error:
        raise CloudError(
            "not a NumPy file of numbers, or one that is cut short (pickled objects are not loaded)"
        ) from error


def declared(archive: Any, key: str) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of an array in an open .npz file, from its header alone."""
    with archive.zip.open(f"{key}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _check(shape: tuple[int, ...], dtype: np.dtype, settings: Settings) -> tuple[int, ...]:
    """Refuse an array that is no cloud. Returns the shape of one column: [n], or [height, width]."""
    grid = shape if dtype.names else shape[:-1]
    check_size(math.prod(grid), settings)
    point_bytes = math.prod(shape[len(grid) :]) * dtype.itemsize
    if len(grid) not in (1, 2) or dtype.kind not in "fiuV" or point_bytes > _MAX_POINT_BYTES:
        if dtype.hasobject:
            raise CloudError("it holds pickled objects, which are not loaded")
        raise CloudError(f"expected [n, 3], [n, 6] or [height, width, 3] numbers, not {dtype} {list(shape)}")
    return grid


def _columns(array: np.ndarray, names: Sequence[str]) -> Columns:
    if not array.dtype.names:
        return untitled(array, names or _with_any_colour(array))
    return {name: array[name] for name in array.dtype.names if array.dtype[name].kind in "fiu"}


def _with_any_colour(array: np.ndarray) -> str:
    """[n, 6] is xyz and colour at any scale, as in the Python interface, unless it may hold normals."""
    is_coloured = array.shape[-1] == 6 and (array[..., 3:] > 2).any() and not (array[..., 3:] < 0).any()
    return "xyzrgb" if is_coloured else ""


def _archive(archive: Any, settings: Settings, names: Sequence[str]) -> Columns:
    """The points, and the colours and ids that lie beside them."""
    keys = {key.casefold(): key for key in archive.files}
    if {"x", "y", "z"} <= keys.keys():
        shape, dtype = declared(archive, keys["x"])
        grid = _check((*shape, 3), dtype, settings)
        columns = {}
    else:
        key = next((keys[name] for name in _POINTS if name in keys), archive.files[0])
        grid = _check(*declared(archive, key), settings)
        columns = _columns(archive[key], names)
    wanted = (*"xyzrgb", id_field_among(list(keys), settings), *_COLOURS)
    for name in (name for name in keys if name in wanted):
        shape, dtype = declared(archive, keys[name])
        if dtype.kind not in "fiub":
            continue
        if shape in (grid, (*grid, 1)):
            columns[name] = archive[keys[name]].reshape(grid)
        elif name in _COLOURS and shape in ((*grid, 3), (*grid, 4)):
            columns |= zip("rgb", np.moveaxis(unit_colours(archive[keys[name]]), -1, 0), strict=False)
    return columns
